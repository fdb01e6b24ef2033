"""Shapes, and the labels and detections that are made of them."""
