"""Our LaTeX as MathML, which browsers set by themselves."""

import html
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element
from markupsafe import Markup

_TEXT = re.compile(r"\\text\{((?:\\text\w+\{\}|\\.|[^\\}])*)\}")
_ESCAPE = re.compile(r"\\text\w+\{\}|\\.")
_SPELT_OUT = {r"\textbackslash{}": "\\", r"\textasciicircum{}": "^", r"\textasciitilde{}": "~"}
_TALL = ("mfrac", "mtable")
_BREAKS_BEFORE = ("+", "\N{MINUS SIGN}", "=", "\N{MIDDLE DOT}")


def typeset(latex: str) -> list[list[Markup]]:
    """The formula and then each definition, in pieces between which a line may break."""
    texts: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        texts.append(_ESCAPE.sub(lambda escape: _SPELT_OUT.get(escape[0], escape[0][1]), match[1]))
        return rf"\text{{{len(texts) - 1}}}"

    # The converter does not escape text, so it never sees the user's.
    lines = _TEXT.sub(set_aside, latex).split(r",\quad ")
    return [_pieces(_converted(line, texts)) for line in lines]


def _converted(latex: str, texts: list[str]) -> Element:
    [row] = convert_to_element(latex)
    for element in row.iter():
        if element.tag == "mtext" and element.text:
            element.text = re.sub(" $", "\N{NO-BREAK SPACE}", texts[int(element.text)])
        elif element.text:
            element.text = html.unescape(element.text)  # it writes its symbols as entities
    return row


def _pieces(row: Element) -> list[Markup]:
    pieces: list[Element] = []
    follows_an_operand = False
    for child in _opened(row):
        sign = child.text if child.tag == "mo" else None
        if sign in _BREAKS_BEFORE:
            child.set("form", "infix" if follows_an_operand else "prefix")
        if not pieces or (sign in _BREAKS_BEFORE and follows_an_operand):
            pieces.append(Element("math", displaystyle="true"))
        pieces[-1].append(child)
        follows_an_operand = sign not in ("(", ",", *_BREAKS_BEFORE)
    return [Markup(tostring(piece, encoding="unicode", method="html")) for piece in pieces]


def _opened(row: Element) -> Iterator[Element]:
    """Brackets that need not stretch need not hold their contents together either."""
    for child in row:
        if child.tag == "mrow" and not any(each.tag in _TALL for each in child.iter()):
            yield from _opened(child)
        else:
            if child.tag == "mo":
                child.set("stretchy", "false")
            yield child
