from permprune_core.searching.building import screened as screened  # FORWARD
