"""What the page says about all its results together."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from permprune._lineage import Setup
from permprune._report.numbers import as_change, counted, one_format, rise
from permprune._report.sections import Section

_NEAR_THE_BEST = 1.1
_MOST_LISTED = 10
_LEVELS = ("pass", "fair", "doubt", "fail")


@dataclass(frozen=True)
class Row:
    section: Section
    is_best: bool  # no other model is both smaller and more accurate
    cut: float
    losses: list[tuple[str, str]]  # on the validation and the holdout rows, each with its change
    keys: dict[str, float]  # to sort by


@dataclass(frozen=True)
class Overview:
    heading: str
    alerts: list[tuple[str, str]]  # each with its level
    lead: Section | None
    rows: list[Row]
    has_holdout: bool
    setups: list[tuple[Setup, str]]  # each with the name of its rows
    loss_names: list[str]
    terms: set[str]  # those that appear, and so need explaining


def overview_of(sections: list[Section]) -> Overview:
    read = [each for each in sections if not each.result.error]
    best, lead = _best_trade_offs(read)
    return Overview(
        _heading(sections, read),
        _alerts(sections) if len(sections) > 1 else [],
        sections[0] if len(sections) == 1 else lead,
        _rows(sections, best),
        any(each.result.holdout for each in read),
        list(dict.fromkeys((each.setup, each.account.validation) for each in sections)),
        list(dict.fromkeys(each.loss_name for each in read)),
        set().union(*map(_terms, read)),
    )


def _heading(sections: list[Section], read: list[Section]) -> str:
    if not read:
        return "No model could be read" if sections else "No models"
    kinds = " and ".join(
        counted(n, kind) for kind, n in Counter(each.kind for each in read).items()
    )
    verb = " and ".join(sorted({"refined" if each.setup.refines else "pruned" for each in read}))
    before, after = (
        sum(getattr(each.result, f"nodes_{when}") for each in read) for when in ("before", "after")
    )
    subject = f"A {read[0].kind}" if len(sections) == 1 else kinds
    if before == after:
        return f"{subject}, left at {counted(after, 'node')}"
    return f"{subject}, {verb} from {before:,} to {counted(after, 'node')}"


def _alerts(sections: list[Section]) -> list[tuple[str, str]]:
    numbers = defaultdict[tuple[str, str], list[int]](list)
    for each in sorted(sections, key=lambda each: -_LEVELS.index(each.verdict.level)):
        numbers[each.verdict.level, each.verdict.title].append(each.number)
    return [
        (
            level,
            f"{title}: {len(own):,} of {len(sections):,}"
            + (_listed(own) if level == "fail" else ""),
        )
        for (level, title), own in numbers.items()
    ]


def _listed(numbers: list[int]) -> str:
    first = ", ".join(map(str, numbers[:_MOST_LISTED])) + ", …" * (len(numbers) > _MOST_LISTED)
    return f" (models {first})" if len(numbers) > 1 else f" (model {first})"


def _best_trade_offs(read: list[Section]) -> tuple[set[int], Section | None]:
    """Their numbers, and the smallest whose loss is near the least, if the losses compare."""
    groups = defaultdict[object, list[Section]](list)
    for each in sorted(read, key=lambda each: (each.result.nodes_after, _loss(each))):
        front = groups[each.loss_name, each.setup.rows]
        if each.verdict.level != "fail" and _loss(each) < (_loss(front[-1]) if front else math.inf):
            front.append(each)
    best = [each for front in groups.values() for each in front]
    near = (each for each in best if _loss(each) <= _NEAR_THE_BEST * _loss(best[-1]))
    return {each.number for each in best}, next(near, None) if len(groups) == 1 else None


def _loss(section: Section) -> float:
    return math.inf if section.result.loss_after is None else section.result.loss_after


def _rows(sections: list[Section], best: set[int]) -> list[Row]:
    """The best trade-offs by size, and then the others by loss."""
    scores = [score for each in sections for score in (each.result, each.result.holdout) if score]
    as_text, rows = one_format(score.loss_after for score in scores), []
    for each in sections:
        result, held = each.result, each.result.holdout
        cut = 0.0 if result.error else 1 - result.nodes_after / result.nodes_before
        losses = [
            (as_text(own.loss_after), as_change(rise(own.loss_before, own.loss_after)))
            for own in (result, held)
            if own and not result.error
        ]
        keys = {
            "number": each.number,
            "nodes": result.nodes_after or math.inf,
            "cut": -cut,
            "loss": _loss(each),
            "holdout": held.loss_after if held and held.loss_after is not None else math.inf,
            "verdict": -_LEVELS.index(each.verdict.level),
        }
        rows.append(
            Row(each, each.number in best, cut, losses, {k: min(v, 1e308) for k, v in keys.items()})
        )
    return sorted(
        rows, key=lambda row: (not row.is_best, row.keys["nodes" if row.is_best else "loss"])
    )


def _terms(section: Section) -> set[str]:
    result = section.result
    texts = [section.verdict.text, *(warning.message for warning in result.warnings)]
    has_q = bool(section.choices) or any(change.weakest.q is not None for change in section.changes)
    present = {
        section.account.validation: True,
        section.account.holdout: bool(result.holdout),
        "R²": not section.classes,
        "p": "(p = " in section.verdict.text,
        "q": has_q or any("q <=" in text or "(q = " in text for text in texts),
        "front": bool(section.choices),
    }
    present["margin"] = present["p"] or present["q"] or any("margin" in text for text in texts)
    return {term for term, appears in present.items() if appears}
