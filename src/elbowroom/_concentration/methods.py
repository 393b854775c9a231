"""The searches, by name. Each returns one score for each goal."""

from collections.abc import Callable, Sequence

from elbowroom._concentration import balls, halfspace, rectangles
from elbowroom._concentration.choice import choose, choose_at_threshold
from elbowroom._concentration.learned import Learner
from elbowroom._concentration.problem import Problem
from elbowroom._concentration.scores import Score
from elbowroom._norm.pairwise import has_square_balls, is_euclidean
from elbowroom._parallel import progress

_NARROW = 32  # up to this many features, distances are cheap in any norm
_LEAST_INSIDE = 30  # a region with fewer rows than this to fit on learns only their noise


def auto(problem: Problem) -> list[Score]:
    """Algorithm 1's half space, unless a family that suits the norm clearly beats it."""
    starts = halfspace.tuned(problem)
    if min(min(goal.risk, 1 - goal.risk) for goal in problem.goals) * len(problem.split()[0]) < _LEAST_INSIDE:
        return list(starts)
    narrow = problem.rows.width <= _NARROW
    round_shapes = narrow or is_euclidean(problem.norm)
    greedy = round_shapes and (narrow or problem.uncertainty is not None)
    fits: list[list[Score]] = (
        [list(found) for found in balls.unions(problem)] if greedy else [[] for _ in starts]
    )
    learner = Learner(problem)
    with progress("Learning regions", len(starts)) as advance:
        for found, goal, start in zip(fits, problem.goals, starts, strict=True):
            # Refining must pay at once, except where it is cheap or can lead on to tubes.
            found += learner.fits(goal, learner.planes, start, patience=1.5 if narrow else 1)
            if round_shapes:
                found += learner.fits(goal, learner.spheres, start, patience=1.5)
            advance(1)
    del learner  # and its rows
    best = [choose(problem, *each) for each in zip(problem.goals, fits, starts, strict=True)]
    if not (narrow and has_square_balls(problem.norm)):
        return best
    return [
        choose_at_threshold(problem, goal, [score, *found], margin=1)
        for goal, score, found in zip(problem.goals, best, rectangles.complements(problem), strict=True)
    ]


def learned_half_spaces(problem: Problem) -> list[Score]:
    """Half spaces refined by gradient descent, alone or combined."""
    starts, learner = halfspace.tuned(problem), Learner(problem)
    return [
        choose(problem, goal, list(learner.fits(goal, learner.planes, start)), start)
        for goal, start in zip(problem.goals, starts, strict=True)
    ]


def learned_balls(problem: Problem) -> list[Score]:
    """Balls, their outsides and (under l2) tubes with learned centres, alone or combined."""
    starts, learner = halfspace.tuned(problem), Learner(problem)
    return [
        choose(problem, goal, list(learner.fits(goal, learner.spheres, start)))
        for goal, start in zip(problem.goals, starts, strict=True)
    ]


def greedy_balls(problem: Problem) -> list[Score]:
    """Mahloujifar et al.'s balls, with T tuned."""
    return [choose(problem, *each) for each in zip(problem.goals, balls.unions(problem), strict=True)]


def rectangle_complement(problem: Problem) -> list[Score]:
    """Mahloujifar et al.'s rectangles, with q and T tuned."""
    fits = rectangles.complements(problem)
    return [choose_at_threshold(problem, *each) for each in zip(problem.goals, fits, strict=True)]


METHODS: dict[str, Callable[[Problem], Sequence[Score]]] = {
    "auto": auto,
    "half-space": halfspace.tuned,
    "exhaustive": halfspace.exhaustive,
    "principal-component": halfspace.principal_component,
    "rectangles": rectangle_complement,
    "balls": greedy_balls,
    "learned-half-space": learned_half_spaces,
    "learned-balls": learned_balls,
}
