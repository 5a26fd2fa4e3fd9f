"""The fused kernel for NVIDIA GPUs: CUDA C++, which CuPy compiles at run time."""
