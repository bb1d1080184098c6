"""The binary form of an array of numbers, which is shorter than JSON's and far quicker to read."""

import base64
import math
from typing import Any

import numpy as np

from permprune_core.trees.arrays import Floats

_TYPES = {"float64": "<f8", "float32": "<f4"}


def schema(dimensions: int) -> dict[str, Any]:
    lengths = {"type": "integer", "minimum": 1}
    return {
        "type": "object",
        "description": "Little-endian numbers, row after row. NaN is a missing value.",
        "properties": {
            "dtype": {"type": "string", "enum": list(_TYPES)},
            "shape": {
                "type": "array",
                "items": lengths,
                "minItems": dimensions,
                "maxItems": dimensions,
            },
            "base64": {"type": "string", "contentEncoding": "base64"},
        },
        "required": ["dtype", "shape", "base64"],
        "additionalProperties": False,
    }


def encode(array: Floats) -> dict[str, Any]:
    text = base64.b64encode(array.astype("<f8", copy=False).tobytes()).decode()
    return {"dtype": "float64", "shape": array.shape, "base64": text}


def decode(form: dict[str, Any], dimensions: int) -> Floats:
    if form.keys() != {"dtype", "shape", "base64"}:
        raise ValueError("expected a list, or an object with `dtype`, `shape` and `base64`")
    name, shape = form["dtype"], form["shape"]
    if not isinstance(name, str) or name not in _TYPES:
        raise ValueError(f"`dtype` is {' or '.join(_TYPES)}")
    if not (
        isinstance(shape, list)
        and len(shape) == dimensions
        and all(type(length) is int and 0 < length < 2**63 for length in shape)
    ):
        raise ValueError(f"`shape` is a list of {dimensions} positive whole numbers")
    try:
        content = base64.b64decode(form["base64"], validate=True)
    except (TypeError, ValueError):
        raise ValueError("`base64` is not base64 text") from None
    if len(content) != (needed := math.prod(shape) * np.dtype(_TYPES[name]).itemsize):
        raise ValueError(f"`base64` holds {len(content)} bytes, but `shape` needs {needed}")
    with np.errstate(invalid="ignore"):  # any bits may come, a signalling NaN among them
        return np.frombuffer(content, _TYPES[name]).astype(np.float64).reshape(shape)
