"""Runs the real `permprune_gpu` code and kernels on the CPU, through a stand-in for CuPy."""
