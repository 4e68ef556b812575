"""Straightening photos and folders of them. Nothing here imports TensorFlow."""
