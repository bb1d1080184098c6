"""Generational GP for regression, as in Rockett (2018)."""
