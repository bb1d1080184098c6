"""What the front page posts, and the reading of its files and options, as the command does it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import Base64Bytes, Field, create_model

from permprune import PermpruneError
from permprune._data import Strict
from permprune._requests import EvaluateRequest
from permprune_core.trees.errors import quoted
from permprune_files.binding import OF_FITTING, call_for
from permprune_files.formats import read_sheet, worksheets_of
from permprune_files.models import ModelFile, read_models
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import Source, unpacked
from permprune_files.submission import READING
from permprune_service.admission import validate
from permprune_service.page import OPTIONS
from permprune_service.refusals import check_limit, refused
from permprune_service.settings import Limits
from permprune_service.sizes import count_nodes

Role = Literal["target", "input", "category", "group", "sigma", "weight", "unused"]
_MOST_MODELS = 1000  # in one report
_WHICH_TOOL = "Pick the tool that wrote the models. The same name means different things in each."


class Upload(Strict):
    name: str = Field(max_length=255)
    content: Base64Bytes
    is_typed: bool = False  # and so is UTF-8, whatever the files' encoding
    sheet: str | None = None


class Tables(Conventions, frozen=True):
    """A form that has a table, and says how its files are laid out."""

    data: Upload

    def source(self, field: str, limits: Limits) -> Source:
        upload: Upload = getattr(self, field)
        check_limit(limits, "file_bytes", len(upload.content), field)
        with faults_of(field):
            return unpacked(Source(upload.name, upload.content), limits["file_bytes"])

    def sheets(self, field: str, limits: Limits) -> list[str]:
        source = self.source(field, limits)
        with faults_of(field):
            return worksheets_of(source) if source.is_workbook else []

    def table(self, field: str, limits: Limits) -> Sheet:
        """Reads a table. The sheet that was picked for an earlier file holds if this one has it."""
        upload: Upload = getattr(self, field)
        title = (
            upload.sheet if upload.sheet and upload.sheet in self.sheets(field, limits) else None
        )
        own = {"sheet": title, "encoding": "utf-8" if upload.is_typed else self.encoding}
        with faults_of(field):
            conventions = self.model_copy(update=own)
            sheet = read_sheet(self.source(field, limits), conventions, limits["file_bytes"])
        if title:  # blocks of rows are named for their source
            sheet.source = f"{sheet.source}, sheet {quoted(title)}"
        check_limit(limits, "rows", len(sheet.lines), field)
        check_limit(limits, "columns", len(sheet.names), field)
        return sheet


class Form(Tables, frozen=True):
    """The page's fields. `FORM` adds one of text for each option of a request."""

    action: Literal["run", "columns"]
    call: Literal["prune", "refine", "fit"] | None = None  # by default, as the models call for
    roles: dict[str, Role] = Field({})  # those that the user picked, by column
    blocks: int | None = Field(None, ge=1)
    models: Upload | None = None
    training: Upload | None = None
    holdout: Upload | None = None
    is_trained_on: bool = False  # whether the models were trained on `data`

    def task(self, sheet: Sheet, limits: Limits) -> tuple[str, ModelFile]:
        """Returns the name of the call that is wanted, and its models."""
        if not self.models:
            return "refine", ModelFile([])
        reading = {n: own for n, own in self.options("fit").items() if n in READING}
        encoding = "utf-8" if self.models.is_typed else self.encoding
        with faults_of("models"):
            models = read_models(self.source("models", limits), reading["dialect"], encoding)
            if len(models.trees) > _MOST_MODELS:
                most = f"This page takes {_MOST_MODELS:,} models at most."
                raise PermpruneError(f"{most} For more, use the command line.")
            count_nodes(reading | {"trees": models.trees}, 0, limits)  # before any is parsed
            call = self.call or call_for(sheet, models, reading)
        if not self.has_dialect and call not in ("fit", None):
            raise refused(422, "missing", _WHICH_TOOL, "body", "dialect")
        return call or ("refine" if self.has_dialect else "fit"), models

    @property
    def has_dialect(self) -> bool:
        return bool(vars(self)["dialect"])

    def options(self, call: str) -> dict[str, Any]:
        """Parses the options that were filled in, of those that the call has."""
        options: dict[str, Any] = {"parameters": None} if call == "fit" else {}
        for name, option in OPTIONS[call].items():
            if text := getattr(self, name).strip():
                lines = (
                    [text] if text.startswith("{") else list(filter(str.strip, text.splitlines()))
                )
                with faults_of(name):
                    options[name] = option.parse(lines if option.kind in (list, dict) else text)
        if not (self.models and self.has_dialect):
            options["dialect"] = "infix"
        # Binding the columns would find these faults too, but would lay them on the table.
        reading = {n: options[n] for n in READING if n in options and n not in OF_FITTING}
        validate(EvaluateRequest, {**reading, "trees": [], "data": {"X": [[0]]}})
        return options


_AS_TYPED: dict[str, Any] = {name: (str, "") for options in OPTIONS.values() for name in options}
FORM = create_model("FormWithOptions", __base__=Form, **_AS_TYPED)


@contextmanager
def faults_of(field: str) -> Iterator[None]:
    """Lays any fault within the block on one of the form's fields."""
    try:
        yield
    except PermpruneError as error:
        message = str(error).removeprefix(f"{field}: ")
        raise refused(422, "unreadable", message, "body", field) from None
