"""Refines formulas: rewrites, searches and rounds them, and then tests and chooses."""
