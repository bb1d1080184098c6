from permprune_core.text.forms.terms import printed as printed  # FORWARD
from permprune_core.text.forms.terms import term_text as term_text  # FORWARD
from permprune_core.text.forms.terms import to_infix as to_infix  # FORWARD
