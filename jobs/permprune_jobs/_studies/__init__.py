"""The papers' experiments, as Dask tasks. These need the `studies` extra."""
