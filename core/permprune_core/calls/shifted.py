from permprune_core.calls.job import about_a_shift as about_a_shift  # FORWARD
from permprune_core.calls.job import is_far_better as is_far_better  # FORWARD
from permprune_core.calls.job import shifted_by_one as shifted_by_one  # FORWARD
from permprune_core.calls.job import with_first_index_checked as with_first_index_checked  # FORWARD
