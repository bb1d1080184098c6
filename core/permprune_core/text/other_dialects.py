from permprune_core.text.dialects import with_other_dialects as with_other_dialects  # FORWARD
