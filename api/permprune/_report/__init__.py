"""A self-contained page about some results. It fetches nothing, and reads without its script."""

import base64
import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from markupsafe import Markup, escape
from pydantic import BaseModel

from permprune._errors import PermpruneError
from permprune._recommending import best_trade_offs, recommendation
from permprune._report.numbers import as_change, counted, one_format, plain_number, rise
from permprune._report.sections import Section, section_of
from permprune._results import FitResult, PruneResult, RefineResult
from permprune_core.text.abridging import abridged
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.progress import checkpoint

Reported = PruneResult | RefineResult | FitResult
_HEADINGS = {
    **{"nodes": "Nodes", "cut": "Cut", "loss": "Validation loss", "holdout": "Holdout loss"},
    **{"parameters": "Parameters", "left": "Left-out loss", "chi": "Chi-squared", "bic": "BIC"},
}
_MOST_LISTED = 10
_LAST = 1e308  # where a model has no figure to sort by
_LEVELS = ("pass", "fair", "doubt", "fail")


def asset(name: str) -> str:
    return (files(__name__) / "templates" / name).read_text(encoding="utf-8")


@pass_context
def _with_code(context: Any, message: str) -> Markup:
    """Words a message, and sets as code what it has in backticks, such as the names of options."""
    message = context["wording"](message)
    parts = message.split("`")
    if len(parts) % 2 == 0:
        return escape(message)
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts)
    )


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": plain_number, "with_code": _with_code, "abridged": abridged}
    script = asset("report.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {
        "script": Markup(script),
        "script_digest": digest,
        "style": Markup(asset("report.css")),
    }
    return environment


def rendered(
    results: Sequence[Reported], template: str = "page.html", wording: Callable[[str], str] = str
) -> str:
    """Returns the report. `wording` puts warnings and errors in the reader's own terms."""
    sections = []
    for number, result in enumerate(results, 1):
        sections.append(section_of(result, number, len(results)))
        checkpoint()
    return _templates().get_template(template).render(overview=_overview(sections), wording=wording)


def html_report(results: Reported | Iterable[Reported]) -> str:
    """Returns the report on results of `prune`, `refine` or `fit`, as HTML to be saved in UTF-8."""
    listed = [results] if isinstance(results, BaseModel) else list(results)
    kinds = (PruneResult | RefineResult, FitResult)
    if not any(all(isinstance(result, kind) for result in listed) for kind in kinds):
        raise PermpruneError("A report is made of results of `prune` and `refine`, or of `fit`.")
    return rendered(listed)


def fragment(result: Reported) -> str:
    """Returns the report for a notebook's output cell. Stored pickles name this function."""
    # Real headings would fill the notebook's table of contents. Users' text has no bare `<`.
    text = rendered([result], "fragment.html")
    text = re.sub(r"<h([1-3])>", r'<div class="h\1" role="heading" aria-level="\1">', text)
    return re.sub(r"</h[1-3]>", "</div>", text)


class _Cell(NamedTuple):
    value: float | None  # to sort by
    figure: str
    remark: str = ""


class ListEntry(NamedTuple):
    """One model in the list of them all."""

    section: Section
    is_best: bool  # no other model is both smaller and more accurate
    views: list[dict[str, _Cell]]  # for each formula that can be picked: its cells, by column

    @property
    def cells(self) -> dict[str, _Cell]:
        return self.views[self.section.chosen] if self.views else {}

    def sort_key(self, column: str) -> float:
        if column == "number":
            return self.section.number
        if column == "verdict":
            return -_LEVELS.index(self.section.verdict.level)
        value = self.cells[column].value if column in self.cells else None
        return _LAST if value is None else value


def _overview(sections: list[Section]) -> dict[str, Any]:
    """Returns what the templates know as `overview`."""
    read = [each for each in sections if not each.result.error]
    are_fits = any(each.setup.fits for each in sections)
    recommended = recommendation([each.result for each in sections])
    lead = sections[recommended.number - 1] if recommended else None
    rows = _list_fits(sections) if are_fits else _list_models(sections)
    return {
        "heading": _heading(sections, read),
        "alerts": _alerts(sections) if len(sections) > 1 else [],
        "lead": sections[0] if len(sections) == 1 else lead,
        "reason": recommended.reason if recommended else "",
        "are_fits": are_fits,
        "headings": {key: _HEADINGS[key] for row in rows for key in row.cells},
        "rows": rows,
        "setups": list(dict.fromkeys((each.setup, each.account.validation) for each in sections)),
        "loss_names": list(dict.fromkeys(each.loss_name for each in read)),
        "loss_meanings": {loss.title: loss.meaning for loss in LOSSES.values()},
        "has_learnt_weights": _has_learnt_weights(read),
        "terms": set().union(*map(_terms, read)),
    }


def _has_learnt_weights(sections: list[Section]) -> bool:
    noises = (getattr(each.result, "noise", None) for each in sections)
    return any(noise and noise.kind != "even" for noise in noises)


def _heading(sections: list[Section], read: list[Section]) -> str:
    if not read:
        titles = {each.verdict.title for each in sections}
        if titles == {"Not a formula"}:
            return "A decision tree can be pruned, but not refined or fitted"
        is_unread = titles == {"Could not be read"}
        return f"No model could be {'read' if is_unread else 'used'}" if sections else "No models"
    if read[0].setup.fits:
        return f"{'A formula' if len(sections) == 1 else counted(len(read), 'formula')}, fitted"
    if all(each.setup.is_from_table for each in read):
        size = counted(read[0].result.nodes_after, "node")
        return counted(len(read), "formula") if read[1:] else f"A formula of {size}, from the table"
    counts = Counter(each.kind for each in read)
    kinds = " and ".join(counted(count, kind) for kind, count in counts.items())
    verb = " and ".join(sorted({"refined" if each.setup.refines else "pruned" for each in read}))
    before = sum(each.result.nodes_before for each in read)
    after = sum(each.result.nodes_after for each in read)
    subject = f"A {read[0].kind}" if len(sections) == 1 else kinds
    if before == after:
        return f"{subject}, left at {counted(after, 'node')}"
    return f"{subject}, {verb} from {before:,} to {counted(after, 'node')}"


def _alerts(sections: list[Section]) -> list[tuple[str, str]]:
    """Counts the models with each verdict, the worst first, and gives each count's level."""
    numbers, alerts = defaultdict[tuple[str, str], list[str]](list), []
    for each in sorted(sections, key=lambda each: -_LEVELS.index(each.verdict.level)):
        numbers[each.verdict.level, each.verdict.title].append(str(each.number))
    for (level, title), own in numbers.items():
        text = f"{title}: {len(own):,} of {len(sections):,}"
        if level == "fail":
            listed = ", ".join(own if len(own) <= _MOST_LISTED else [*own[:_MOST_LISTED], "…"])
            text += f" (models {listed})" if len(own) > 1 else f" (model {listed})"
        alerts.append((level, text))
    return alerts


def _list_models(sections: list[Section]) -> list[ListEntry]:
    """Lists the best trade-offs by size, and then the others by loss."""
    results, rows = [each.result for each in sections], []
    best = {number for front in best_trade_offs(results) for number in front}
    as_text = one_format(own.loss_after for each in results for own in (each, each.holdout) if own)
    for section, result in zip(sections, results, strict=True):
        views = []
        for at, view in enumerate(section.views):
            before, after = result.nodes_before, view.nodes
            cells = {"nodes": _Cell(after, f"{before} → {after}")}
            cells["cut"] = _Cell(after / before - 1, f"{1 - after / before:.0%}")
            for key, table, own in (
                ("loss", "validation", result),
                ("holdout", "holdout", result.holdout),
            ):
                if own and (at == section.chosen or table in view.losses):
                    loss = own.loss_after if at == section.chosen else view.losses[table]
                    text = (as_text if at == section.chosen else plain_number)(loss)
                    cells[key] = _Cell(loss, text, as_change(rise(own.loss_before, loss)))
            views.append(cells)
        rows.append(ListEntry(section, section.number in best, views))
    return sorted(
        rows, key=lambda row: (not row.is_best, row.sort_key("nodes" if row.is_best else "loss"))
    )


def _list_fits(sections: list[Section]) -> list[ListEntry]:
    """Lists the formulas by rank."""
    rows, as_text = [], one_format(each.result.left_out_loss for each in sections)
    for section in sorted(sections, key=lambda each: each.result.rank or math.inf):
        result, cells = section.result, {}
        if not result.error:
            cells["parameters"] = _Cell(len(result.parameters), str(len(result.parameters)))
            cells["left"] = _Cell(result.left_out_loss, as_text(result.left_out_loss))
            if (chi := result.chi_squared) is None:
                cells["bic"] = _Cell(result.bic, "" if result.bic is None else f"{result.bic:,.1f}")
            else:
                cells["chi"] = _Cell(chi, plain_number(chi), f"on {result.degrees_of_freedom:,}")
            if (held := result.holdout_loss) is not None:
                cells["holdout"] = _Cell(held, plain_number(held))
        rows.append(ListEntry(section, False, [cells]))
    return rows


def _terms(section: Section) -> set[str]:
    """Returns the terms that appear in the section, and so need explaining."""
    result = section.result
    texts = [section.verdict.text, *(warning.message for warning in result.warnings)]
    has_front = bool(section.front_chart)
    has_q = (has_front and not section.setup.is_from_table) or any(
        change.weakest.q is not None for change in section.changes
    )
    present = {
        section.account.validation: True,
        section.account.holdout: bool(section.setup.holdout_rows),
        "R²": not section.views[0].classes,
        "p": "(p = " in section.verdict.text and not section.setup.fits,
        "q": has_q or any("q <=" in text or "(q = " in text for text in texts),
        "front": has_front and not section.setup.is_from_table,
    }
    present["margin"] = present["p"] or present["q"] or any("margin" in text for text in texts)
    return {term for term, appears in present.items() if appears}
