"""The whole estimator for a still photo in Keras, which becomes `tilt_photo.tflite`.

Everything here has static shapes and converts to built-in ops. Python and apps run the converted file.
"""
