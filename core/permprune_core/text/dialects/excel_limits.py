# ruff: noqa  # FORWARD
from permprune_core.text.dialects.excel import exceeded_limit as exceeded_limit  # FORWARD
