from permprune_core.searching.starts import screened as screened  # FORWARD
