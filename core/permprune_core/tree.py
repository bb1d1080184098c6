"""Pickles of release 862f0bb name this module, if their model has ADFs."""

from permprune_core.trees.tree import Batch, Labels, Links

__all__ = ["Batch", "Labels", "Links"]
