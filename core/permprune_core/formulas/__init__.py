"""Pruning and scoring formulas."""
