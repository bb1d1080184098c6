"""Formulas as sums of products, and back."""
