"""A result's code, whether or not its request asked for that."""

from typing import Any

from permprune_core.text.forms import render


def programs_of(result: Any) -> dict[str, str]:
    """By file suffix. Empty if the tree was not read, or cannot be code."""
    lineage = result._lineage()
    if not lineage.trees:
        return {}
    tree = lineage.trees.after
    texts = render(tree, tree, lineage.scope, ["python", "c"], lineage.printing)
    return {suffix: texts[form] for suffix, form in ((".py", "python"), (".c", "c")) if texts[form]}
