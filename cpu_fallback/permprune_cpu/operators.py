from permprune_cpu.formulas import call as call  # FORWARD
from permprune_cpu.formulas import guarded as guarded  # FORWARD
