"""Client jobs: they score and prune through `permprune` itself or through a `Client`."""

__all__: list[str] = []
