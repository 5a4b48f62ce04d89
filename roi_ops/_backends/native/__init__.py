"""The back ends in C++ and CUDA."""
