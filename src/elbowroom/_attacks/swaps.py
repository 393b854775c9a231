"""The search over categories: a beam search on sets of swaps, and the other attacks from the best sets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._attacks.answers import Answers
from elbowroom._problem import Problem


@dataclass(frozen=True)
class SwapSettings:
    """The constants of the search over categories.

    Attributes:
        beam: Sets of swaps that are kept at each depth.
        followed, effort: From this many sets the other features are searched, at this share of the effort.
        along: Swaps are judged at these parts of the best step so far, where labels alone can rank them.
    """

    beam: int = 3
    followed: int = 4
    effort: float = 0.5
    along: tuple[float, ...] = (0, 0.5, 0.9)


SETTINGS = SwapSettings()


def search_swaps(problem: Problem, answers: Answers, attack: Callable[[Problem], None]) -> None:
    x, spec = to_numpy(problem.given), problem.spec
    promising = [_beam(problem, answers, row) for row in range(len(x))]
    without_swaps = spec.with_effort(SETTINGS.effort).for_distance(spec.perturbation.simplified(steps=True))
    for turn in range(SETTINGS.followed):
        rows = []
        for row in np.flatnonzero(to_numpy(problem.open)).tolist():
            sets = promising[row]
            if turn < len(sets) and spec.perturbation.length(sets[turn]) < float(problem.upper[row]):
                rows.append(row)
        if rows:
            swapped_rows = x[rows] + [promising[row][turn] for row in rows]
            with problem.part(problem.model.device.put(np.array(rows))) as part:
                with part.variant(without_swaps, swapped_rows) as swapped:
                    attack(swapped)
                part.offer(swapped.point[:, None], part.xp.isfinite(swapped.upper)[:, None])


def _beam(problem: Problem, answers: Answers, row: int) -> list[FloatArray]:
    """Offer the sets of swaps that succeed alone, and return the steps of the best others, fewest first."""
    perturbation, x = problem.spec.perturbation, to_numpy(problem.given[row])
    menus = perturbation.swaps(x)  # for each category, the steps to its other values
    on_the_way = np.multiply.outer(SETTINGS.along, to_numpy(problem.point[row] - problem.x[row]))
    beam, kept = [np.zeros_like(x)], []
    for depth in range(len(menus)):
        grown = [step + menu for step in beam for menu in menus if not step[menu.any(axis=0)].any()]
        steps = np.unique(np.concatenate(grown), axis=0)
        steps = steps[perturbation.length(steps) < float(problem.upper[row])]
        if len(steps) == 0:
            break
        with problem.part(problem.rows[row : row + 1]) as part:
            points = part.array(x + steps + on_the_way[:, None]).reshape(1, -1, len(x))
            points = part.perturbation.project(part.x[:, None], points, swaps=True)
            margins = answers(part, points[0], part.failure)
            part.queries += len(margins)
            part.offer(points, margins[None] > 0)
        margins = to_numpy(margins).reshape(len(SETTINGS.along), -1)
        order = np.argsort(-margins.sum(axis=0), kind="stable")
        beam = [steps[k] for k in order if margins[0, k] <= 0][: SETTINGS.beam]
        kept += beam[: 2 if depth == 0 else 1]
        if not beam:
            break
    return kept
