# ruff: noqa  # FORWARD
from permprune_core.text.forms.latex import latex_name as latex_name  # FORWARD

symbol = latex_name  # FORWARD
