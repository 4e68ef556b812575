"""Runs an exported detector on pictures and videos. No TensorFlow."""
