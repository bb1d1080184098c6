from permprune_core.trees.decision_tree import (
    with_intervals_merged as with_intervals_merged,
)  # FORWARD
