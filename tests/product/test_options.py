"""Options are declared once: the flags and the front page's controls follow from the models."""

import base64
import json
import re
from typing import Annotated, Any, Literal

import httpx
import numpy as np
import pytest
import typer
from pydantic import BaseModel, Field
from typer.testing import CliRunner

from permprune._requests import FitRequest, PruneRequest, RefineRequest
from permprune_cli.flags import Flags, add_command
from permprune_cli.main import app
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Conventions
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gpdt.settings import GPDTSettings
from tests.jobs.conftest import command  # noqa: F401
from tests.product.test_tables import put

FROM_ARGUMENTS, ONLY_PACKED = {"trees", "data"}, {"symbols", "classes"}
X = np.linspace(0.1, 4, 30)
WAVE = "x,y\n" + "".join(f"{x!r},{3 * float(np.sin(x))!r}\n" for x in X.tolist())


@pytest.mark.parametrize(
    ("name", "model", "without"),
    [
        ("prune", PruneRequest, FROM_ARGUMENTS | ONLY_PACKED),
        ("refine", RefineRequest, {"trees"} | ONLY_PACKED),
        # A formula that is yet to be fitted has no predictions to check.
        ("fit", FitRequest, FROM_ARGUMENTS | ONLY_PACKED | {"expected", "expected_tolerance"}),
        ("gp", GPSettings, set()),
        ("gpdt", GPDTSettings, set()),
        ("refine", StatedRoles, set()),
        ("predict", Conventions, set()),
    ],
)
def test_every_option_has_a_flag_with_some_help(name, model, without):
    parameters = typer.main.get_command(app).commands[name].params
    helps = {flag: parameter.help for parameter in parameters for flag in parameter.opts}
    lacking = {each for each in model.model_fields if not helps.get(f"--{each.replace('_', '-')}")}
    assert lacking == without


def test_a_new_field_is_a_flag_of_its_kind():
    class Novel(BaseModel):
        side: Literal[-1, 1] | None = None
        depth: Annotated[int, Field(ge=1)] | None = Field(3, description="How deep.")
        moves: list[str] | None = None
        prices: dict[str, float] | None = None
        eager: bool = False
        tidy: bool = True

    def try_out(options: Annotated[dict[str, Any], Flags(Novel)]):
        typer.echo(json.dumps(options))

    add_command(novel := typer.Typer(), try_out)
    flags = "--side -1 --moves a,b --moves c --prices a=2 --eager --no-tidy"
    assert json.loads(CliRunner().invoke(novel, flags.split()).stdout) == {
        "side": -1,
        "depth": 3,
        "moves": ["a", "b", "c"],
        "prices": {"a": "2"},
        "eager": True,
        "tidy": False,
    }
    assert "How deep." in CliRunner().invoke(novel, ["--help"]).stdout


def test_the_flag_vocabulary_says_what_a_formula_may_gain(command):  # noqa: F811
    def found(*flags):
        return command("refine", "--data", put(WAVE), "--json", *flags)["results"][0]["tree"]

    assert "sin" in found("--vocabulary", "add,mul,sin")
    assert "sin" not in found("--vocabulary", "add", "--vocabulary", "mul")
    assert (
        "vocabulary" in command("refine", "--data", put(WAVE), "--vocabulary=no", status=2).stderr
    )


def test_the_flag_precision_keeps_a_formula_within_float32(command):  # noqa: F811
    rows = put("x,y\n" + "".join(f"{x * 1e25!r},{x * x!r}\n" for x in X.tolist()))
    flags = put("(x * 1e-25) * (x * 1e-25)", "m"), rows, "--dialect=operon", "--json"
    narrow, wide = (
        command("refine", *flags, "--precision", precision)["results"][0]["nodes_after"]
        for precision in ("float32", "float64")
    )
    assert wide < narrow


def test_every_option_has_one_control_on_the_front_page(url):
    controls = re.findall(r'<(?:select|input|textarea) [^>]*name="(\w+)"', httpx.get(url).text)
    models = PruneRequest, RefineRequest, FitRequest, Conventions
    fields = {name for model in models for name in model.model_fields}
    from_files = FROM_ARGUMENTS | ONLY_PACKED | {"training", "holdout", "sheet"}
    of_no_use = {"expected", "expected_tolerance", "outputs", "explain"}
    expected = {"call", "is_trained_on", "blocks", *fields} - from_files - of_no_use
    expected -= {"inputs", "categorical"}  # those are roles, above the columns
    assert sorted(controls) == sorted(expected)


@pytest.mark.parametrize("name", ["loss", "dialect", "precision"])
def test_a_control_offers_the_choices_of_its_field(url, name):
    [control] = re.findall(rf'(?s)name="{name}">(.*?)</select>', httpx.get(url).text)
    schema = RefineRequest.model_json_schema()["properties"][name]
    assert set(re.findall('value="([^"]+)"', control)) == set(
        schema.get("anyOf", [schema])[0]["enum"]
    )


def test_the_front_page_passes_each_call_its_own_options(url):
    def post(call, **options):
        files = {"data": WAVE, "models": "3 * sin(x1) + 0"}
        form = {"action": "run", "call": call, "dialect": "infix", "first_index": "1", **options}
        for name, text in files.items():
            form[name] = {"name": name, "content": base64.b64encode(text.encode()).decode()}
        return httpx.post(f"{url}/page/run", json=form, timeout=60).json()

    options = {"rule": "identical", "vocabulary": "add, mul", "precision": "float32", "seed": "7"}
    pruned, refined = (json.loads(post(each, **options)["request"]) for each in ("prune", "refine"))
    assert [pruned.get(name) for name in options] == ["identical", None, None, 7]
    assert [refined.get(name) for name in options] == [None, ["add", "mul"], "float32", 7]
    assert post("prune", alpha="2")["detail"][0]["loc"] == ["body", "alpha"]
    assert post("prune", colour="red")["detail"][0]["loc"] == ["body", "colour"]
