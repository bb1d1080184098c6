"""A self-contained page about some results: no script, and nothing fetched."""

from collections.abc import Iterable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from permprune._errors import PermpruneError
from permprune._report.sections import Section, section_of
from permprune._results import PruneResult, RefineResult


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("permprune._report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda value: "not finite" if value is None else f"{value:.4g}"
    return environment


def html_report(results: PruneResult | Iterable[PruneResult]) -> str:
    """The report on one result or many, as the text of an HTML file. Save it as UTF-8."""
    listed = [results] if isinstance(results, BaseModel) else list(results)
    if not all(isinstance(result, PruneResult | RefineResult) for result in listed):
        raise PermpruneError("A report is made of results of `prune`.")
    sections: list[Section] = [section_of(result, len(listed)) for result in listed]
    return _templates().get_template("page.html").render(sections=sections)


def fragment(result: PruneResult) -> str:
    """For a notebook's output cell."""
    return _templates().get_template("fragment.html").render(section=section_of(result, 1))
