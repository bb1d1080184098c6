"""Pruning and scoring decision trees."""
