from permprune_core.trees.losses import least_loss as least_loss  # FORWARD
from permprune_core.trees.table import best_constant_loss as best_constant_loss  # FORWARD
