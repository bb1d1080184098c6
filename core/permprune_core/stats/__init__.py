"""Sign flips, p-values and their corrections."""
