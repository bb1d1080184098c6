"""Finds the formula for a table alone: the columns' roles, a search, and a contest by one score."""
