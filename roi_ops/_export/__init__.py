"""torch.fx, TorchScript and ONNX."""
