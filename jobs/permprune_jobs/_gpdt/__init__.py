"""Steady-state GP with decision trees, as in Nikolaev and Slavov."""
