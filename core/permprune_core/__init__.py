"""Trees, dialects and pruning rules, written once over the `Backend` protocol. Internal."""
