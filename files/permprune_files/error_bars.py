"""Recognises columns of error bars by their names, such as `H_err`, `e_H`, `yerr` and `sd`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from permprune_core.trees.errors import quoted
from permprune_files.roles import NOT_TO_USE_THEM, short_list
from permprune_files.sheet import Sheet

_THE_TARGET = ""  # whichever column that is, as in `yerr`
_NAME_AND_UNIT = re.compile(r"(.+)[(\[]([^()\[\]]*)[)\]]", re.DOTALL)
_WORD = re.compile(r"[^\W_]+|[±%]")
_IN_TWO_WORDS = re.compile(r"(?i)(?:standard|std?)[_ .]?(?:dev(?:iation)?|err(?:or)?)|\+/?-")
_MAY_BE_JOINED = "(?:error|err|sigma|std|sd|\N{GREEK SMALL LETTER SIGMA})"
_JOINED = re.compile(rf"(?i)(.+?)({_MAY_BE_JOINED})|({_MAY_BE_JOINED})(.+)")
_DIFFERENCE = re.compile(r"(?:[Dd]elta|[dδΔ])[_ ]?(.+)")

_ERRORS = {"err", "errs", "error", "errors", "sd", "std", "se", "sem", "unc", "uncertainty", "±"}
_SIGMAS = {"sigma", "sig", "\N{GREEK SMALL LETTER SIGMA}"}
_QUANTITIES_TOO = {"error", "errors", *_SIGMAS}
# With one of these, a column is not simply the standard error.
_QUALIFIERS = {*"lo low lower hi high up upper plus minus pos neg stat sys rel pct %".split()}


@dataclass(frozen=True)
class ErrorBars:
    """What a column's name says about it."""

    is_certain: bool = True  # `sigma` may be a stress, and `dH` a derivative
    of: str | None = None  # the column whose errors they are
    is_standard_error: bool = False  # in that column's own unit, and to both sides


def error_bars_in(sheet: Sheet) -> dict[str, ErrorBars]:
    """Finds the columns that hold error bars, or that may."""
    by_words = {_words(without_unit(name)): name for name in sheet.names}
    by_words = {_folded(words): name for words, name in by_words.items()} | by_words
    found = {}
    for at, name in enumerate(sheet.names if sheet.has_header else ()):
        bars = _by_name(name, sheet.names[at - 1] if at else "", by_words)
        if bars and not sheet.is_text(at):
            cells = map(str, sheet.columns[at])
            if bars.of is not None or not any(cell.startswith("-") for cell in cells):
                found[name] = bars
    return found


def standard_errors_of(target: str, found: Mapping[str, ErrorBars]) -> str | None:
    """Returns the one column whose name says that it holds the target's standard errors."""
    own = [name for name, bars in found.items() if bars.of in (target, _THE_TARGET)]
    return own[0] if len(own) == 1 and found[own[0]].is_standard_error else None


def about_error_bars(found: Collection[str], used: str | None) -> list[str]:
    notes = []
    if used in found:
        notes.append(f"Error bars: {quoted(used)}, by its name. {NOT_TO_USE_THEM}")
    if unused := [quoted(name) for name in found if name != used]:
        notes.append(
            f"Left out, as error bars: {short_list(unused)}. To use one, give it to --sigma or "
            "--target. If it is an input, rename it."
        )
    return notes


def without_unit(name: str) -> str:
    return _with_unit(name)[0]


def _with_unit(name: str) -> tuple[str, str]:
    match = _NAME_AND_UNIT.fullmatch(name)
    return (match[1].strip(), match[2].strip()) if match else (name, "")


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text))


def _folded(words: Collection[str]) -> tuple[str, ...]:
    return tuple(word.casefold() for word in words)


def _by_name(name: str, before: str, by_words: Mapping[tuple[str, ...], str]) -> ErrorBars | None:
    """Reads a column's name. `before` is the one to its left, and `by_words` has them all."""
    symbol, unit = _with_unit(name)
    if symbol.casefold() in {*_ERRORS, *_SIGMAS, "u"} and _words(unit) in by_words:  # as in sd(H)
        symbol, unit = f"{unit} err", ""
    marks, rest = _marks_and_rest(symbol, by_words)
    if not marks:
        difference = _DIFFERENCE.fullmatch(symbol)
        return ErrorBars(False) if difference and difference[1] == without_unit(before) else None

    words = tuple(word for word in rest if word.casefold() not in _QUALIFIERS)
    if not words:
        return ErrorBars(is_certain=not marks <= _QUANTITIES_TOO)
    owner = by_words.get(words) or by_words.get(_folded(words))
    if owner is None and marks <= _SIGMAS:
        return None  # `sigma_y` beside no `y` is a quantity
    if owner is None and set(words) < set(_words(without_unit(before))):
        owner = before  # as for `mass_sd` after `mass_mean`
    if owner is None and _folded(words) != ("y",):
        return ErrorBars(is_certain=_folded(words) == ("x",))
    owner = owner or _THE_TARGET
    theirs = _with_unit(owner)[1]
    has_its_unit = unit in ("", theirs) or not (theirs or "%" in unit)
    return ErrorBars(of=owner, is_standard_error=words == rest and has_its_unit)


def _marks_and_rest(
    symbol: str, by_words: Mapping[tuple[str, ...], str]
) -> tuple[set[str], tuple[str, ...]]:
    """Parts the words that speak of errors from the others."""
    symbol = _IN_TWO_WORDS.sub(" err ", symbol)
    if symbol.startswith("e_") and _words(symbol[2:]) in by_words:  # as in astronomers' catalogues
        symbol = f"err {symbol[2:]}"
    elif joined := _JOINED.fullmatch(symbol):
        owner = _folded(_words(joined[1] or joined[4]))
        if owner in by_words or owner in (("x",), ("y",)):
            symbol = " ".join(filter(None, joined.groups()))
    words = _words(symbol)
    marks = {word for word in words if word.casefold() in _ERRORS | _SIGMAS} - {"Se"}  # selenium
    return set(_folded(marks)), tuple(word for word in words if word not in marks)
