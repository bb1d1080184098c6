"""The default rule's cut and harm on the corpus must not slip."""

import pytest

from benchmarks import quality
from permprune_core.trees.options import Options
from permprune_native import native_backend
from tests.engine.emulator.build import host_libraries


@pytest.fixture(scope="module")
def cpu():
    return native_backend(folder=host_libraries())


@pytest.fixture(scope="module")
def groups(cpu):
    return {name: (models, loss) for name, models, loss in quality.groups(cpu)}


@pytest.mark.parametrize(
    ("name", "least_cut", "most_harm"),
    [
        ("Rockett-style, 20 rows", 0.32, 0.05),
        ("gplearn, useful", 0.75, 0.03),
        ("deap, useful", 0.55, 0.03),
        ("operon, useful", 0.22, 0.04),
        ("gplearn classifiers, log loss", 0.60, 0.06),
        ("gplearn classifiers, zero-one", 0.60, 0.06),
    ],
)
def test_default_rule(cpu, groups, name, least_cut, most_harm):
    models, loss = groups[name]
    score = quality.score(cpu, models, Options(), loss)
    assert score.harm <= most_harm
    # Terms on a column that never varies are kept on purpose, so they count towards no cut.
    if len(judged := [m for m in models if not m.validation.is_constant.any()]) < len(models):
        score = quality.score(cpu, judged, Options(), loss)
    assert score.cut >= least_cut


def test_rocketts_rule_gives_about_the_reported_cut(cpu, groups):
    models, _ = groups["Rockett-style, 20 rows"]
    assert 0.15 <= quality.score(cpu, models, Options(rule="rockett")).cut <= 0.25
