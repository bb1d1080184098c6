# ruff: noqa  # FORWARD
from permprune_core.text.dialects.packed import NEXT_CONSTANT as NEXT_CONSTANT  # FORWARD
from permprune_core.text.dialects.packed import in_postfix_order as in_postfix_order  # FORWARD
from permprune_core.text.dialects.packed import malformed as malformed  # FORWARD
