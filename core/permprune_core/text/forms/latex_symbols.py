from permprune_core.text.forms.latex import symbol as symbol  # FORWARD
