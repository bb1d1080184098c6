"""docs/method.md as plainly as it can be written: one tree and one proposal at a time.

It shares only the probe rows with the engine.
"""

from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np
from scipy.stats import false_discovery_control

from permprune_core.pruning.formulas.probes import make_probes

FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "sqrt": np.sqrt,
    "max": np.maximum,
    "aq": lambda a, b: a / np.sqrt(1 + b * b),
    "lt": lambda a, b: 1.0 * (a < b),
    "and": lambda a, b: a * b,
    "if_then_else": lambda a, b, c: np.where(a != 0, b, c),
}


@dataclass(frozen=True)
class Node:
    what: str | float
    children: tuple = ()
    boolean: bool = False
    number: int = 0

    def __iter__(self):
        yield self
        for child in self.children:
            yield from child

    def __len__(self):
        return 1 + sum(map(len, self.children))

    def __str__(self):
        if isinstance(self.what, float):
            return str(bool(self.what) if self.boolean else self.what)
        arguments = ", ".join(map(str, self.children))
        return f"{self.what}({arguments})" if self.children else self.what


def numbered(node, first=0):
    children, following = [], first + 1
    for child in node.children:
        children.append(numbered(child, following))
        following += len(child)
    return replace(node, children=tuple(children), number=first)


def output(node, X):
    if isinstance(node.what, float):
        return np.full(len(X), node.what)
    if not node.children:
        return X[:, int(node.what[1:])]
    operands = [output(child, X) for child in node.children]
    if node.what == "max":
        return reduce(np.maximum, operands)
    return FUNCTIONS[node.what](*operands)


def edited(tree, edit):
    if tree.number != edit["node"]:
        return replace(tree, children=tuple(edited(child, edit) for child in tree.children))
    if edit["kind"] == "constant":
        return replace(tree, what=edit["value"], children=())
    return next(node for node in tree if node.number == edit["source"])


def total(values):
    """For up to one block of rows."""
    lanes = [reduce(np.add, values[lane::32], 0.0) for lane in range(32)]
    while half := len(lanes) // 2:
        lanes = [a + b for a, b in zip(lanes[:half], lanes[half:], strict=True)]
    return lanes[0]


def splitmix(state, index):
    word = (state + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


@cache
def signs(seed, flips, rows):
    states = [splitmix(splitmix(seed, 0), flip) for flip in range(flips)]
    return np.array(
        [[1 - 2 * (splitmix(s, i // 64) >> i % 64 & 1) for i in range(rows)] for s in states]
    )


def p_value(d, options, strict=False):
    if not np.isfinite(d).all():
        return 1.0
    largest, shift = np.abs(d).max(), 52 - int(np.frexp(np.abs(d).max())[1])
    while np.ldexp(largest, shift) * len(d) > 2**52:
        shift -= 1
    d = np.rint(np.ldexp(d, shift)).astype(np.int64)
    flipped = signs(options.seed, options.permutations, len(d)) @ d
    if strict:
        return np.mean(flipped < d.sum() - 2 * len(d) - 1)
    return (1 + np.sum(flipped <= d.sum() + 2 * len(d))) / (options.permutations + 1)


def agree(a, b):
    return (a == b) | (np.isnan(a) & np.isnan(b))


class NaivePruner:
    def __init__(self, tree, table, options):
        self.tree, self.options, self.X, self.y = tree, options, table.X, table.y
        self.n = len(table)
        self.all_rows = np.vstack([table.X, make_probes(table, options.seed).X])
        self.original = output(tree, self.all_rows)
        finite = self.original[: self.n][np.isfinite(self.original[: self.n])]
        centre = np.median(finite) if len(finite) else 0
        spread = np.median(np.abs(finite - centre)) if len(finite) else 0
        self.losses = self.loss(self.original[: self.n], self.y)
        errors = abs(self.original[: self.n] - self.y)
        error = np.median(errors[np.isfinite(errors)]) if len(finite) else 0
        rounding = 1e-12 * spread + 2**-52 * abs(centre)
        self.tolerance = min(1e-9 * spread + 1e-14 * abs(centre), max(1e-6 * error, rounding))
        self.tolerance += 1e-14 * np.nan_to_num(abs(self.original - centre), posinf=0)
        cap = 20 * np.median(self.losses) if options.loss == "squared" else np.inf
        self.allowance = options.margin * np.minimum(self.losses, cap)

    def loss(self, a, b):
        return (a - b) ** 2 if self.options.loss == "squared" else abs(a - b)

    def constant(self, node):
        values = output(node, self.X)
        mean = values[0] if (values == values[0]).all() else total(values) / self.n
        value = float(mean > 0.5 if node.boolean else mean) + 0.0
        edit = {"node": node.number, "kind": "constant", "source": None, "value": value}
        return [edit | {"removed": len(node) - 1}] if np.isfinite(mean) else []

    def proposals(self, tree):
        for node in (node for node in tree if node.children):
            values, deeper = output(node, self.X), []
            for other in (other for child in node.children for other in list(child)[1:]):
                theirs = output(other, self.X)
                distance = total(np.where(agree(values, theirs), 0, (values - theirs) ** 2))
                if np.isfinite(distance) and other.boolean == node.boolean:
                    deeper.append((distance, len(other), other.number, other))
            sources = [*node.children, *([min(deeper)[-1]] if deeper else [])]
            edits = [
                {"node": node.number, "kind": "hoist", "source": source.number, "value": None}
                | {"removed": len(node) - len(source)}
                for source in sorted(sources, key=lambda source: source.number)
                if source.boolean == node.boolean
            ]
            distinct = {}
            for edit in edits + self.constant(node):
                distinct.setdefault(str(edited(node, edit)), edit)
            yield from distinct.values()

    def identical(self, tree, current):
        a, b = output(tree, self.all_rows), output(current, self.all_rows)
        return (agree(a, b) | (abs(a - b) <= self.tolerance)).all()

    def p(self, tree):
        values, n, counted = output(tree, self.all_rows), self.n, np.isfinite(self.original)
        drift = self.loss(values, self.original)
        limit = 4 * drift[:n].mean() + self.allowance.mean()
        if not np.isfinite(drift[counted]).all() or drift[n:][counted[n:]].mean() > limit:
            return 1.0
        return p_value(self.loss(values[:n], self.y) - self.losses - self.allowance, self.options)

    def with_q(self, edits):
        q = false_discovery_control([e["p"] for e in edits], method=self.options.correction)
        return [e | {"q": q} for e, q in zip(edits, q, strict=True) if q <= self.options.alpha]

    def compatible(self, tree, edits):
        nodes, claimed = {node.number: node for node in tree}, set()
        for edit in sorted(
            edits,
            key=lambda e: (-e["removed"], e["p"] or 0, e["node"], e["source"] is None, e["source"]),
        ):
            claim = {node.number for node in nodes[edit["node"]]}
            if edit["p"] is None and edit["kind"] == "hoist":
                claim -= {node.number for node in nodes[edit["source"]]}
            if not claim & claimed:
                claimed |= claim
                yield edit

    def one_pass(self):
        edits = [e for n in self.tree if not isinstance(n.what, float) for e in self.constant(n)]
        for edit in edits:
            values, original = output(edited(self.tree, edit), self.X), self.original[: self.n]
            after = self.loss(values, self.y)
            unchanged = agree(after, self.losses) | (
                abs(values - original) <= self.tolerance[: self.n]
            )
            edit["p"] = p_value(np.where(unchanged, 0, after - self.losses), self.options, True)
        return list(self.compatible(self.tree, self.with_q(edits))) if edits else []

    def edits(self):
        if not np.isfinite(self.original[: self.n]).any():
            return []
        if self.options.rule == "rockett":
            return self.one_pass()
        may_test = self.options.rule == "noninferior" and self.n >= 20
        current, made = self.tree, []
        while proposals := list(self.proposals(current)):
            same = [e for e in proposals if self.identical(edited(current, e), current)]
            candidates = [edit | {"p": None, "q": None} for edit in same]
            if not same and may_test and np.isfinite(self.losses.sum()):
                candidates = self.with_q([e | {"p": self.p(edited(current, e))} for e in proposals])
            if not candidates:
                break
            tree, moved = current, {}
            for edit in self.compatible(current, candidates):
                while edit["source"] in moved:
                    edit["source"] = moved[edit["source"]]
                trial = edited(tree, edit)
                if not (
                    self.identical(trial, current) if same else self.p(trial) <= self.options.alpha
                ):
                    break
                tree = trial
                made.append(edit)
                if edit["kind"] == "hoist":
                    moved[edit["node"]] = edit["source"]
            current = tree
        return made
