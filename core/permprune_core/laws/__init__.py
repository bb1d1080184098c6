"""The standard laws: their list, and how a formula is recognised as one of them."""
