from permprune_jobs._inputs import Address as Address  # FORWARD
