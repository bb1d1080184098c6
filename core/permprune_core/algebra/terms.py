# ruff: noqa  # FORWARD
from permprune_core.algebra.writing import ONE as ONE  # FORWARD
