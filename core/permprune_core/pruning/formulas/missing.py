from permprune_core.pruning.formulas.undefined import missing_cells as missing_cells  # FORWARD
