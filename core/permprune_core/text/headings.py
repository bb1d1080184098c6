"""What a column's name says of its numbers."""

import re

_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|#")
_SYMBOL_OR_UNIT = re.compile(r"[^\W\d_]_?\d*|.*[(\[].+[)\]]", re.DOTALL)
# Whole numbers under a name that ends so are labels, whatever their values.
_LABELS = frozenset(
    """# no nr id idx rownames rowname row obs record entry case code key serial name label run expt
    experiment replicate rep batch lot block plot plate well group grp subject subj participant
    patient person animal rat mouse chick plant tree seed sample specimen site station""".split()
)
# And under a name that has one of these, they are quantities.
_QUANTITIES = frozenset(
    """time year month week day hour minute min second sec age step epoch iteration generation
    cycle period lag dose conc concentration count size length distance depth height load rank
    order degree temp temperature speed voltage current mass weight""".split()
)


def names_a_label(name: str) -> bool:
    """Returns whether whole numbers under this name would only say which row or group it is."""
    words = _words(name)
    words = words[:-1] if words[1:] and words[-1] in ("no", "nr", "num", "number") else words
    if not words or words[-1] not in _LABELS or "per" in words:
        return False
    return words[-1] == "id" or _QUANTITIES.isdisjoint(words)


def names_a_quantity(name: str) -> bool:
    """Returns whether numbers under this name measure something, even if they count 1, 2, 3."""
    words = {word.removesuffix("s") for word in _words(name)}
    return bool(_SYMBOL_OR_UNIT.fullmatch(name) or words & _QUANTITIES)


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name)]
