"""Fitting formulas' constants, their errors, and leaving rows out."""
