"""Spells out a law that was given by name, as in `Michaelis-Menten(conc, Vmax[state])`."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from permprune_core.laws.catalogue import INPUTS, Bounds, Law, forms_of, standard_laws
from permprune_core.text.dialect import Scope
from permprune_core.text.headings import names_a_label
from permprune_core.text.names import in_quotes
from permprune_core.trees.errors import TreeError, quoted

_CALL = re.compile(r"([^=~]*[=~])?([^=~(]*)(?:\((.*)\)\s*)?", re.DOTALL)
_NAME, _BY_CATEGORY = re.compile(r"(?<![\w.])[^\W\d]\w*"), re.compile(r"(\w+)\s*(\[.*\])")
_PIECE = re.compile(r'`[^`]*`|"[^"]*"|.', re.DOTALL)
_LONGEST = 2000  # characters


class NamedLaw(NamedTuple):
    name: str
    formulas: list[str]  # with and without each optional part, the fullest first
    bounds: dict[str, Bounds]  # by parameter


def law_call(source: object, scope: Scope, own: Mapping[str, str] | None) -> re.Match[str] | None:
    """Returns the left side, the name and the arguments, if the text names a law."""
    if not (isinstance(source, str) and scope.dialect.name == "infix" and len(source) <= _LONGEST):
        return None
    call = _CALL.fullmatch(source)
    return (
        call if call and not _has_another_meaning(call, scope) and law_named(call[2], own) else None
    )


def spelt_out(source: object, scope: Scope, own: Mapping[str, str] | None) -> NamedLaw | None:
    """Returns the law that the text names, if it names one."""
    if not (call := law_call(source, scope, own)):
        return None
    name = str(law_named(call[2], own))
    text = (standard_laws() | dict(own or {}))[name]
    forms = forms_of(name, str(text))
    law, given = forms[0], list(_arguments(call[3] or ""))
    indices = {match[1]: match[2] for each in given if (match := _BY_CATEGORY.fullmatch(each))}
    if unknown := sorted(indices.keys() - law.parameters):
        known = ", ".join(law.parameters)
        raise TreeError("syntax", f"{name} has no parameter {quoted(unknown[0])}, only {known}.")
    parts = _inputs(law, [each for each in given if not _BY_CATEGORY.fullmatch(each)], scope)
    names = {each: _unlike_any_column(each, scope) for each in law.parameters}
    parts |= {each: names[each] + indices.get(each, "") for each in names}
    texts = (each.text for each in forms if indices.keys() <= set(each.parameters))
    formulas = [_NAME.sub(lambda word: parts.get(word[0], word[0]), each) for each in texts]
    bounds = dict(zip(names.values(), law.bounds, strict=True))
    return NamedLaw(name, [(call[1] or "") + each for each in formulas], bounds)


def law_named(typed: str, own: Mapping[str, str] | None) -> str | None:
    """Returns the law's name as it is listed, if there is one like this."""
    return {_key(each): each for each in (*standard_laws(), *(own or ()))}.get(_key(typed))


def _key(name: str) -> str:
    """Returns a name without its letter case, spaces and hyphens."""
    return re.sub(r"[\s_,\N{EN DASH}-]", "", name.casefold())


def _has_another_meaning(call: re.Match[str], scope: Scope) -> bool:
    """Returns whether the name is a column's, or is called and is an operator's as it is spelt."""
    if call[3] is None:
        return call[2].strip() in scope.columns.keys() | scope.constants.keys()
    return call[2].strip() in scope.operators.keys() | scope.dialect.vocabulary.keys()


def _arguments(text: str) -> Iterator[str]:
    depth, argument = 0, ""
    for piece in _PIECE.findall(text):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if depth < 0:
            raise TreeError("syntax", "A law's name must stand for the whole formula.")
        if piece == "," and not depth:
            yield argument.strip()
        argument = "" if piece == "," and not depth else argument + piece
    if argument.strip():
        yield argument.strip()


def _inputs(law: Law, given: list[str], scope: Scope) -> dict[str, str]:
    """Returns the text for each of the law's inputs. A table's only quantity needs no naming."""
    wanted = [INPUTS[at] for at in law.inputs]
    if not given and len(wanted) == 1:
        names = scope.names or ()
        measured = [name for name in names if not names_a_label(name)] if names[1:] else names
        if len(measured) == 1 or scope.width == 1:
            given = [in_quotes(measured[0]) if measured else "x"]
    if len(given) != len(wanted):
        example = f"Write {law.name}({', '.join(wanted)}), with your own columns in the brackets."
        columns = f"The input columns are {scope.listed_columns()}."
        raise TreeError("syntax", f"{law.name} is {law.text}. {example} {columns}")
    return {name: f"({text})" for name, text in zip(wanted, given, strict=True)}


def _unlike_any_column(name: str, scope: Scope) -> str:
    while name in scope.columns:
        name += "_"
    return name
