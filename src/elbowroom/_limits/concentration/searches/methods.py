"""The searches, by name. Each returns one score for each goal."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from elbowroom._limits.concentration.regions.scores import Score
from elbowroom._limits.concentration.searches import balls, halfspace, rectangles
from elbowroom._limits.concentration.searches.additive import additive_regions
from elbowroom._limits.concentration.searches.choice import choose, choose_again, choose_at_threshold
from elbowroom._limits.concentration.searches.learned import learn, planes, spheres
from elbowroom._limits.concentration.searches.task import Found, Task
from elbowroom._norm.pairwise import has_square_balls, is_euclidean

_NARROW = 32  # up to this many features, distances are cheap in any norm
_WIDE = 256
_LEAST_INSIDE = 30  # a region with fewer rows than this to fit on learns only their noise


def auto(task: Task) -> list[Found]:
    """Algorithm 1's half space, unless a family that suits the norm clearly beats it.

    | Data                             | What else is tried                                              |
    | up to 32 features                | learned balls and half spaces, greedy balls; l-inf: rectangles  |
    | more, under l2                   | learned balls and cones, then learned half spaces               |
    | more than 256 (times the effort) | under l-inf nothing, as the best half spaces are nearly axes    |
    | otherwise                        | learned half spaces                                             |

    With bounds, the best of these are trained further for the box, and l-inf also gets additive regions.
    """
    starts = _starts(task)
    best = [Found(start) for start in starts]
    if task.rarest * len(task.split()[0]) < _LEAST_INSIDE:
        return best
    rivals: list[list[Score]] = [[] for _ in starts]
    if _worth_learning(task):
        best, rivals = _learned(task, starts)
    if task.bounds is not None and has_square_balls(task.norm):
        rivals = [[*a, *b] for a, b in zip(rivals, additive_regions(task, starts), strict=True)]
    elif not _worth_learning(task):  # Algorithm 1's budgets have shared their candidates already
        return best
    return choose_again(task, best, rivals)


def _starts(task: Task) -> Sequence[Score]:
    """Algorithm 1's half spaces. One that had seen the judged rows would seem uncertain there by luck."""
    return halfspace.tuned(task if task.uncertainty is None else replace(task, search_rows=task.split()[0]))


def _learned(task: Task, starts: Sequence[Score]) -> tuple[list[Found], list[list[Score]]]:
    """Each goal's best region regardless of bounds, and those that were fitted to them."""
    narrow = task.passes.width <= _NARROW
    round_shapes = narrow or is_euclidean(task.norm)
    families = [spheres, planes] if round_shapes else [planes]
    fits, rivals = learn(task, families, patience=1.5 if round_shapes else 1)
    if narrow or (round_shapes and task.uncertainty is not None):
        unions = balls.unions(task)
        fits = [[*learned, *greedy] for learned, greedy in zip(fits, unions, strict=True)]
    best = [choose(task, *each) for each in zip(task.goals, fits, starts, strict=True)]
    if narrow and has_square_balls(task.norm):
        best = [
            choose_at_threshold(task, goal, [found, *map(Found, others)])
            for goal, found, others in zip(task.goals, best, rectangles.tight(task), strict=True)
        ]
    return best, rivals


def _worth_learning(task: Task) -> bool:
    # Under l-inf each weight adds to the expansion. Among many features the best half spaces are then nearly
    # axes, which Algorithm 1 has tried, and descent costs more than that search without improving on it.
    wide = has_square_balls(task.norm) and task.passes.width > _WIDE * max(1, task.effort)
    return not wide or task.uncertainty is not None


def learned_half_spaces(task: Task) -> list[Found]:
    """Half spaces refined by gradient descent, alone or combined."""
    starts = _starts(task)
    fits, rivals = learn(task, [planes])
    best = [choose(task, *each) for each in zip(task.goals, fits, starts, strict=True)]
    return choose_again(task, best, rivals)


def learned_balls(task: Task) -> list[Found]:
    """Balls, their outsides and (under l2) cones with learned centres, alone or combined."""
    fits, rivals = learn(task, [spheres])
    return choose_again(task, [choose(task, *each) for each in zip(task.goals, fits, strict=True)], rivals)


def greedy_balls(task: Task) -> list[Found]:
    """Mahloujifar et al.'s balls, with T tuned."""
    best = [choose(task, *each) for each in zip(task.goals, balls.unions(task), strict=True)]
    if task.uncertainty is not None:  # only rows that a fit has not seen can vouch for its uncertainty
        return best
    return [balls.refitted(task, *each) for each in zip(task.goals, best, strict=True)]


def _plain(search: Callable[[Task], Sequence[Score]]) -> Callable[[Task], list[Found]]:
    return lambda task: [Found(function) for function in search(task)]


METHODS: dict[str, Callable[[Task], list[Found]]] = {
    "auto": auto,
    "half-space": _plain(halfspace.tuned),
    "exhaustive": _plain(halfspace.exhaustive),
    "principal-component": _plain(halfspace.principal_component),
    "rectangles": _plain(rectangles.tuned),
    "balls": greedy_balls,
    "learned-half-space": learned_half_spaces,
    "learned-balls": learned_balls,
}
