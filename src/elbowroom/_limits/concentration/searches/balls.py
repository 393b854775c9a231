"""The greedy union of balls (Mahloujifar, Zhang, Mahmoody and Evans, 2019, Algorithm 2)."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, namespace, to_numpy
from elbowroom._limits.concentration.regions.scores import Balls
from elbowroom._limits.concentration.searches.task import Found, Goal, Task
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import distances, is_euclidean
from elbowroom._statistics import rank_of

_NUMBERS = (1, 2, 5, 10, 20)  # the paper's T


def unions(task: Task) -> list[list[Balls]]:
    """For each goal, a union of balls for each T, centred on a shortlist of the rows."""
    union = _placer(task, _shortlist(task), np.sort(task.split()[0]))
    return [task.passes.spread(partial(union, goal), _NUMBERS) for goal in task.goals]


def refitted(task: Task, goal: Goal, first: Found) -> Found:
    """A union of as many balls as the `first`, fitted to the judged rows too.

    The paper tries every row as a centre. Those that it picks lie together, where the first has found them.
    """
    assert isinstance(first.function, Balls)
    fitted, judged = task.split()
    index = np.union1d(fitted, judged)
    scores = task.passes.scores([first.function], task.norm, index)[0]
    # It has no rows left to judge it, so it holds as many of its own as the first needed for the risk.
    risk = max(goal.search_risk, float(np.mean(scores[np.isin(index, fitted)] <= first.min_threshold)))
    union = _placer(task, np.sort(index[np.argsort(scores, kind="stable")[: _kept(task)]]), index)
    return Found(union(replace(goal, search_risk=risk), len(first.function.radii)), 0.0)


def _placer(task: Task, centres: IntArray, index: IntArray) -> Callable[[Goal, int], Balls]:
    """(goal, T) -> a union of balls around some of the rows `centres`, fitted to the rows `index`."""
    passes = task.passes
    lengths = to_numpy(passes.map(partial(_distances, task.norm, passes.load(centres)), index))
    nearest = np.stack([np.argsort(row).astype(np.int32) for row in lengths])
    lengths.sort(axis=1)
    uncertainty = None if task.uncertainty is None else task.uncertainty[index] - task.uncertainty_aim

    def union(goal: Goal, number: int) -> Balls:
        wanted = rank_of(goal.search_risk, len(index))
        placed = _greedy(lengths, nearest, wanted, task.scaled_budget(goal), number, uncertainty)
        radii = np.array(list(placed.values()), np.float64) * passes.unit
        return Balls(passes.data.read(centres[list(placed)]), radii, np.ones(len(placed)), on_rows=True)

    return union


def _work(task: Task) -> float:
    """What multiplies the shortlist. Other norms than l2 have no matrix product, so they afford less."""
    return float(task.effort * (1 if is_euclidean(task.norm) else min(1, 16 / task.passes.width)) ** 0.5)


def _kept(task: Task) -> int:
    """How many centres may meet every row."""
    passes = task.passes
    wanted = max(32, int(256 * _work(task) * len(task.goals)))
    return max(
        1,
        min(
            wanted, passes.memory // (32 * len(task.split()[0])), passes.rows_within(itemsize=4, share=1 / 8)
        ),
    )


def _shortlist(task: Task) -> IntArray:
    """The rows whose ball does best on a sample, at any of several sizes. Only these meet every row."""
    passes = task.passes
    fitted = task.split()[0]
    work = _work(task)
    kept = _kept(task)
    if len(fitted) <= kept:
        return np.sort(fitted)
    centres = np.sort(fitted[: max(kept, int(40_000 * work**2))])
    sample = np.sort(fitted[-min(max(500, int(4000 * work)), passes.rows_within(itemsize=4, share=1 / 8)) :])
    x = passes.load(sample)
    mean = namespace(x).mean(x, axis=0)
    x -= mean
    step = max(1, min(512, passes.memory // (64 * len(sample)), passes.rows_within(itemsize=4, share=1 / 16)))
    goals = tuple(
        replace(goal, search_risk=goal.search_risk / number)
        for goal in task.goals
        for number in _NUMBERS[::2]
    )
    count = partial(replace(task, goals=goals).costs, index=sample, tails=(1,))
    parts = [
        count(distances(task.norm, passes.load(centres[i : i + step]) - mean, x))[:, 0]
        for i in range(0, len(centres), step)
    ]
    best = np.argsort(to_numpy(namespace(x).concat(parts, axis=1)), axis=1, kind="stable")
    # The best centre for each goal, then the second best, and so on. Those crowd together, so others join
    # at random from among as many good ones as a region holds.
    varied = best[-1].copy()
    good = math.ceil(2 * max(goal.search_risk for goal in task.goals) * len(centres))
    np.random.default_rng(task.seed).shuffle(varied[:good])
    ranked = np.vstack([best, varied]).T.ravel()
    return np.sort(centres[list(dict.fromkeys(ranked.tolist()))[:kept]])


def _distances(norm: Norm, centres: Array, x: Array) -> Array:
    return distances(norm, centres - centres[0], x - centres[0])


def _greedy(
    lengths: FloatArray, nearest: Array, wanted: int, reach: float, number: int, surplus: FloatArray | None
) -> dict[int, float]:
    """Centre -> radius. Each ball adds the fewest rows to the expansion beyond those that it covers.

    `nearest` lists each centre's rows from the nearest, and `lengths` their distances. With `surplus`, each
    row's uncertainty above the least, a ball must leave the union's total at 0 or more.
    """
    # No ball holds more than the rows wanted, so only that many radii are ever tried.
    reached = np.stack([np.searchsorted(row, row[:wanted] + reach, "right") for row in lengths])
    nearest = nearest[:, : reached.max()]
    uncovered, unreached = np.ones((2, lengths.shape[1]), bool)
    placed: dict[int, float] = {}
    for left in range(number, 0, -1):
        missing = wanted - np.count_nonzero(~uncovered)
        if missing <= 0:
            break
        new = uncovered[nearest[:, :wanted]]
        covers = np.cumsum(new, axis=1, dtype=np.int32)
        spreads = np.take_along_axis(np.cumsum(unreached[nearest], axis=1, dtype=np.int32), reached - 1, 1)
        cost = np.where((covers >= math.ceil(missing / left)) & (covers <= missing), spreads - covers, np.inf)
        if surplus is not None:
            total = surplus[~uncovered].sum() + np.cumsum(new * surplus[nearest[:, :wanted]], axis=1)
            cost += np.where(total < 0, len(uncovered) * (1 - total), 0)
        centre, rank = divmod(int(cost.argmin()), wanted)
        placed[centre] = float(lengths[centre, rank])
        uncovered[nearest[centre, : rank + 1]] = False
        unreached[nearest[centre, : reached[centre, rank]]] = False
    return placed
