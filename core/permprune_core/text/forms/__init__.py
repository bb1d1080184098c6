"""A tree in forms for reading, and for other tools. Protected operators keep their meaning."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from permprune_core.decisions.model import DecisionTree
from permprune_core.operators import OWN
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects.json import to_json
from permprune_core.text.forms.infix import to_infix
from permprune_core.text.forms.latex import to_latex
from permprune_core.text.forms.rules import to_rules
from permprune_core.text.forms.sympy import to_sympy_text
from permprune_core.tree import Tree

OutputFormat = Literal["infix", "latex", "sympy", "rules", "json"]

_FOR_DECISIONS: dict[str, Callable[[Any, Scope], str]] = {"rules": to_rules}
_FOR_FORMULAS: dict[str, Callable[[Any, Scope], str]] = {
    "infix": to_infix,
    "latex": to_latex,
    "sympy": to_sympy_text,
}


def render(tree: Tree, scope: Scope, formats: Sequence[OutputFormat]) -> dict[str, Any]:
    """A format that cannot hold this kind of tree gives None."""
    writers = _FOR_DECISIONS if isinstance(tree, DecisionTree) else _FOR_FORMULAS
    rendered: dict[str, Any] = {
        name: writers[name](tree, scope) if name in writers else None for name in formats
    }
    if "json" in formats and OWN not in tree.nodes["op"]:
        rendered["json"] = to_json(tree, scope)
    return rendered
