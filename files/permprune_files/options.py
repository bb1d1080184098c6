"""A model's fields as options that people type, for the command's flags and the page's controls."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from permprune import RequestError
from permprune_core.trees.losses import LOSSES

# The fields of a request that come from files, and those of packed trees, which no file holds.
_NOT_TYPED = ("trees", "data", "training", "holdout", "expected", "symbols", "classes")
LOSS_TITLES = {name: loss.title.capitalize() for name, loss in LOSSES.items()}

# For the fields whose own description is missing, or is written for JSON.
_DESCRIPTIONS = {
    "dialect": "The tool that printed the models.",
    "operators": "NAME=OPERATOR, 'f(x)=FORMULA', or JSON.",
    "constants": "NAME=VALUE, or JSON.",
    "parameters": "k, k=0.3 to start it, k=0..1 to bound it, or 'k=0.3 in 0..1'.",
    "laws": "NAME=FORMULA for a law of your own, with x, t or z for its inputs.",
    "rule": "When an edit is accepted.",
    "permutations": "Sign flips per test.",
    "seed": "The same seed gives the same result.",
}


@dataclass(frozen=True)
class Option:
    name: str
    description: str
    default: Any
    is_required: bool
    kind: type  # bool, int, float, list, dict, or str for any other
    choices: dict[str, Any]  # the values that it or its items may have, by their spelling

    def parse(self, typed: Any) -> Any:
        """Turns what was typed into the field's value. A list or a dict comes as several texts."""
        if self.kind is list:
            return typed and [name for item in typed for name in item.replace(",", " ").split()]
        if self.kind is not dict:
            return self.choices.get(typed, typed)
        try:
            parse_items = _parse_parameters if self.name == "parameters" else _parse_mapping
            return parse_items(typed or []) or None
        except (ValueError, RecursionError) as error:
            raise RequestError(f"{self.name}: {error}") from None


def options_of(model: type[BaseModel], without: Collection[str] = ()) -> dict[str, Option]:
    """Returns an option for each field of a model that can be typed."""
    fields, left_out = model.model_fields.items(), {*_NOT_TYPED, *without}
    return {name: _as_option(name, field) for name, field in fields if name not in left_out}


def _as_option(name: str, field: FieldInfo) -> Option:
    first, *others = _alternatives(field.annotation)
    kind = get_origin(first) or first
    if kind in (list, tuple):
        kind, first = list, get_args(first)[0]
    elif others or kind not in (bool, int, float, dict):
        kind = str
    values = get_args(first) if get_origin(first) is Literal and not others else ()
    description = field.description or ""
    if not description or kind is dict or name == "dialect":
        description = _DESCRIPTIONS.get(name, description)
    choices = {str(value): value for value in values}
    return Option(name, description, field.default, field.is_required(), kind, choices)


def _alternatives(annotation: Any) -> Iterator[Any]:
    """Yields the types of a union but `None`, without their constraints."""
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    elif annotation is not NoneType:
        yield annotation


def _parse_mapping(items: list[str]) -> dict[str, Any]:
    """Parses items that are a JSON object, or NAME=VALUE, where the value may be a JSON object."""
    mapping: dict[str, Any] = {}
    for item in map(str.strip, items):
        name, equals, value = item.partition("=")
        if item.startswith("{"):
            mapping |= json.loads(item)
        elif equals:
            mapping[name.strip()] = json.loads(value) if "{" in value else value.strip()
        else:
            raise ValueError("expected NAME=VALUE or a JSON object")
    return mapping


def _parse_parameters(items: list[str]) -> dict[str, Any]:
    """Parses a mapping in which a value may also be `MIN..MAX`, `START in MIN..MAX` or absent."""
    mapping = _parse_mapping([f"{it}={{}}" if it.strip().isidentifier() else it for it in items])
    for name, value in mapping.items():
        if isinstance(value, str) and ".." in value:
            start, _, bounds = value.rpartition(" in ")
            parts = zip(("start", "min", "max"), (start, *bounds.split("..", 1)), strict=False)
            mapping[name] = {key: text.strip() for key, text in parts if text.strip()}
    return mapping
