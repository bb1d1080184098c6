"""Which column is the target: a formula's left side names it, and error bars never are."""

import base64
import json

import httpx
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app
from permprune_files.binding import bind_columns
from permprune_files.formats import read_sheet
from permprune_files.models import ModelFile
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Conventions
from permprune_files.sources import FileError, Source

RNG = np.random.default_rng(0)
S, SIGMA = np.linspace(1, 9, 30), RNG.uniform(0.05, 1, 30)
RATE = 2 * S + SIGMA * RNG.normal(size=30)
PLAIN, WEIGHTED = (np.sum(w * S * RATE) / np.sum(w * S * S) for w in (1, SIGMA**-2))


def roles_of(header, *formulas, dialect="infix", cell="{}.5", **stated):
    names = header.split(",")
    rows = [",".join(cell.format(row * row + at) for at in range(len(names))) for row in range(5)]
    sheet = read_sheet(Source("t.csv", "\n".join([header, *rows]).encode()), Conventions())
    reading = {"dialect": dialect, **({"parameters": None} if dialect == "infix" else {})}
    return bind_columns(sheet, ModelFile(list(formulas)), reading, StatedRoles(**stated))[1]


def run(tmp_path, table, *arguments):
    """DATA stands for the table's file, and MODELS for one with a formula for `rate`."""
    paths = {"DATA": tmp_path / "d.csv", "MODELS": tmp_path / "m.txt"}
    pd.DataFrame(table).to_csv(paths["DATA"], index=False)
    paths["MODELS"].write_text("rate = 2 * x0 + 0 * x0\n")
    return CliRunner().invoke(app, [str(paths.get(each, each)) for each in arguments])


def slope_in(outcome):
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout)["results"][0]["parameters"][0]["value"]


@pytest.mark.parametrize(
    ("header", "formulas", "target"),
    [
        ("S,rate,T", ["rate = k * S"], "rate"),
        ("rate,T,S", ["rate ~ k * S", "k * S^2", "y = k"], "rate"),
        ("S,rate,T", ["rate <- k * S", "rate(S) := k", "rate[i] = k", "`rate` = k"], "rate"),
        ("S,Rate,T", ["rate = k * S"], "Rate"),
        ("S,rate (mM/s),T", ["rate = k * S"], "rate (mM/s)"),
        ("S,rate (mM/s),T", ["rate (mM/s) = k * S"], "rate (mM/s)"),
        ("P,log(P),T", ["log(P) ~ k / T"], "log(P)"),
        ("S,450,T", ["450 = k * S"], "450"),
        ("x,y,z", ["y = k * x"], "y"),
        ("S,T,rate", ["y = k * S", "f(S) = k", "g(S) = k"], "rate"),
        ("S,rate,sd", ["v = k * S"], "rate"),
        ("minutes,activity", ["N = k * x"], "activity"),
        ("V,v,T", ["v = k * V"], "v"),
        ("u,du/dt,w,dw/dt", ["(u)' = -2 u"], "du/dt"),
        ("u,w,change", ["du/dt = k u w"], "change"),
        ("u,u_next,w", ["u[k+1] = 3 u[k]"], "u_next"),
    ],
)
def test_the_left_side_names_the_target(header, formulas, target):
    assert roles_of(header, *formulas).target == target


@pytest.mark.parametrize(
    ("header", "formulas", "stated", "mention"),
    [
        ("S,rate,T", ["rate = k * S"], {"target": "T"}, "but --target is 'T'"),
        ("S,rate,T", ["rate = k * S", "T = k * S"], {}, "different targets"),
        ("u,du,w,dw", ["(u)' = w", "(w)' = u"], {"target": "du"}, "different targets"),
        ("S,rate,T", ["rate = k * rate"], {}, "also reads it"),
        ("S,rate,T", ["rate = k * S"], {"ignore": ["rate"]}, "another role"),
        ("S,rate,T", ["rat = k * S"], {}, "no column is called 'rat'"),
        ("t,u,w", ["(u)' = k * u"], {}, "no column is called"),
        ("S,P", ["logP = k * S"], {}, "no column is called 'logP'"),
        ("S,y", ["log(y) ~ k * S"], {}, "Solve it for the target"),
        ("S,y", ["log y = k * S"], {"target": "y"}, "Solve it for the target"),
        ("S,y", ["y² = k * S"], {}, "Solve it for the target"),
        ("t,x", ["a * x + b"], {"target": "x"}, "reads the target"),
    ],
)
def test_a_left_side_that_cannot_be_honoured_is_refused(header, formulas, stated, mention):
    with pytest.raises(FileError, match=mention):
        roles_of(header, *formulas, **stated)


def test_pysr_prints_y_for_any_target():
    assert roles_of("x,y,z", "y = x * y", dialect="pysr").target == "z"
    assert roles_of("x,w,z", "w = x * z", dialect="pysr").target == "w"


@pytest.mark.parametrize("name", ["rate", "log(S)"])
def test_fit_honours_the_left_side(tmp_path, name):
    table = {"S": S, name: RATE, "T": S**2}
    outcome = run(tmp_path, table, "fit", f"{name} ~ k * S", "DATA", "--json")
    assert slope_in(outcome) == pytest.approx(PLAIN)


@pytest.mark.parametrize("command", ["prune", "refine", "predict"])
def test_so_do_the_other_commands(tmp_path, command):
    table = {"rate": 2 * S, "S": S, "T": S**2}
    outcome = run(tmp_path, table, command, "MODELS", "DATA", "--dialect", "infix", "--json")
    [result] = json.loads(outcome.stdout)["results"]
    assert (
        result["predictions"] == pytest.approx(2 * S)
        if command == "predict"
        else not result["loss_after"]
    )


@pytest.mark.parametrize("route", ["fit", "prune", "refine"])
@pytest.mark.parametrize(
    ("trees", "mention"),
    [(["S = 2 * T"], "is an input"), (["(S)' = T", "dT/dt = S"], "different targets")],
)
def test_a_request_has_one_target_that_is_no_input(url, route, trees, mention):
    X, columns = np.column_stack([S, S**2]), ["S", "T"]
    with pytest.raises(permprune.RequestError, match=mention):
        getattr(permprune, route)(trees, X, RATE, columns=columns, dialect="infix")
    data = {"X": X.tolist(), "y": RATE.tolist(), "columns": columns}
    reply = httpx.post(f"{url}/{route}", json={"dialect": "infix", "trees": trees, "data": data})
    assert reply.status_code == 422 and mention in reply.text


def test_a_formula_must_be_solved_and_have_its_coefficients():
    formulas = ["v ~ 1 + x", "v = k * v + x", "v ~ k * (x > 0 & x < 99) * x"]
    linear_model, implicit, plain = permprune.fit(formulas, S, RATE)
    assert "adds no coefficients" in linear_model.error.message
    assert "both sides" in implicit.error.message
    assert plain.parameters[0].value == pytest.approx(PLAIN)


@pytest.mark.parametrize(
    "name",
    "H_err|e_H|Herr|errH|yerr|sigma_H|H.se|H std dev|sd(H)|h_error|H_unc (km/s)|H ±".split("|"),
)
def test_error_bars_that_name_the_target_are_used(name):
    roles = roles_of(f"z,H (km/s),{name}")
    assert (roles.target, roles.features, roles.stated.sigma) == ("H (km/s)", ["z"], name)
    assert any(f"Error bars: {name!r}" in note for note in roles.notes)


@pytest.mark.parametrize(
    "header",
    [
        *("z,y,sd", "z,y,SEM", "z,y,std err", "z,y,sigma", "z,y,dy", "z,z_err,y", "z,y,xerr"),
        *("z,y,y_err_lo,y_err_hi", "z,y,y_err (%)", "z,y,rel_err_y", "z,y,y_sd,y_se"),
    ],
)
def test_other_error_bars_are_left_out(header):
    roles = roles_of(header)
    assert (roles.target, roles.features, roles.stated.sigma) == ("y", ["z"], None)
    assert any("Left out, as error bars" in note for note in roles.notes)


@pytest.mark.parametrize(
    "header",
    [
        "sigma,theta,f",
        "x,sex,dose",
        "Ba,Se,base",
        "strain,sigma",
        "a,b,sigma_y",
        "radius error,r,y",
    ],
)
def test_quantities_are_not_taken_for_error_bars(header):
    roles = roles_of(header)
    assert [*roles.features, roles.target] == header.split(",")


@pytest.mark.parametrize("header", ["strain,T,sigma", "t,N,dN", "n,depth,test_error"])
def test_a_last_column_that_could_be_either_is_asked_about(header):
    first, second, last = header.split(",")
    with pytest.raises(FileError, match="may hold the error bars"):
        roles_of(header)
    assert roles_of(header, cell="-{}.5").target == last
    assert roles_of(header, f"k * {second}").target == last
    assert roles_of(header, target=last).features == [first, second]
    assert roles_of(header, target=second).features == [first]


def test_models_and_flags_may_still_use_error_bars():
    assert roles_of("z,H,H_err", "k * z * H_err").features == ["z", "H_err"]
    by_position = roles_of("a,a_err,b,y,y_err", "add(X0, X2)", dialect="gplearn")
    assert (by_position.features, by_position.stated.sigma) == (["a", "a_err", "b"], "y_err")
    assert roles_of("a,y,y_err", "X1", dialect="gplearn", target="y").features == ["a", "y_err"]
    with pytest.raises(FileError, match="is read by a model"):
        roles_of("a,b,b_err", "add(X0, X1)", dialect="gplearn")
    assert roles_of("z,H,H_err", target="H_err").features == ["z", "H"]
    assert roles_of("z,w,H,H_err", weight="w").stated.sigma is None
    assert roles_of("z,s,H,H_err", sigma="s").stated.sigma == "s"
    assert roles_of("z,mass_mean,mass_sd").stated.sigma == "mass_sd"


def test_fit_weighs_by_them_unless_told_not_to(tmp_path):
    table, command = {"S": S, "H": RATE, "H_err": SIGMA}, ("fit", "k * S", "DATA", "--json")
    assert slope_in(run(tmp_path, table, *command)) == pytest.approx(WEIGHTED)
    assert slope_in(run(tmp_path, table, *command, "--ignore", "H_err")) == pytest.approx(PLAIN)
    refused = run(tmp_path, table | {"H_err": 0 * S}, *command)
    assert refused.exit_code == 2 and "--ignore" in refused.stderr


@pytest.mark.parametrize("command", [("refine", "--effort=0.2"), ("gp", "--evaluations=300")])
def test_a_search_uses_them_too(tmp_path, command):
    outcome = run(tmp_path, {"S": S, "H": RATE, "e_H": SIGMA}, *command, "--data", "DATA", "--json")
    assert "Target: 'H'. Error bars: 'e_H'" in outcome.stderr and "e_H" not in outcome.stdout


def test_the_page_binds_columns_as_the_command_does(url):
    table = pd.DataFrame({"S": S, "log(S)": RATE, "yerr": SIGMA, "T": S**2}).to_csv(index=False)
    uploads = {
        field: {"name": field, "content": base64.b64encode(text.encode()).decode()}
        for field, text in (("data", table), ("models", "log(S) = k * S"))
    }
    answer = httpx.post(f"{url}/page/run", json={"action": "run", **uploads}, timeout=60).json()
    data = json.loads(answer["request"])["data"]
    assert data["y"] == pytest.approx(RATE) and data["sigma"] == pytest.approx(SIGMA)
    assert "Error bars: 'yerr'" in str(answer["notes"]) and "--" not in str(answer["notes"])


def test_weights_beside_error_bars_are_refused_and_not_dropped(tmp_path):
    table = {"S": S, "w": S, "s": SIGMA, "rate": RATE}
    outcome = run(tmp_path, table, "fit", "k * S", "DATA", "--weight=w", "--sigma=s")
    assert outcome.exit_code == 2 and "set the weights" in outcome.output
