"""The HTTP service. Routes only translate; `permprune` does the work. Internal."""
