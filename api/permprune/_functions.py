"""The calls that work in this process."""

from typing import Any, Unpack

from permprune._answers import (
    answer_compare,
    answer_evaluate,
    answer_fit,
    answer_prune,
    answer_refine,
    answered,
)
from permprune._backends import BackendName, choose_backend
from permprune._fit_results import FitResult
from permprune._requests import (
    CompareOptions,
    EvaluateOptions,
    FitOptions,
    PruneOptions,
    RefineOptions,
    Trees,
    compare_request,
    evaluate_request,
    fit_request,
    prune_request,
    refine_request,
)
from permprune._results import CompareResult, EvaluateResult, PruneResult, RefineResult


def prune(
    trees: Trees,
    X: Any,
    y: Any,
    *,
    dialect: str,
    backend: BackendName = "auto",
    **options: Unpack[PruneOptions],
) -> list[PruneResult]:
    """Prune each tree on the validation rows `X` and `y`, and give one result per tree.

    Options, with their defaults:

    - `columns=None`: names for the columns of a plain array.
    - `rule="noninferior"`, or `"identical"`, `"rockett"`, `"rockett-literal"`.
    - `loss="squared"` (`"zero-one"` for a tree with classes), or `"absolute"`, `"log"`,
      `"relative"`.
    - `margin=0.05`, `alpha=0.05`, `permutations=10000`, `correction="bh"`, `seed=0`.
    - `holdout=None`: a pair `(X, y)` on which the final tree gets one unbiased test.
    - `groups=None`: a label for each row. Rows that share one are not taken for independent.
    - `sigma=None`: each target's standard error, which sets the weights and gives `chi_squared`.
    - `training=None`, or `"same"` if the trees were trained on these very rows.
    - `linear_scaling=False`: judges each formula as `offset + factor * tree`, as a scale-free
      fitness does. `tree` stays unscaled, and `scaling` has the two numbers.
    - `sample_weight=None`, `operators=None`, `constants=None`, `explain=False`.
    - `expected=None`: each tree's own library's predictions, to check ours against.
    - `outputs=None`: any of `"infix"`, `"latex"`, `"sympy"`, `"excel"`, `"rules"`, `"json"`,
      and the code forms `"python"` and `"c"`.
    - `digits=None`: rounds the constants in the first four of those.

    A tree that cannot be read gets `status="error"`. A fault in the call raises `RequestError`.
    """
    request = prune_request(trees, X, y, dialect, options)
    return answered(answer_prune, choose_backend(backend, request).backend, request).results


def refine(
    trees: Trees | None,
    X: Any,
    y: Any,
    *,
    dialect: str | None = None,
    backend: BackendName = "auto",
    **options: Unpack[RefineOptions],
) -> list[RefineResult]:
    """Prune each formula, merge and refit its constants, round them, and test what comes out.

    With `None` for the trees, it searches the table, and gives one result in `infix`: the formula
    with the best score. Only then may `dialect` be left out.

    It takes the options of `prune` but `rule` and `explain`, and these:

    - `training=None`: a pair `(X, y)`, the rows that the trees were trained on, or `"same"`.
      For its `groups` or `sigma`, give it and `holdout` as a dict with those keys, `X` and `y`.
    - `fit="auto"`, or `"data"`, `"model"`, `"none"`: what the constants are fitted to.
    - `choose="accepted"`, or `"suggested"`, or the most nodes that the formula may have.
      For a table alone, the default is `"suggested"`.
    - `strict=False`: a test that is free of selection bias. It needs `training`.
    - `effort=1`: scales the width of the search.
    - `vocabulary=None`: the operators that a formula may gain. By default, arithmetic, and
      for `infix` and `operon` also `sqrt`, `exp`, `log`, `sin`, `cos` and `tanh`.
    - `precision=None`: `"float32"` if your tool computes in that, which is assumed of Operon.

    A result has the chosen `tree`, and in `front` the best formula of each size.
    """
    request = refine_request(trees, X, y, dialect, options)
    return answered(answer_refine, choose_backend(backend, request).backend, request).results


def fit(
    trees: Trees,
    X: Any,
    y: Any,
    *,
    dialect: str = "infix",
    backend: BackendName = "auto",
    **options: Unpack[FitOptions],
) -> list[FitResult]:
    """Fit each formula as it stands, and say which of them the rows support.

    A name that is neither a column nor in `constants` is a parameter. A formula without any has
    its numbers refitted. `X` may be a vector, which is then called `x`.

    - `parameters=None`: starts or bounds, as in `{"k": 0.3, "n": {"min": 0, "max": 1}}`.
    - `alpha=0.05`: how often a formula that is no worse than the others may be ruled out.
    - `training=None`: rows to fit, in place of `X` and `y`, which then only judge the fits.
    - `effort=1`: scales the number of starts.
    - `columns`, `loss`, `sigma`, `sample_weight`, `groups`, `holdout`, `operators`, `constants`,
      `outputs`, `digits`, `permutations` and `seed` are as in `refine`.

    A result has `parameters` with their errors, a `rank`, and whether it is `ruled_out` or
    `recommended`. Its `predict(X, interval=0.95)` gives a band.
    """
    request = fit_request(trees, X, y, dialect, options)
    return answered(answer_fit, choose_backend(backend, request).backend, request).results


def evaluate(
    trees: Trees,
    X: Any,
    y: Any = None,
    *,
    dialect: str,
    backend: BackendName = "auto",
    **options: Unpack[EvaluateOptions],
) -> list[EvaluateResult]:
    """Give each tree's size, its mean loss if there is a `y`, and its `predictions` if asked.

    `leaf_counts=True` adds, for a tree with classes, the rows of each class in each leaf.
    `fit_steps=5` first fits each formula's constants, and `linear_scaling=True` an offset and a
    factor around it. The result then has them in `constants`.
    `columns`, `loss`, `sample_weight`, `groups`, `sigma`, `operators`, `constants`, `expected` and
    `outputs` are as in `prune`.
    """
    request = evaluate_request(trees, X, y, dialect, options)
    return answered(answer_evaluate, choose_backend(backend, request).backend, request).results


def compare(
    reference: Any,
    candidates: Any,
    *,
    backend: BackendName = "auto",
    **options: Unpack[CompareOptions],
) -> list[CompareResult]:
    """Test whether each candidate's losses are below `1 + margin` times the reference's.

    `reference` has a loss per row, and `candidates` a list of such losses per candidate.
    `margin`, `alpha`, `permutations`, `correction`, `seed` and `groups` are as in `prune`.
    """
    request = compare_request(reference, candidates, options)
    return answered(answer_compare, choose_backend(backend, request).backend, request).results
