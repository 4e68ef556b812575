"""Times .tflite models on an Android phone over adb, or on this computer. Never imports TensorFlow."""

from android_benchmark.host import time_on_host
from android_benchmark.phone import time_on_phone
from android_benchmark.results import Results
from android_benchmark.timing import Plan

__all__ = ["Plan", "Results", "time_on_host", "time_on_phone"]
