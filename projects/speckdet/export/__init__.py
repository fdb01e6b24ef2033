"""From a torch model to ONNX: tracing, 8 bits and graph rewrites."""
