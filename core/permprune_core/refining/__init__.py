"""Refining formulas: algebra, a search that refits as it removes, rounding, and choosing."""
