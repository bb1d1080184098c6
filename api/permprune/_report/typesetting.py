"""Turns LaTeX into MathML whose lines can break."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element
from markupsafe import Markup

_TEXT = re.compile(r"\\text\{((?:\\text\w+\{\}|\\.|[^\\}])*)\}")
_ESCAPE = re.compile(r"\\text\w+\{\}|\\.")
_SPELT_OUT = {r"\textbackslash{}": "\\", r"\textasciicircum{}": "^", r"\textasciitilde{}": "~"}
_TALL = ("mfrac", "mtable")
_BREAKS_BEFORE = ("+", "\N{MINUS SIGN}", "=", "\N{MIDDLE DOT}")
_CHARACTER, _OPERATOR = 0.65, 1.1  # in ems, at most


class Typeset(NamedTuple):
    """A formula and its definitions, each in pieces between which a line may break."""

    lines: list[list[Markup]]
    width: int  # of the widest piece, in ems


def typeset(latex: str) -> Typeset:
    texts: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        texts.append(_ESCAPE.sub(lambda escape: _SPELT_OUT.get(escape[0], escape[0][1]), match[1]))
        return rf"\text{{{len(texts) - 1}}}"

    # The converter does not escape text, so it never sees the user's.
    lines = _TEXT.sub(set_aside, latex).split(r",\quad ")
    pieces = [_pieces(_converted(line, texts)) for line in lines]
    markup = [
        [Markup(tostring(e, encoding="unicode", method="html")) for e in own] for own in pieces
    ]
    return Typeset(markup, round(max(_width(each) for own in pieces for each in own)) + 1)


def _width(element: Element) -> float:
    if not len(element):
        return len(element.text or "") * (_OPERATOR if element.tag == "mo" else _CHARACTER)
    return (max if element.tag in _TALL else sum)(map(_width, element))


def _converted(latex: str, texts: list[str]) -> Element:
    [row] = convert_to_element(latex)
    for element in row.iter():
        if element.tag == "mtext" and element.text:
            element.text = re.sub(" $", "\N{NO-BREAK SPACE}", texts[int(element.text)])
        elif element.text:
            element.text = html.unescape(element.text)  # it writes its symbols as entities
    return row


def _pieces(row: Element) -> list[Element]:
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
    return pieces


def _opened(row: Element) -> Iterator[Element]:
    """Yields a row's parts, and those within any brackets that need not stretch."""
    for child in row:
        if child.tag == "mrow" and not any(each.tag in _TALL for each in child.iter()):
            yield from _opened(child)
        else:
            if child.tag == "mo":
                child.set("stretchy", "false")
            yield child
