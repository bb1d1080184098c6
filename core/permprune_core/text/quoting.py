# ruff: noqa  # FORWARD
from permprune_core.text.names import in_quotes as in_quotes  # FORWARD
