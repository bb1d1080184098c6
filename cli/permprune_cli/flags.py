"""Makes a command of a function, with flags for the fields of pydantic models."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel

from permprune import PermpruneError, RequestError
from permprune._calls import BackendName
from permprune._errors import checked
from permprune_cli.display import say
from permprune_files.options import Option, options_of
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Conventions
from permprune_files.submission import READING
from permprune_jobs._inputs import Address

SOME_TREES_FAILED, NOTHING_DONE, INTERRUPTED = 1, 2, 130

_PANELS = (None, "Models", "Data", "Evolution", "Method", "Results")
_PANEL_OF = dict.fromkeys((*READING, "expected_tolerance"), "Models")
_PANEL_OF |= dict.fromkeys(("outputs", "digits", "explain"), "Results")


def in_panel(panel: str, text: str, *names: str, **settings: Any) -> Any:
    """Declares a flag that `--help` lists under a heading."""
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


@dataclass(frozen=True)
class Flags:
    """Marks a command's parameter as standing for a flag for each option of a model.

    A parameter that is a `dict` gets the flags' values, and any other gets the checked model.
    """

    model: type[BaseModel]
    panel: str | None = None  # by default, each goes where a request's option belongs
    only: Collection[str] | None = None
    without: Collection[str] = ()
    helps: Mapping[str, str] = field(default_factory=dict)  # in place of the descriptions
    # If a preset has the defaults, this words them. A flag that is not given is then `None`.
    preset_default: Callable[[str], str] | None = None

    @property
    def options(self) -> list[Option]:
        options = options_of(self.model, self.without)
        return [options[name] for name in self.only or options]

    def as_parameter(self, option: Option) -> Parameter:
        """Declares an option as Typer wants it."""
        name, kind = option.name, option.kind
        text = self.helps.get(name, option.description).replace("`", "")
        typed: Any = list[str] if kind in (list, dict) else kind
        if kind is list and option.choices:
            text += f" Any of {', '.join(option.choices)}."
        elif kind is dict:
            text += " May repeat."
        elif option.choices:
            typed = Literal[tuple(option.choices)]
        default = None if self.preset_default or kind is list else option.default
        flag = name.replace("_", "-")
        flags = f"--{flag}/--no-{flag}" if kind is bool and default is not False else f"--{flag}"
        shown: bool | str = kind is not bool
        if self.preset_default and option.default is not None:
            shown = self.preset_default(name)
        panel = self.panel or _PANEL_OF.get(name, "Method")
        annotation = Annotated[typed | None, in_panel(panel, text, flags, show_default=shown)]
        default = Parameter.empty if option.is_required else default
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    def gather(self, given: dict[str, Any], as_dict: bool) -> Any:
        """Picks these flags' values from all that were given, and parses or checks them."""
        try:
            if as_dict:
                return {each.name: each.parse(given[each.name]) for each in self.options}
            names = (each.name for each in self.options if given[each.name] is not None)
            return checked(self.model, {name: given[name] for name in names})
        except RequestError as error:  # it begins with the option's name
            raise RequestError(f"--{error}") from None


def add_command(app: typer.Typer, function: Callable[..., None], if_interrupted: str = "") -> None:
    """Registers a command, whose failures end in a message and an exit status.

    Each parameter is one of Typer's, or is marked with `Flags`, or is a dataclass of such.
    """

    def run(**given: Any) -> None:
        try:
            _call_with_flags(function, given)
        except (PermpruneError, OSError) as error:
            say(f"Error: {error}", "red")
            raise typer.Exit(NOTHING_DONE) from None
        except KeyboardInterrupt:
            say(f"Interrupted. {if_interrupted}".strip())
            raise typer.Exit(INTERRUPTED) from None

    vars(run)["__signature__"] = Signature(sorted(_flat_parameters(function), key=_panel_number))
    app.command(function.__name__, help=function.__doc__)(run)


def _flat_parameters(function: Callable[..., Any]) -> Iterator[Parameter]:
    for parameter in signature(function).parameters.values():
        match get_args(parameter.annotation):
            case _, Flags() as flags:
                yield from map(flags.as_parameter, flags.options)
            case ():  # a dataclass
                yield from _flat_parameters(parameter.annotation)
            case _:
                yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _panel_number(parameter: Parameter) -> int:
    return _PANELS.index(get_args(parameter.annotation)[1].rich_help_panel)


def _call_with_flags(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    """Gathers the values of the flat parameters into the function's own, and calls it."""
    arguments = {}
    for name, parameter in signature(function).parameters.items():
        match get_args(parameter.annotation):
            case wanted, Flags() as flags:
                arguments[name] = flags.gather(given, as_dict=get_origin(wanted) is dict)
            case ():  # a dataclass
                arguments[name] = _call_with_flags(parameter.annotation, given)
            case _:
                arguments[name] = given[name]
    return function(**arguments)


RoleFlags = Annotated[StatedRoles, Flags(StatedRoles, "Data", without=["categorical"])]
ConventionFlags = Annotated[Conventions, Flags(Conventions, "Data")]
Report = Annotated[Path | None, in_panel("Results", "Save an HTML report.")]
Json = Annotated[bool, in_panel("Results", "Print only JSON.", "--json")]
Url = Annotated[str | None, typer.Option(envvar="PERMPRUNE_URL", help="Call this service.")]
Backend = Annotated[
    BackendName,
    typer.Option(
        envvar="PERMPRUNE_BACKEND",
        help="auto takes CUDA for a large job, if a device is usable. cpu is the compiled kernels, "
        "and numpy the plain, slower path.",
    ),
]


@dataclass(frozen=True)
class AddressFlags(Address):
    url: Url = None
    backend: Backend = "auto"
