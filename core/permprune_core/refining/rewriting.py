"""Keeps the smallest form that algebra finds and that passes the `identical` check."""

from permprune_core.algebra.expressions import Expression, batch_of
from permprune_core.algebra.simplifying import Algebra
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.pruning.formulas.judge import FormulaJudge
from permprune_core.refining.task import Task
from permprune_core.trees.progress import checkpoint


def rewritten(
    task: Task,
    judge: FormulaJudge,
    trees: dict[int, Expression],
    vocabularies: dict[int, Vocabulary],
) -> dict[int, Expression]:
    """By id, those of the judge's current trees that got smaller."""
    smaller: dict[int, Expression] = {}
    for positive in (task.positive_columns, None):  # the cautious reading, if the bold one fails
        forms: list[tuple[int, Expression]] = []
        for id_, tree in trees.items():
            for expands in (False, True):
                form = Algebra(vocabularies[id_], positive, expands).simplified(tree)
                if form.size < smaller.get(id_, tree).size:
                    forms.append((id_, form))
                checkpoint()
        if not forms:
            break
        batch = batch_of([form for _, form in forms], [id_ for id_, _ in forms], judge.batch)
        failed = set()
        for (id_, form), is_identical in zip(forms, judge.identical(batch), strict=True):
            if not is_identical:
                failed.add(id_)
            elif form.size < smaller.get(id_, trees[id_]).size:
                smaller[id_] = form
        trees = {id_: tree for id_, tree in trees.items() if id_ in failed}
    return smaller
