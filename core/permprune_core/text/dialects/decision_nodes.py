# ruff: noqa  # FORWARD
from permprune_core.text.dialects.decision_trees import (
    build_decision_tree as build_decision_tree,
)  # FORWARD

flatten = build_decision_tree  # FORWARD
