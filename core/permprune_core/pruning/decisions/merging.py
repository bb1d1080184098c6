"""Joins the neighbouring intervals of a split that end in leaves with the same prediction."""

from dataclasses import replace
from itertools import groupby

from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split


def with_intervals_merged(tree: DecisionTree) -> DecisionModel:
    """No prediction changes. A joined leaf keeps the first one's number, and pools their rows."""
    model, inner = tree.model, set(tree.nodes["origin"][tree.nodes["arity"] > 0].tolist())
    splits = [split if node in inner else None for node, split in enumerate(model.splits)]
    shares, counts = (
        None if each is None else each.copy() for each in (model.shares, model.counts)
    )
    merged = replace(model, splits=splits, shares=shares, counts=counts)
    for node in tree.nodes["origin"].tolist():  # children first
        if (split := splits[node]) and split.cuts:
            splits[node] = _merged(split, merged)
    return merged


def _merged(split: Split, model: DecisionModel) -> Split:
    def outcome(branch: int) -> tuple[int | None, float]:
        child = split.children[branch]
        return (child if model.splits[child] else None), model.values[child]

    runs = [list(run) for _, run in groupby(range(len(split.children)), outcome)]
    if len(runs) == 1:  # whether a whole split goes is for the pruning to say
        return split
    for run in runs:
        _pool([split.children[branch] for branch in run], model)
    return replace(
        split,
        children=[split.children[run[0]] for run in runs],
        cuts=[split.cuts[run[-1]] for run in runs[:-1]],
        missing=next(number for number, run in enumerate(runs) if split.missing in run),
    )


def _pool(leaves: list[int], model: DecisionModel) -> None:
    if len(leaves) == 1 or model.counts is None or not (total := model.counts[leaves].sum()):
        return
    if model.shares is not None:
        model.shares[leaves[0]] = (model.counts[leaves, None] * model.shares[leaves]).sum(
            axis=0
        ) / total
    model.counts[leaves[0]] = total
