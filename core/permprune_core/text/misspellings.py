from permprune_core.text.parameters import check_parameters as check_parameters  # FORWARD
