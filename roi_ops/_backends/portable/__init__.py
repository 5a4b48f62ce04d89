"""The back end in plain PyTorch, for wherever the compiled kernels cannot run."""
