"""The detector in Keras. Boxes are (left, top, right, bottom) in the pixels of the input."""
