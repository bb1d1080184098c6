"""Recognises the row that instruments write under the names, with each column's unit or type."""

import re
import unicodedata

from permprune_files.rows import filled

_PREFIXED = (
    "[fpnuμmcdhkMGT]?(?:m|s|g|A|K|mol|Hz|N|Pa|J|W|C|V|F|Ω|[Oo]hms?|S|Wb|T|H|lm|lx|Bq|Gy|Sv|L|l|M"
    "|eV|bar|rad|Da|Wh|Ah|cal|AU|Torr|Oe|VA|Sa|B|P|sec)|[mk]U|h|d|G"
)
_SPELT = (
    "(?:nano|micro|milli|centi|kilo|mega)?(?:second|sec|minute|min|hour|hr|day|week|month|year|yr"
    "|met(?:er|re)|micron|gram|lit(?:er|re)|volt|amp|ampere|watt|ohm|newton|pascal|joule|hertz"
    "|kelvin|celsius|fahrenheit|tesla|gauss|mole|bar|degree|deg ?[cfk]?|radian|percent|pct"
    "|inch(?:es)?|in|ft|feet|mile|mi|lbf?|pound|tonne|knot|kt|count|ct|cell|pixel|px|bit|byte|rev"
    "|unit|arb|rel|angstrom|å|psi|ksi|kgf|atm|mmhg|inhg|rpm|mph|kph|pp[mbt]|db[amv]?|cp[sm]|lux|mag|jy"
    "|[kmg]?pc|au|a\\.u|abs|od|r[fl]u|adu|ntu|psu|ph|rh|cfu|iu|emu|sccm|wt|vol|usd|eur|mo|dy|mn|utc"
    "|v[ad]c|vrms|vpp|vs|ref|per|north|east|sequence|ts|rn|none|avg|smp|float|double|int|string|text)s?"
)
_UNIT = re.compile(rf"{_PREFIXED}|(?i:{_SPELT})|°[CFK]?|%T?")
_WORD = re.compile(r"(?i:a\.u)|[°%]?[^\W\d_]+|[°%]")
_BRACKETED = re.compile(r"\((?![\d.,]{2,}\)).*\)|\[.*\]")
_NO_UNIT = ("-", "--", "1", "#")
_CLOCK = re.compile(r"(?i)([ymdhs]{1,4}[-/.: ])+[ymdhs]{1,4}")


def is_unit(cell: str) -> bool:
    """Tells whether a cell is in brackets, or is made of units, as `mg/L` and `m s-1` are."""
    text = unicodedata.normalize("NFKC", cell.replace("º", "°"))
    if text in _NO_UNIT or _BRACKETED.fullmatch(text) or _CLOCK.fullmatch(text):
        return True
    if re.match(r"[-+.]?\d(?!/|0\^)|[A-Z]\d+$", text):  # a quantity, or a well such as A1
        return False
    words = _WORD.findall(text)
    return bool(words) and all(map(_UNIT.fullmatch, words))


def are_units(cells: list[str]) -> bool:
    """Tells whether most cells are units. At half, the first decides, as `t, V` are names."""
    own = filled(cells)
    if own == cells[:1] and own[0].startswith("["):  # a section's title
        return False
    known = [is_unit(cell) for cell in own]
    return 2 * sum(known) + known[0] > len(own)
