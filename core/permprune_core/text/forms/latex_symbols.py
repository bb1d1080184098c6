"""Names and numbers as a paper would set them."""

import math
import re
import unicodedata

from permprune_core.trees.fractions import Fraction, fractions_near

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
).split()
_LETTERS = {name: f"\\{name}" for name in (*_GREEK, "hbar", "ell", "varepsilon", "varphi")}
for _name in _GREEK:
    _case, _spelt = "CAPITAL" if _name[0].isupper() else "SMALL", _name.upper().replace("MB", "M")
    _LETTERS[unicodedata.lookup(f"GREEK {_case} LETTER {_spelt}")] = f"\\{_name}"
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"\n": " ", "\r": " "},
}
_SUBSCRIPTED = re.compile(r"([^\W\d_]+)(?:_([^\W_]+)|([0-9]+))?")
_PLAIN_EXPONENTS = range(-4, 5)
_MOST_SPECIAL = 6  # numerators and denominators of the fractions that are looked for


def text(name: str) -> str:
    return rf"\text{{{name.translate(str.maketrans(_ESCAPES))}}}"


def _letter(name: str) -> str | None:
    return name if len(name) == 1 and name.isascii() else _LETTERS.get(name)


def symbol(name: str) -> str:
    """`omega_0`, `k_B` and `q1` become letters with subscripts. Any other name is set as text."""
    match = _SUBSCRIPTED.fullmatch(unicodedata.normalize("NFKC", name))
    if not match or not (letter := _letter(match[1])):
        return text(name)
    if not (index := match[2] or match[3]):
        return letter
    return f"{letter}_{{{index if index.isdecimal() else _letter(index) or text(index)}}}"


def decimal(value: float) -> tuple[str, bool]:
    """Of a number that is not negative, with whether it is set as a product."""
    if not math.isfinite(value):
        return r"\infty" if value > 0 else text("undefined"), False
    digits = repr(value).partition("e")[0].replace(".", "").strip("0")
    mantissa, _, exponent = f"{value:.{max(len(digits) - 1, 0)}e}".partition("e")
    if int(exponent) in _PLAIN_EXPONENTS:
        return repr(value).removesuffix(".0"), False
    power = f"10^{{{int(exponent)}}}"
    return power if mantissa == "1" else rf"{mantissa} \times {power}", True


def as_fraction(value: float) -> Fraction | None:
    """For an endless decimal."""
    if not 0.01 < value < 50 or len(repr(value)) < 15:
        return None
    for fraction in fractions_near(value, 1e-14):
        return fraction
    for power, unit in enumerate((1.0, math.pi) if 0.1 < value < 20 else ()):
        for denominator in range(1, _MOST_SPECIAL + 1):
            numerator = round(value * denominator / unit)
            if numerator <= _MOST_SPECIAL and math.isclose(
                numerator * unit / denominator, value, rel_tol=1e-14
            ):
                return Fraction(value, numerator, denominator, power)
    return None
