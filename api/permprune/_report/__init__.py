"""A self-contained page about some results. It fetches nothing, and reads without its script."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pydantic import BaseModel

from permprune._errors import PermpruneError
from permprune._report.numbers import plain_number
from permprune._report.overview import overview_of
from permprune._report.sections import section_of
from permprune._results import FitResult, PruneResult, RefineResult
from permprune_core.text.abridging import abridged
from permprune_core.trees.progress import checkpoint

Reported = PruneResult | RefineResult | FitResult


def asset(name: str) -> str:
    return (files(__name__) / "templates" / name).read_text(encoding="utf-8")


def _with_code(message: str) -> Markup:
    """Sets as code what a message has in backticks, such as the names of options."""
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


def rendered(results: Sequence[Reported], template: str = "page.html") -> str:
    sections = []
    for number, result in enumerate(results, 1):
        sections.append(section_of(result, number, len(results)))
        checkpoint()
    return _templates().get_template(template).render(overview=overview_of(sections))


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
