# ruff: noqa  # FORWARD
