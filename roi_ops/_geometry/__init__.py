"""Where boxes sample a map, in tensors: for the portable back end, ONNX and derivatives."""
