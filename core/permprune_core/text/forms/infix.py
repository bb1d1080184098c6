# ruff: noqa  # FORWARD
from permprune_core.text.forms.named_nodes import infix_with_texts as infix_with_texts  # FORWARD
from permprune_core.text.forms.named_nodes import infix_spelling as infix_spelling  # FORWARD
from permprune_core.text.forms.named_nodes import to_infix as to_infix  # FORWARD

printed = infix_with_texts  # FORWARD
term_text = infix_spelling  # FORWARD
