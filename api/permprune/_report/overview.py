"""What the page says about all its results together."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from permprune._model import Setup
from permprune._recommending import Recommendation, best_trade_offs
from permprune._report.numbers import as_change, counted, one_format, plain_number, rise
from permprune._report.sections import Section

_HEADINGS = {
    **{"nodes": "Nodes", "cut": "Cut", "loss": "Validation loss", "holdout": "Holdout loss"},
    **{"parameters": "Parameters", "left": "Left-out loss", "chi": "Chi-squared", "bic": "BIC"},
}
_MOST_LISTED = 10
_LAST = 1e308  # where a model has no figure to sort by
_LEVELS = ("pass", "fair", "doubt", "fail")


@dataclass(frozen=True)
class Row:
    section: Section
    is_best: bool  # no other model is both smaller and more accurate
    cells: dict[str, tuple[str, str]]  # a figure and a remark, by the key of its column
    keys: dict[str, float]  # to sort by


@dataclass(frozen=True)
class Overview:
    heading: str
    alerts: list[tuple[str, str]]  # each with its level
    lead: Section | None
    reason: str  # for which the lead is recommended
    are_fits: bool
    headings: dict[str, str]  # of the list's columns, by the keys to sort by
    rows: list[Row]
    setups: list[tuple[Setup, str]]  # each with the name of its rows
    loss_names: list[str]
    terms: set[str]  # those that appear, and so need explaining


def overview_of(sections: list[Section], recommended: Recommendation | None) -> Overview:
    read = [each for each in sections if not each.result.error]
    are_fits = any(each.setup.fits for each in sections)
    lead = sections[recommended.number - 1] if recommended else None
    rows = _rows_of_fits(sections) if are_fits else _rows(sections)
    return Overview(
        _heading(sections, read),
        _alerts(sections) if len(sections) > 1 else [],
        sections[0] if len(sections) == 1 else lead,
        recommended.reason if recommended else "",
        are_fits,
        {key: _HEADINGS[key] for row in rows for key in row.cells},
        rows,
        list(dict.fromkeys((each.setup, each.account.validation) for each in sections)),
        list(dict.fromkeys(each.loss_name for each in read)),
        set().union(*map(_terms, read)),
    )


def _heading(sections: list[Section], read: list[Section]) -> str:
    if not read:
        titles = {each.verdict.title for each in sections}
        if titles == {"Not a formula"}:
            return "A decision tree can be pruned, but not refined or fitted"
        is_unread = titles == {"Could not be read"}
        return f"No model could be {'read' if is_unread else 'used'}" if sections else "No models"
    if read[0].setup.fits:
        return (
            "A formula, fitted"
            if len(sections) == 1
            else f"{counted(len(read), 'formula')}, fitted"
        )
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


def _rows(sections: list[Section]) -> list[Row]:
    """The best trade-offs by size, and then the others by loss."""
    results = [each.result for each in sections]
    best = {number for front in best_trade_offs(results) for number in front}
    as_text = one_format(own.loss_after for each in results for own in (each, each.holdout) if own)
    rows = []
    for section, result in zip(sections, results, strict=True):
        cells, keys = {}, {}
        if not result.error:
            cut = 1 - result.nodes_after / result.nodes_before
            cells = {
                "nodes": (f"{result.nodes_before} → {result.nodes_after}", ""),
                "cut": (f"{cut:.0%}", ""),
            }
            keys = {"nodes": result.nodes_after, "cut": -cut}
        for key, own in (("loss", result), ("holdout", result.holdout)) if cells else ():
            if own:
                cells[key] = (
                    as_text(own.loss_after),
                    as_change(rise(own.loss_before, own.loss_after)),
                )
                keys[key] = own.loss_after
        rows.append(_row(section, section.number in best, cells, keys))
    return sorted(
        rows, key=lambda row: (not row.is_best, row.keys["nodes" if row.is_best else "loss"])
    )


def _rows_of_fits(sections: list[Section]) -> list[Row]:
    """By rank."""
    rows, as_text = [], one_format(each.result.left_out_loss for each in sections)
    for section in sorted(sections, key=lambda each: each.result.rank or math.inf):
        result, cells = section.result, {}
        keys = {"parameters": len(result.parameters), "left": result.left_out_loss}
        keys |= {"chi": result.chi_squared, "bic": result.bic}
        if not result.error:
            cells = {
                "parameters": (str(keys["parameters"]), ""),
                "left": (as_text(keys["left"]), ""),
            }
            if result.chi_squared is None:
                cells["bic"] = "" if result.bic is None else f"{result.bic:,.1f}", ""
            else:
                cells["chi"] = plain_number(result.chi_squared), f"on {result.degrees_of_freedom:,}"
        rows.append(_row(section, False, cells, keys))
    return rows


def _row(
    section: Section, is_best: bool, cells: dict[str, tuple[str, str]], keys: dict[str, Any]
) -> Row:
    known = {key: _LAST if keys.get(key) is None else keys[key] for key in _HEADINGS}
    known |= {"number": section.number, "verdict": -_LEVELS.index(section.verdict.level)}
    return Row(section, is_best, cells, known)


def _terms(section: Section) -> set[str]:
    result = section.result
    texts = [section.verdict.text, *(warning.message for warning in result.warnings)]
    has_front = bool(section.front_chart)
    has_q = has_front or any(change.weakest.q is not None for change in section.changes)
    present = {
        section.account.validation: True,
        section.account.holdout: bool(section.setup.holdout_rows),
        "R²": not section.views[0].classes,
        "p": "(p = " in section.verdict.text and not section.setup.fits,
        "q": has_q or any("q <=" in text or "(q = " in text for text in texts),
        "front": has_front,
    }
    present["margin"] = present["p"] or present["q"] or any("margin" in text for text in texts)
    return {term for term, appears in present.items() if appears}
