"""The calls that work in this process: choosing a back end, running a request, and its results."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

from permprune._backends import cores_given, find_cpu, find_cuda
from permprune._data import group_labels
from permprune._errors import BackendError, RequestError
from permprune._estimates import gains_from_a_gpu
from permprune._model import Model, Setup, Trees, Wrapping, replay_edits
from permprune._requests import (
    CompareRequest,
    EvaluateRequest,
    FitRequest,
    JudgedRequest,
    PruneRequest,
    RefineRequest,
    Request,
    Sources,
    filled_by_name,
)
from permprune._results import (
    RESPONSES,
    CompareResult,
    EvaluateResult,
    FitResult,
    Info,
    OperatorInfo,
    PruneResult,
    RefineResult,
)
from permprune._version import __version__
from permprune_core import calls
from permprune_core.backend.steps import Backend
from permprune_core.calls.results import Result, warn_about_cells
from permprune_core.text.dialect import Notation
from permprune_core.text.dialects import DIALECTS
from permprune_core.trees.arrays import even_tiles
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.progress import Meter, checkpoint, without_collection
from permprune_core.trees.tree import Tree
from permprune_cpu import numpy_backend

BackendName = Literal["auto", "cpu", "cuda", "numpy"]

_ASKED = "it was asked for"
_CUDA_ADVICE = (
    "It needs an NVIDIA GPU, its driver, and CuPy. In a clone of permprune, run: "
    'pip install ".[cuda]", or ".[cuda12]" for a driver older than 580'
)
_FIRST_PROCESS = os.getpid()
_RESULTS_PER_PAUSE = 64
_SMALLEST_TILE_BYTES = 2**16


def prune(
    trees: Sources,
    X: Any,
    y: Any = None,
    *,
    dialect: str,
    backend: BackendName = "auto",
    **options: Any,
) -> list[PruneResult]:
    """Prunes each tree on the validation rows `X` and `y`, and returns one result per tree.

    Options, with their defaults:

    - `columns=None`: names for the columns of a plain array.
    - `rule="noninferior"`, or `"identical"`, `"rockett"`, `"rockett-literal"`.
    - `loss="squared"` (`"zero-one"` for a tree with classes), or `"absolute"`, `"log"`,
      `"relative"`, `"poisson"`.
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
    return _run(PruneRequest.from_arguments(trees, X, y, dialect, options), backend)


def refine(
    trees: Sources | None,
    X: Any,
    y: Any,
    *,
    dialect: str | None = None,
    backend: BackendName = "auto",
    **options: Any,
) -> list[RefineResult]:
    """Prunes each formula, merges and refits its constants, rounds them, and tests the outcome.

    With `None` for the trees, it searches the table, and gives one result in `infix`: the formula
    with the best score, fitted to all the rows. Only then may `dialect` be left out. `X` may hold
    categories, dates and gaps, and `inputs` and `categorical` settle the columns' roles by name.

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
    return _run(RefineRequest.from_arguments(trees, X, y, dialect, options), backend)


def fit(
    trees: Sources,
    X: Any,
    y: Any,
    *,
    dialect: str = "infix",
    backend: BackendName = "auto",
    **options: Any,
) -> list[FitResult]:
    """Fits each formula as it stands, and says which of them the rows support.

    A name that is neither a column nor in `constants` is a parameter. A formula without any has
    its numbers refitted. `X` may be a vector, which is then called `x`.

    - `parameters=None`: starts or bounds, as in `{"k": 0.3, "n": {"min": 0, "max": 1}}`.
    - `alpha=0.05`: how often a formula that is no worse than the others may be ruled out.
    - `training=None`: rows to fit, in place of `X` and `y`, which then only judge the fits.
    - `effort=1`: scales the number of starts.
    - `loss=None`: without it, `sigma` or `sample_weight`, the noise is learnt from the rows, and
      wild rows are set aside. `"squared"` gives plain least squares.
    - `columns`, `sigma`, `sample_weight`, `groups`, `holdout`, `operators`, `constants`, `outputs`,
      `digits`, `permutations` and `seed` are as in `refine`.

    A result has `parameters` with their errors, a `rank`, and whether it is `ruled_out` or
    `recommended`. Its `predict(X, interval=0.95)` gives a band.
    """
    return _run(FitRequest.from_arguments(trees, X, y, dialect, options), backend)


def evaluate(
    trees: Sources,
    X: Any,
    y: Any = None,
    *,
    dialect: str,
    backend: BackendName = "auto",
    **options: Any,
) -> list[EvaluateResult]:
    """Returns each tree's size, its mean loss if there is a `y`, and its `predictions` if asked.

    `leaf_counts=True` adds, for a tree with classes, the rows of each class in each leaf.
    `fit_steps=5` first fits each formula's constants, and `linear_scaling=True` an offset and a
    factor around it. The result then has them in `constants`. `remove_dead_code=True` first makes
    the edits that change no output, and `return_trees=True` gives each `tree` after all that.
    `columns`, `loss`, `sample_weight`, `groups`, `sigma`, `operators`, `constants`, `expected` and
    `outputs` are as in `prune`.
    """
    return _run(EvaluateRequest.from_arguments(trees, X, y, dialect, options), backend)


def compare(
    reference: Any, candidates: Any, *, backend: BackendName = "auto", **options: Any
) -> list[CompareResult]:
    """Tests whether each candidate's losses are below `1 + margin` times the reference's.

    `reference` has a loss per row, and `candidates` a list of such losses per candidate.
    `margin`, `alpha`, `permutations`, `correction`, `seed` and `groups` are as in `prune`.
    """
    return _run(CompareRequest.from_arguments(reference, candidates, options), backend)


def _run(request: Request, backend: BackendName) -> list[Any]:
    return run_request(choose_backend(backend, request).backend, request).results


@dataclass(frozen=True)
class Choice:
    """A back end, and the reason for which it was chosen."""

    backend: Backend
    reason: str
    for_small_jobs: Backend | None = None

    def __str__(self) -> str:
        return f"Back end: {self.backend.name} ({self.backend.device}), because {self.reason}."

    def backend_for(self, request: Request) -> Backend:
        if self.for_small_jobs and not gains_from_a_gpu(request, cores_given()):
            return self.for_small_jobs
        return self.backend


def choose_backend(name: BackendName, request: Request | None = None) -> Choice:
    """Returns the back end of that name. For a small request, `auto` does not look for a GPU."""
    if name not in get_args(BackendName):
        raise RequestError(f"backend: expected 'auto', 'cpu', 'cuda' or 'numpy', not {name!r}")
    if name == "numpy":
        return Choice(numpy_backend(), _ASKED)
    if name == "cpu":
        return _choose_cpu(_ASKED)
    if name == "auto" and os.getpid() != _FIRST_PROCESS:
        return _choose_cpu("this process was forked, and CUDA does not survive a fork")
    if name == "auto" and request is not None and not gains_from_a_gpu(request, cores_given()):
        return _choose_cpu("the job has too little work for the kernels to gain from a GPU")
    if isinstance(cuda := find_cuda(os.getpid()), str):
        if name == "auto":
            return _choose_cpu(cuda)
        raise BackendError(f"The CUDA back end cannot run: {cuda}. {_CUDA_ADVICE}")
    if name == "auto":
        return Choice(cuda, "a CUDA device is usable", find_cpu()[0])
    return Choice(cuda, _ASKED)


def _choose_cpu(reason: str) -> Choice:
    backend, problem = find_cpu()
    return Choice(backend, f"{reason}, and {problem}" if problem else reason)


def describe(choice: Choice, limits: dict[str, int]) -> Info:
    """Returns what `/info` says about this release and the back end in use."""
    return Info(
        version=__version__,
        backend=choice.backend.name,
        device=choice.backend.device,
        backend_reason=choice.reason,
        dialects=list(DIALECTS),
        operators={
            name: OperatorInfo(arity=op.arity, variadic=op.variadic, meaning=op.meaning)
            for name, op in FUNCTIONS.items()
        },
        limits=limits,
    )


class Computed(NamedTuple):
    """What the core gives for a request."""

    results: list[Result]
    made: Any = None  # of a call on models: the record whose `trees(number)` gives their trees


def compute(
    backend: Backend,
    request: Request,
    meter: Meter,
    on_retry: Callable[[int], None] = lambda tile_bytes: None,
) -> Computed:
    """Runs a request in the core, and again with smaller tiles if memory runs out."""
    while True:
        try:
            return _compute_once(backend, request, meter)
        except MemoryError:
            if backend.tile_bytes // 4 < _SMALLEST_TILE_BYTES:
                raise
        backend.release()  # only now has the error let go of the arrays
        backend = replace(backend, tile_bytes=backend.tile_bytes // 4)
        on_retry(backend.tile_bytes)


def _compute_once(backend: Backend, request: Request, meter: Meter) -> Computed:
    if isinstance(request, CompareRequest):
        losses, groups = (request.reference, request.candidates), group_labels(request.groups)
        results = calls.compare(backend, *losses, request.options(), groups)
        meter.tests += len(results)
        return Computed(results)
    job, training = request.job(meter), request.tables.get("training")
    if isinstance(request, EvaluateRequest):
        wanted = request.model_dump(include=EvaluateRequest.own_options())
        results = calls.evaluate(backend, job, **wanted)
        return Computed(warn_about_cells(results))
    made: Any
    if isinstance(request, RefineRequest) and request.trees is None:
        options, offered = request.options(), request.offered()
        made = calls.discover(backend, job, training, options, request.roles, offered)
    elif isinstance(request, RefineRequest):
        training = request.training_table
        made = calls.refine(backend, job, training, request.options(), offered=request.offered())
    elif isinstance(request, FitRequest):
        settings = request.options(), request.hints(), request.effort, request.laws
        made = calls.fit(backend, job, training, *settings)
    else:
        made = calls.prune(backend, job, request.options())
    return Computed(warn_about_cells(made.results), replace(made, results=[]))


def answer_request(
    backend: Backend,
    request: Request,
    meter: Meter,
    on_retry: Callable[[int], None] = lambda tile_bytes: None,
) -> Any:
    """Runs a request, and returns its response."""
    fields, made = compute(backend, request, meter, on_retry)
    response, kind = RESPONSES[request.CALL]
    results: list[Any] = []
    for tile in even_tiles(len(fields), _RESULTS_PER_PAUSE):
        with without_collection():
            results += map(kind.__pydantic_validator__.validate_python, fields[tile])
        checkpoint()
    give_models(request, results, made)
    head = {"backend": backend.name, "dialect": getattr(request, "dialect", None)}
    return response.model_validate(head | {"results": results})


def run_request(backend: Backend, request: Request) -> Any:
    """Runs a request, and then frees the GPU's memory for the caller's other code."""
    try:
        return answer_request(backend, request, Meter())
    finally:
        backend.release()


def give_models(request: Request, results: Sequence[Any], made: Any = None) -> None:
    """Gives each new result of `prune`, `refine` or `fit` its model."""
    if isinstance(request, JudgedRequest):
        models = build_models(request, list(map(vars, results)), made)
        for result, model in zip(results, models, strict=True):
            result._kept = model


def build_models(request: JudgedRequest, results: Sequence[Result], made: Any) -> list[Model]:
    """Returns the models of the results with these fields. From a service, nothing is `made`."""
    tables, notation, validation = request.tables, request.notation(), request.tables["validation"]
    tests_training = not getattr(request, "strict", False)
    setup = filled_by_name(
        Setup,
        request,
        refines=isinstance(request, RefineRequest),
        fits=isinstance(request, FitRequest),
        has_targets=validation.target is not None,
        is_from_table=request.trees is None,
        rows=len(validation),
        holdout_rows=len(tables.get("holdout", ())),
        tested_training_rows=len(tables.get("training", ())) if tests_training else 0,
        groups=validation.group_count if validation.is_grouped else 0,
        target=request._target,
        is_weighted=validation.weight is not None,
    )
    wrapping, missing_rows, models = Wrapping(*request._wrapping), request._missing_rows, []
    sources = request.sources or [fields["line"] for fields in results]
    for number, (source, fields) in enumerate(zip(sources, results, strict=True)):
        model = Model(setup, notation, wrapping, tables, source, fields.get("uncertainty"))
        model.missing_rows = missing_rows
        if not fields.get("error") and made:
            model.find_trees = partial(_take_trees, made, number)
        elif not fields.get("error"):
            model.find_trees = partial(_parse_trees, notation, source, fields)
        if fields.get("noise") and (
            "training" not in tables or (setup.is_from_table and tests_training)
        ):
            model.wild_rows = [
                at for at in dict(fields["noise"])["wild_rows"] if at < len(validation)
            ]
        if setup.fits or setup.is_from_table:
            model.leave_out_gaps()
        if fields.get("scaling"):
            front = (dict(point)["scaling"] for point in fields.get("front", ()))
            model.scalings = list(map(dict, (fields["scaling_before"], fields["scaling"], *front)))
        if constants := fields.get("constants"):
            model.has_errors = any(dict(each)["standard_error"] is not None for each in constants)
        models.append(model)
    return models


def _take_trees(made: Any, number: int) -> Trees:
    return Trees(*made.trees(number))


def _parse_trees(notation: Notation, source: object, fields: Result) -> Trees:
    """Returns the trees of a service's result, from its texts or by replaying its edits."""
    if "converged" in fields:
        fitted = notation.read(fields["tree"])
        return Trees(fitted, fitted)
    before = source if isinstance(source, Tree) else notation.read(source)
    if "edits" in fields:
        return Trees(before, replay_edits(before, fields["edits"]))
    front = [notation.read(dict(point)["tree"]) for point in fields["front"]]
    return Trees(before, notation.read(fields["tree"]), front)
