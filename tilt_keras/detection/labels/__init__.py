"""Boxes that people have drawn, read from COCO, Pascal VOC and YOLO files. No TensorFlow, tensorflow-datasets aside."""
