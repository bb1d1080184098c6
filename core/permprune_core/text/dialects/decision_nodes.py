from permprune_core.text.dialects.decision_trees import flatten as flatten  # FORWARD
