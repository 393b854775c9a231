"""The searches, by name. Each returns one score for each goal."""

from collections.abc import Callable, Sequence

from elbowroom._concentration import balls, halfspace, rectangles
from elbowroom._concentration.choice import choose, choose_at_threshold
from elbowroom._concentration.learned import learn, planes, spheres
from elbowroom._concentration.problem import Found, Problem
from elbowroom._concentration.scores import Score
from elbowroom._norm.pairwise import has_square_balls, is_euclidean

_NARROW = 32  # up to this many features, distances are cheap in any norm
_WIDE = 256
_LEAST_INSIDE = 30  # a region with fewer rows than this to fit on learns only their noise


def auto(problem: Problem) -> list[Found]:
    """Algorithm 1's half space, unless a family that suits the norm clearly beats it."""
    starts = halfspace.tuned(problem)
    if not _worth_learning(problem):
        return [Found(start) for start in starts]
    narrow = problem.rows.width <= _NARROW
    round_shapes = narrow or is_euclidean(problem.norm)
    families = [spheres, planes] if round_shapes else [planes]
    fits = learn(problem, families, patience=1.5 if round_shapes else 1)
    if narrow or (round_shapes and problem.uncertainty is not None):
        fits = [[*learned, *greedy] for learned, greedy in zip(fits, balls.unions(problem), strict=True)]
    best = [choose(problem, *each) for each in zip(problem.goals, fits, starts, strict=True)]
    if not (narrow and has_square_balls(problem.norm)):
        return best
    return [
        choose_at_threshold(problem, goal, [found, *map(Found, others)], margin=1)
        for goal, found, others in zip(problem.goals, best, rectangles.complements(problem), strict=True)
    ]


def _worth_learning(problem: Problem) -> bool:
    if problem.rarest * len(problem.split()[0]) < _LEAST_INSIDE:
        return False
    # Under l-inf each weight adds to the expansion. Among many features the best half spaces are then nearly
    # axes, which Algorithm 1 has tried, and descent costs more than that search without improving on it.
    wide = has_square_balls(problem.norm) and problem.rows.width > _WIDE * max(1, problem.effort)
    return not wide or problem.uncertainty is not None


def learned_half_spaces(problem: Problem) -> list[Found]:
    """Half spaces refined by gradient descent, alone or combined."""
    starts = halfspace.tuned(problem)
    fits = learn(problem, [planes])
    return [choose(problem, *each) for each in zip(problem.goals, fits, starts, strict=True)]


def learned_balls(problem: Problem) -> list[Found]:
    """Balls, their outsides and (under l2) tubes with learned centres, alone or combined."""
    fits = learn(problem, [spheres])
    return [choose(problem, *each) for each in zip(problem.goals, fits, strict=True)]


def greedy_balls(problem: Problem) -> list[Found]:
    """Mahloujifar et al.'s balls, with T tuned."""
    return [choose(problem, *each) for each in zip(problem.goals, balls.unions(problem), strict=True)]


def rectangle_complement(problem: Problem) -> list[Found]:
    """Mahloujifar et al.'s rectangles, with q and T tuned."""
    fits = ([Found(each) for each in found] for found in rectangles.complements(problem))
    return [choose_at_threshold(problem, *each) for each in zip(problem.goals, fits, strict=True)]


def _plain(search: Callable[[Problem], Sequence[Score]]) -> Callable[[Problem], list[Found]]:
    return lambda problem: [Found(function) for function in search(problem)]


METHODS: dict[str, Callable[[Problem], list[Found]]] = {
    "auto": auto,
    "half-space": _plain(halfspace.tuned),
    "exhaustive": _plain(halfspace.exhaustive),
    "principal-component": _plain(halfspace.principal_component),
    "rectangles": rectangle_complement,
    "balls": greedy_balls,
    "learned-half-space": learned_half_spaces,
    "learned-balls": learned_balls,
}
