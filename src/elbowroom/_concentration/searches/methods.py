"""The searches, by name. Each returns one score for each goal."""

from collections.abc import Callable, Sequence

from elbowroom._concentration.regions.scores import Score
from elbowroom._concentration.searches import balls, halfspace, rectangles
from elbowroom._concentration.searches.choice import choose, choose_at_threshold
from elbowroom._concentration.searches.learned import learn, planes, spheres
from elbowroom._concentration.searches.task import Found, Task
from elbowroom._norm.pairwise import has_square_balls, is_euclidean

_NARROW = 32  # up to this many features, distances are cheap in any norm
_WIDE = 256
_LEAST_INSIDE = 30  # a region with fewer rows than this to fit on learns only their noise


def auto(task: Task) -> list[Found]:
    """Algorithm 1's half space, unless a family that suits the norm clearly beats it."""
    starts = halfspace.tuned(task)
    if not _worth_learning(task):
        return [Found(start) for start in starts]
    narrow = task.rows.width <= _NARROW
    round_shapes = narrow or is_euclidean(task.norm)
    families = [spheres, planes] if round_shapes else [planes]
    fits = learn(task, families, patience=1.5 if round_shapes else 1)
    if narrow or (round_shapes and task.uncertainty is not None):
        fits = [[*learned, *greedy] for learned, greedy in zip(fits, balls.unions(task), strict=True)]
    best = [choose(task, *each) for each in zip(task.goals, fits, starts, strict=True)]
    if not (narrow and has_square_balls(task.norm)):
        return best
    return [
        choose_at_threshold(task, goal, [found, *map(Found, others)], margin=1)
        for goal, found, others in zip(task.goals, best, rectangles.complements(task), strict=True)
    ]


def _worth_learning(task: Task) -> bool:
    if task.rarest * len(task.split()[0]) < _LEAST_INSIDE:
        return False
    # Under l-inf each weight adds to the expansion. Among many features the best half spaces are then nearly
    # axes, which Algorithm 1 has tried, and descent costs more than that search without improving on it.
    wide = has_square_balls(task.norm) and task.rows.width > _WIDE * max(1, task.effort)
    return not wide or task.uncertainty is not None


def learned_half_spaces(task: Task) -> list[Found]:
    """Half spaces refined by gradient descent, alone or combined."""
    starts = halfspace.tuned(task)
    fits = learn(task, [planes])
    return [choose(task, *each) for each in zip(task.goals, fits, starts, strict=True)]


def learned_balls(task: Task) -> list[Found]:
    """Balls, their outsides and (under l2) tubes with learned centres, alone or combined."""
    fits = learn(task, [spheres])
    return [choose(task, *each) for each in zip(task.goals, fits, strict=True)]


def greedy_balls(task: Task) -> list[Found]:
    """Mahloujifar et al.'s balls, with T tuned."""
    return [choose(task, *each) for each in zip(task.goals, balls.unions(task), strict=True)]


def rectangle_complement(task: Task) -> list[Found]:
    """Mahloujifar et al.'s rectangles, with q and T tuned."""
    fits = ([Found(each) for each in found] for found in rectangles.complements(task))
    return [choose_at_threshold(task, *each) for each in zip(task.goals, fits, strict=True)]


def _plain(search: Callable[[Task], Sequence[Score]]) -> Callable[[Task], list[Found]]:
    return lambda task: [Found(function) for function in search(task)]


METHODS: dict[str, Callable[[Task], list[Found]]] = {
    "auto": auto,
    "half-space": _plain(halfspace.tuned),
    "exhaustive": _plain(halfspace.exhaustive),
    "principal-component": _plain(halfspace.principal_component),
    "rectangles": rectangle_complement,
    "balls": greedy_balls,
    "learned-half-space": learned_half_spaces,
    "learned-balls": learned_balls,
}
