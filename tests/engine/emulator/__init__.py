"""Runs the real `permprune_gpu` code and kernels on the CPU, through a strict stand-in for CuPy."""
