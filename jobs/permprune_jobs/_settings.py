"""What the jobs' settings share."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from permprune import RequestError
from permprune._internal import Strict, checked

Seed = Annotated[int, Field(ge=0, lt=2**64, description="The same seed gives the same result.")]


class JobSettings(Strict):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]

    @classmethod
    def from_preset(cls, preset: str, **settings: Any) -> Self:
        """Returns a preset's settings, with those that are given and not None in their place."""
        if preset not in cls.presets:
            raise RequestError(f"preset: expected one of {', '.join(cls.presets)}")
        given = {name: value for name, value in settings.items() if value is not None}
        return checked(cls, {**cls.presets[preset], **given})
