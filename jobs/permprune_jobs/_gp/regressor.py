"""Holds the name that stored pickles use."""

from permprune_jobs._estimators import GPRegressor as GPRegressor
