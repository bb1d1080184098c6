"""Launches the kernels that list and screen a round's proposals, and reads their one answer."""

import numpy as np

from permprune_core.backend.steps import LANES, Baseline, Evaluation, Proposals
from permprune_core.trees.arrays import Records
from permprune_core.trees.edits import NO_SOURCE, Edits
from permprune_core.trees.paths import on_affine_paths
from permprune_core.trees.work import Work
from permprune_gpu.device import Device, Memory, struct_of
from permprune_gpu.records import NEAREST, SUGGESTION, Kind, State

LONG_PATH = 32  # levels; a shorter path is walked sooner than estimated


def propose(device: Device, evaluation: Evaluation, baseline: Baseline) -> Work[Proposals]:
    loaded, nodes = evaluation.rows.stored, len(evaluation.batch.nodes)
    trees, shares = (loaded.struct, evaluation.stored.forest), device.shares(nodes, LANES)
    nearest = device.empty(nodes * shares, dtype=NEAREST)
    suggestions = device.empty(nodes, dtype=SUGGESTION)
    yield from device.launch("closest", nodes * shares, *trees, shares, nearest)
    yield from device.launch("suggest", nodes, *trees, shares, nearest, suggestions)
    if evaluation.batch.depth.max() > LONG_PATH:
        yield from _estimate(device, evaluation, baseline, suggestions)
    yield from device.launch("screen", nodes * loaded.blocks, *trees, baseline.stored, suggestions)
    return _listed(device.download(suggestions))


def _estimate(
    device: Device, evaluation: Evaluation, baseline: Baseline, suggestions: Memory
) -> Work[None]:
    """Rule out what can be in the trees that have long affine paths."""
    batch, loaded = evaluation.batch, evaluation.rows.stored
    affine = on_affine_paths(batch) & (batch.nodes["arity"] > 0)
    affine &= np.isin(batch.tree, batch.tree[affine & (batch.depth >= LONG_PATH)])
    if not affine.any():
        return
    places = np.where(affine, np.cumsum(affine) - 1, -1).astype(np.int32)
    cells = device.empty(2 * int(affine.sum()), loaded.padded)
    slopes = struct_of("Slopes", places=device.upload(places), cells=cells)
    trees = (loaded.struct, evaluation.stored.forest)
    yield from device.launch(
        "path_slopes", len(batch) * device.spans(loaded.padded), *trees, slopes
    )
    yield from device.launch("estimate", len(places), *trees, baseline.stored, slopes, suggestions)


def _listed(suggestions: Records) -> Proposals:
    """A child's suggestion replaces its parent, and the other kinds replace the node itself."""
    states = suggestions["states"]
    owner, kind = states.nonzero()
    is_child = kind == Kind.CHILD.value
    node = np.where(is_child, suggestions["parent"][owner], owner)
    source = np.where(is_child, owner, suggestions["closest"][owner])
    is_mean = kind == Kind.MEAN.value
    source[is_mean] = NO_SOURCE
    edits = Edits(node, source, np.where(is_mean, suggestions["mean"][owner], 0.0))
    state = states[owner, kind]
    return Proposals(edits, state == State.IDENTICAL.value, state == State.HOPELESS.value)
