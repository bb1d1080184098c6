from permprune_core.trees.losses import loss_between as loss_between  # FORWARD
