"""The search over categories: a beam of swaps, and the other attacks from the most promising."""

from collections.abc import Callable

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._attacks.answers import Answers
from elbowroom._problem import Problem

_BEAM = 3  # sets of swaps kept at each depth
_FOLLOWED = 4  # sets from which the other features are searched, each at the effort below
_EFFORT = 0.5
_ALONG = (0, 0.5, 0.9)  # swaps are judged at these parts of the best step, where labels alone can rank them


def search_swaps(problem: Problem, answers: Answers, attack: Callable[[Problem], None]) -> None:
    x, spec = to_numpy(problem.given), problem.spec
    promising = [_beam(problem, answers, row) for row in range(len(x))]
    plain = spec.with_effort(_EFFORT).for_distance(spec.perturbation.simplified(steps=True))
    for turn in range(_FOLLOWED):
        upper = np.where(to_numpy(problem.open), to_numpy(problem.upper), 0)
        rows = [
            i
            for i, sets in enumerate(promising)
            if turn < len(sets) and spec.perturbation.length(sets[turn]) < upper[i]
        ]
        if rows:
            with problem.part(problem.model.device.put(np.array(rows))) as part:
                with part.variant(plain, x[rows] + [promising[i][turn] for i in rows]) as swapped:
                    attack(swapped)
                part.offer(swapped.point[:, None], part.xp.isfinite(swapped.upper)[:, None])


def _beam(problem: Problem, answers: Answers, row: int) -> list[FloatArray]:
    """Offer the sets of swaps that succeed alone, and return the steps of the best others, fewest first."""
    perturbation, x = problem.spec.perturbation, to_numpy(problem.given[row])
    menus, best = perturbation.swaps(x), to_numpy(problem.point[row] - problem.x[row])
    beam, kept = [np.zeros_like(x)], []
    for depth in range(len(menus)):
        grown = [step + menu for step in beam for menu in menus if not step[menu.any(axis=0)].any()]
        steps = np.unique(np.concatenate(grown), axis=0)
        steps = steps[perturbation.length(steps) < float(problem.upper[row])]
        if len(steps) == 0:
            break
        with problem.part(problem.rows[row : row + 1]) as part:
            points = part.array(x + steps + np.multiply.outer(_ALONG, best)[:, None]).reshape(1, -1, len(x))
            points = part.perturbation.project(part.x[:, None], points, swaps=True)
            lead = answers(part, points[0], part.failure)
            part.queries += len(lead)
            part.offer(points, lead[None] > 0)
        leads = to_numpy(lead).reshape(len(_ALONG), -1)
        order = np.argsort(-leads.sum(axis=0), kind="stable")
        beam = [steps[k] for k in order if leads[0, k] <= 0][:_BEAM]
        kept += beam[: 2 if depth == 0 else 1]
        if not beam:
            break
    return kept
