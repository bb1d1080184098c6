from permprune_core.refining.guard import rounding_gaps as rounding_gaps  # FORWARD
