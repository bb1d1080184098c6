"""The `permprune` command, and the files that it reads and writes. Internal."""
