"""What computes an op: the compiled kernels, or plain PyTorch."""
