"""Scoring a model on photos whose tilt is known. Nothing here imports TensorFlow."""
