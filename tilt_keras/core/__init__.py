"""What every command and both tasks share. Nothing here imports TensorFlow."""
