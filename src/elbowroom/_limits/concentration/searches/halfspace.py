"""The half-space search of Prescott, Zhang and Evans (2021, Algorithm 1).

    minimise over w   #{rows : s(x) <= t + budget},   s(x) = w.x / ||w||_q,   t = the risk quantile of s

The lp distance from x to the half space {s <= t} is max(0, s(x) - t) (their Lemma 4.1), so that count, a
candidate's *cost*, is the number of rows inside or within the budget. A w is good if rows spread widely along
it and its dual norm is small. Principal components give the first, and raising their entries to a power gives
the second, by concentrating them on a few features. Each candidate is tried as w and as -w: its two *tails*.

The paper counts every candidate on every row (`exhaustive`). `tuned` uses successive halving (Karnin, Koren
and Somekh, 2013): only candidates that do well on a sample see a larger one. It usually finds the same
winner, or one nearly as good.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, namespace, to_numpy
from elbowroom._limits.concentration.regions.scores import HalfSpace
from elbowroom._limits.concentration.searches.candidates import Candidates, Directions, pairs
from elbowroom._limits.concentration.searches.components import principal_components
from elbowroom._limits.concentration.searches.task import TAILS, Task
from elbowroom._norm.pairwise import has_square_balls
from elbowroom._parallel import progress

_MANY_CANDIDATES = 512  # from here on, holding the rows costs less than reading them again
_BATCH = 256  # candidates that a thread takes at a time
_BATCH_BYTES = 64  # of memory for each score or weight of a batch, which leaves room for the rows
_SCORE_BYTES, _WEIGHT_BYTES = 12, 24  # in a pass, with their temporary copies
_CACHED_SCORES, _DEVICE_SCORES = 250_000, 16_000_000
_Advance = Callable[[float], None]


@dataclass(frozen=True)
class Settings:
    first_inside: int = 40  # rows that a region holds in the first sample; fewer make its cost mere noise
    least_sample: int = 800
    least_effort: float = 0.25
    growth: int = 4  # each sample is this many times the last
    kept: float = 1 / 7  # the share of candidates that go on, so that each round costs less than the last
    least_kept: int = 32
    uncertain_components: int = 64  # among many more, some candidate would be uncertain enough by luck alone
    refined: int = 3  # for each goal, how many of the best candidates get fractional powers


SETTINGS = Settings()


def tuned(task: Task) -> list[HalfSpace]:
    """The best half space for each goal, by successive halving."""
    # Under l-inf the winners are nearly axes, so rough components serve as well as exact ones.
    components = principal_components(task, rough=has_square_balls(task.norm))
    if task.uncertainty is not None:  # a sample says too little about a region's mean uncertainty
        directions = Directions(components[: SETTINGS.uncertain_components], task.norm)
        return _refined(task, directions, directions.grid())
    directions = Directions(components, task.norm)
    candidates = directions.grid()
    axes = candidates[np.isinf(candidates["power"])]
    effort = max(task.effort, SETTINGS.least_effort)
    first_size = math.ceil(effort * max(SETTINGS.first_inside / task.rarest, SETTINGS.least_sample))
    size, n_kept = first_size, float(len(candidates))
    while 2 * size <= len(task.search_rows):
        costs = _costs(task, directions, candidates, task.sample(size))
        n_kept = max(n_kept * SETTINGS.kept, SETTINGS.least_kept)
        candidates = _best(candidates, costs, int(n_kept))
        # Axes need no product and often win, so the first and roughest sample drops none.
        candidates = np.union1d(candidates, axes) if size == first_size else np.unique(candidates)
        size *= SETTINGS.growth
    return _refined(task, directions, candidates)


def exhaustive(task: Task) -> list[HalfSpace]:
    """Algorithm 1 with every candidate counted on every search row."""
    directions = Directions(principal_components(task), task.norm)
    return _refined(task, directions, directions.grid())


def principal_component(task: Task) -> list[HalfSpace]:
    """The best half space along a principal component (Gilmer et al., 2018)."""
    directions = Directions(principal_components(task), task.norm)
    candidates = pairs(np.arange(directions.count), np.ones(1))
    return _winners(directions, candidates, _costs(task, directions, candidates, np.sort(task.search_rows)))


def _refined(task: Task, directions: Directions, candidates: Candidates) -> list[HalfSpace]:
    """Count the candidates on every search row, and then powers near those of the best few."""
    index = np.sort(task.search_rows)
    costs = _costs(task, directions, candidates, index)
    near = directions.around(_best(candidates, costs, SETTINGS.refined))
    if len(near):
        costs = np.concatenate([costs, _costs(task, directions, near, index)], axis=-1)
    return _winners(directions, np.concatenate([candidates, near]), costs)


def _best(candidates: Candidates, costs: FloatArray, number: int) -> Candidates:
    """The candidates whose better tail is among the best `number` for some goal."""
    return candidates[np.unique(np.argsort(costs.min(axis=1), axis=1, kind="stable")[:, :number])]


def _winners(directions: Directions, candidates: Candidates, costs: FloatArray) -> list[HalfSpace]:
    winners = []
    for goal_costs in costs:
        tail, j = np.unravel_index(goal_costs.argmin(), goal_costs.shape)
        winners.append(
            HalfSpace.along(TAILS[tail] * directions.vector(candidates[j : j + 1]), directions.norm)
        )
    return winners


def _costs(task: Task, directions: Directions, candidates: Candidates, index: IntArray) -> FloatArray:
    """`Task.costs` on the rows `index`, shaped (goals, tails, candidates).

    The two ways below give the same counts, and differ only in what they hold in memory. Both take the
    candidates in groups that have as many weights, since sparse ones need no matrix product.
    """
    n_stored = directions.n_stored_weights(candidates)
    order = np.argsort(n_stored, kind="stable")
    many_on_few = len(candidates) > _MANY_CANDIDATES and len(index) <= task.passes.rows_within(
        itemsize=4, share=1 / 2
    )
    count = _with_rows_held if many_on_few else _in_passes
    with progress(f"Half spaces on {len(index):,} rows", len(candidates)) as advance:
        parts = count(task, directions, candidates[order], index, advance)
    return to_numpy(namespace(parts[0]).concat(parts, axis=-1))[..., np.argsort(order)]


def _with_rows_held(
    task: Task, directions: Directions, candidates: Candidates, index: IntArray, advance: _Advance
) -> list[Array]:
    """The rows stay in memory, by columns, and threads take batches of candidates."""
    passes = task.passes
    x = _by_columns(passes.load(index))
    size = max(
        1, min(_BATCH, passes.memory // (_BATCH_BYTES * passes.threads * max(len(index), passes.width)))
    )

    def count(batch: Candidates) -> Array:
        advance(len(batch))
        parts = [task.costs(chunk, index) for chunk in _chunks(task, directions.projection(batch)(x))]
        return namespace(x).concat(parts, axis=-1)

    groups = _by_storage(directions, candidates)
    return passes.spread(count, [group[i : i + size] for group in groups for i in range(0, len(group), size)])


def _in_passes(
    task: Task, directions: Directions, candidates: Candidates, index: IntArray, advance: _Advance
) -> list[Array]:
    """Each pass over the rows scores as many candidates as fit in half of the memory."""
    passes = task.passes
    candidate_bytes = _SCORE_BYTES * len(index) + _WEIGHT_BYTES * directions.n_stored_weights(candidates)
    turn = np.cumsum(candidate_bytes) // (passes.memory // 2)
    parts = []
    for batch in np.split(candidates, np.flatnonzero(np.diff(turn)) + 1):
        projections = [directions.projection(group) for group in _by_storage(directions, batch)]
        scores = passes.map(partial(_stacked, projections), index)
        parts += passes.spread(partial(task.costs, index=index), _chunks(task, scores))
        advance(len(batch))
    return parts


def _by_storage(directions: Directions, candidates: Candidates) -> list[Candidates]:
    n_stored = directions.n_stored_weights(candidates)
    return [candidates[n_stored == size] for size in np.unique(n_stored)]


def _chunks(task: Task, scores: Array) -> list[Array]:
    """Scores shaped (candidates, rows), in parts that stay in the cache, or that fill a device."""
    size = max(1, (_DEVICE_SCORES if task.passes.device.name else _CACHED_SCORES) // scores.shape[1])
    return [scores[i : i + size] for i in range(0, scores.shape[0], size)]


def _by_columns(x: Array) -> Array:
    xp = namespace(x)
    result = xp.empty(x.shape[::-1], dtype=x.dtype, device=x.device).T
    for i in range(0, x.shape[0], 64):  # in strips that stay in the cache
        result[i : i + 64] = x[i : i + 64]
    return result


def _stacked(projections: list[Callable[[Array], Array]], x: Array) -> Array:
    return namespace(x).concat([project(x) for project in projections])
