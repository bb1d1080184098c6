# ruff: noqa  # FORWARD
from permprune_core.text.dialects.packed import PackedDecisions as PackedDecisions  # FORWARD
from permprune_core.text.dialects.packed import are_decisions as are_decisions  # FORWARD
