# ruff: noqa  # FORWARD
from permprune_core.text.names import LeftSide as LeftSide  # FORWARD
from permprune_core.text.names import target_conflict as target_conflict  # FORWARD
from permprune_core.text.names import several_targets_message as several_targets_message  # FORWARD
from permprune_core.text.names import (
    unsolved_left_side_error as unsolved_left_side_error,
)  # FORWARD
from permprune_core.text.parameters import check_for_fitting as check_for_fitting  # FORWARD
