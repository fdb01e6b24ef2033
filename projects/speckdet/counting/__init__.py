"""A count with an interval, from a model's detections and a few corrected windows."""
