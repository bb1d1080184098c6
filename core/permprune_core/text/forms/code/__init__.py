"""A tree as a program that stands alone: a Python module, or a C function."""
