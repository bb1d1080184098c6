# ruff: noqa  # FORWARD
from permprune_core.text.forms import in_users_units as in_users_units  # FORWARD
