# ruff: noqa  # FORWARD
from permprune_core.text.forms.named_nodes import Term as Term  # FORWARD
from permprune_core.text.forms.named_nodes import body_of as body_of  # FORWARD
from permprune_core.text.forms.named_nodes import partials as partials  # FORWARD
from permprune_core.text.forms.named_nodes import terms as terms  # FORWARD
