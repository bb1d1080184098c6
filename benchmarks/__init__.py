"""Measurements of quality and speed. Run `python -m benchmarks --help`."""
