from permprune_core.stats.permutation import q_values as q_values  # FORWARD
from permprune_core.stats.permutation import q_values_in_order as q_values_in_order  # FORWARD
