# ruff: noqa  # FORWARD
from permprune_core.text.dialects import suggest_other_dialects as suggest_other_dialects  # FORWARD

with_other_dialects = suggest_other_dialects  # FORWARD
