from permprune_jobs._inputs import Pair as Pair  # FORWARD
