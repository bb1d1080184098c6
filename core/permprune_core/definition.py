"""Pickles of release 862f0bb name this module, if their model has ADFs."""

from permprune_core.trees.definition import Definition

__all__ = ["Definition"]
