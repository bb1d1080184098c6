# ruff: noqa  # FORWARD
from permprune_core.text.forms.program import columns_read as columns_read  # FORWARD
