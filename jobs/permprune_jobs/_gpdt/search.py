"""The search that runs when no weight is given for the data against the tree's size.

At a weight of 1 the search is quick and fits no noise, but it cannot reach a split that pays only
through the splits below it. A greater weight can, and also fits noise, so it must prove itself.
"""

from permprune_jobs._gpdt.evolution import Evolved, LeafCounter, evolve
from permprune_jobs._gpdt.fitness import data_bits, fitnesses
from permprune_jobs._gpdt.greedy import grow
from permprune_jobs._gpdt.settings import GPDTSettings
from permprune_jobs._gpdt.trees import Genes, Space
from permprune_jobs._service import Progress

_PLAIN_WEIGHT, _BOLD_WEIGHT, _JUDGING_WEIGHT = 1.0, 3.0, 1.8
_UNEXPLAINED_SHARE = 1 / 3  # a first tree that leaves no more is good enough


def search(
    count_leaves: LeafCounter, space: Space, settings: GPDTSettings, progress: Progress
) -> Evolved:
    total = settings.evaluations
    if settings.data_weight:
        return evolve(count_leaves, space, settings, progress)

    def run(weight: float, done: int, *given: Genes) -> Evolved:
        own = settings.model_copy(update={"data_weight": weight, "evaluations": total - done})
        found = evolve(count_leaves, space, own, lambda n, _: progress(done + n, total), given)
        steps = [step._replace(evaluations=done + step.evaluations) for step in found.history]
        return Evolved(found.best, steps)

    grown, spent = grow(count_leaves, space, settings)
    plain = run(_PLAIN_WEIGHT, spent, grown)
    counts, done = count_leaves([plain.best]), plain.evaluations
    as_one_leaf = data_bits(settings.fitness, counts.sum(axis=0, keepdims=True))
    if done == total or data_bits(settings.fitness, counts) <= _UNEXPLAINED_SHARE * as_one_leaf:
        return plain
    bold = run(_BOLD_WEIGHT, done)
    rivals = [plain.best, bold.best]
    scores = fitnesses(
        settings.fitness, _JUDGING_WEIGHT, space.attributes, rivals, count_leaves(rivals)
    )
    return Evolved(rivals[int(scores.argmin())], plain.history + bold.history)
