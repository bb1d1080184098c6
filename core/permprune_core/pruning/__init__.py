"""The rules, which are the same for formulas and for decision trees."""
