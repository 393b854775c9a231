"""The search for piecewise-constant models whose thresholds are hidden, one feature at a time.

It climbs greedily, by the change that gains most margin for its cost, until the prediction flips. It retreats
on every feature as far as the flip allows, and then undoes part of the best point and climbs another way.
Each row's search is a generator that yields points and receives their margins, so that it reads as a
plain loop while the model sees all rows' points in one batch. It runs on the host.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, to_numpy
from elbowroom._attacks.answers import Answers, by_labels
from elbowroom._norm.norm import coordinate_cost, lengths_after
from elbowroom._problem import Problem, Stream
from elbowroom._spec import Perturbation

Search: TypeAlias = Generator[FloatArray, FloatArray, Any]

FEW_FEATURES = 64  # up to this many, a turn can try every feature


@dataclass(frozen=True)
class CoordinateSettings:
    """The constants of the search on single features.

    Attributes:
        tries: Points in a turn while climbing.
        turn_values: The most input values in a turn, which keeps wide rows in the cache.
        moves, span: A turn draws more random moves than it can try, from the reach over `span` to the reach.
        toll: This share of the step's cost is added to each move's, so that tiny moves do not use up turns.
        plateau: Moves without a gain, any of which may open the way for the next.
        retreats: The shares of a change that a retreat may keep.
        converged: A retreat that saves a smaller share of the cost is the last.
        undone: Shares of the best point's changes that a restart takes back.
        reaches: Of a restart, relative to the best length. A longer climb may retreat to a nearer point.
        progress: A smaller gain does not renew the search's patience.
        sparsity: Random sparse steps change 1 / this many features on average.
    """

    tries: int = 64
    turn_values: int = 200_000
    moves: int = 512
    span: float = 30
    toll: float = 0.003
    plateau: int = 3
    retreats: tuple[float, ...] = tuple(1 - 0.5**k for k in (0, 1, 2, 3, 5, 7, 10))
    converged: float = 1e-5
    undone: tuple[float, ...] = (0.2, 0.5, 1)
    reaches: tuple[float, ...] = (0.9, 1, 1.3)
    progress: float = 0.995
    sparsity: float = 0.4


SETTINGS = CoordinateSettings()


@dataclass
class _Row:
    x: FloatArray
    perturbation: Perturbation
    rng: np.random.Generator
    best: FloatArray
    distance: float

    def cost(self, columns: IntArray, changes: FloatArray, scale: float) -> FloatArray:
        return coordinate_cost(self.perturbation.norm, self.perturbation.sizes_of(columns, changes) / scale)

    def costs(self, step: FloatArray, scale: float) -> FloatArray:
        return self.cost(np.arange(len(step)), step, scale)


def search_coordinates(problem: Problem, ask: Answers, starts: Any, queries: int, patience: int) -> None:
    """Improve on each row's point with at most `queries`, stopping after `patience` climbs in vain.

    `starts` are further (rows, starts) steps to retreat from. Labels alone give no slope to climb, so they
    are only retreated on.
    """
    x, best = (to_numpy(v).astype(np.float64) for v in (problem.x, problem.point))
    perturbation = problem.spec.perturbation
    distance, starts = to_numpy(problem.upper), to_numpy(starts)
    rows = [
        _Row(x[i], perturbation, rng, best[i], float(distance[i]))
        for i, rng in enumerate(problem.generators(Stream.COORDINATES))
    ]
    patience = 0 if ask is by_labels else patience
    searches = {i: _search(row, x[i] + starts[i], patience) for i, row in enumerate(rows)}
    answers: dict[int, Any] = dict.fromkeys(searches)
    spent = np.zeros(len(rows), np.int64)
    while True:
        asked, wanted = {}, to_numpy(problem.open)
        for i, answer in answers.items():
            try:
                points = searches[i].send(answer)
            except StopIteration:
                continue
            if wanted[i] and spent[i] + len(points) < queries:
                asked[i] = points
                spent[i] += len(points) + 1  # one more, should a better point need checking
                problem.queries[i] += len(points)
        if not asked:
            return
        answers = _answer(problem, ask, rows, asked)


def _answer(
    problem: Problem, ask: Answers, rows: list[_Row], asked: dict[int, FloatArray]
) -> dict[int, FloatArray]:
    """Margins, positive exactly where the prediction flips. Nearer points are recorded on the way."""
    model, sizes = problem.model, [len(points) for points in asked.values()]
    batch = problem.array(np.concatenate(list(asked.values()), dtype=to_numpy(problem.x[:1]).dtype))
    margins = to_numpy(ask(problem, batch, problem.failure[model.device.put(np.repeat(list(asked), sizes))]))
    answers = dict(zip(asked, np.split(margins, np.cumsum(sizes)[:-1]), strict=True))
    better = {}
    for i, points in asked.items():
        flipped = points[answers[i] > 0]
        lengths = rows[i].perturbation.length(flipped - rows[i].x)
        if lengths.min(initial=np.inf) < rows[i].distance * (1 - 1e-6):
            rows[i].best = better[i] = flipped[lengths.argmin()]
            rows[i].distance = float(lengths.min())
    if better:
        points = np.array(list(better.values()))
        steps = points - [rows[i].x for i in better]
        # A step along one feature meets a face of a box. Any other meets an edge, which has no normal.
        normals = np.where((np.count_nonzero(steps, axis=1) == 1)[:, None], np.sign(steps), 0)
        problem.try_points(np.array(list(better)), points, normals)
    return answers


def _search(row: _Row, starts: FloatArray, patience: int) -> Search:
    first = [row.best] if np.isfinite(row.distance) else []
    climbed = None
    if patience:
        climbed = yield from _climb(row, row.x, None, row.distance)
    # Retreating from a start is slow when it differs from x in many features.
    if climbed is None or len(row.x) <= FEW_FEATURES:
        first += [row.perturbation.project(row.x, start) for start in starts if (start != row.x).any()]
    if climbed is not None:
        first = [climbed, *first] if len(row.x) <= FEW_FEATURES else [climbed]
    for point in first:
        yield from _retreat(row, point)
    failures = 0
    while failures < patience and 0 < row.distance < np.inf:
        before, step = row.distance, row.best - row.x
        cost = row.costs(step, before) ** 0.5
        banned = row.rng.choice(len(step), p=cost / cost.sum())
        point = np.where(row.rng.random(len(step)) < row.rng.choice(SETTINGS.undone), row.x, row.best)
        point[banned] = row.x[banned]
        point = yield from _climb(row, point, banned, before * row.rng.choice(SETTINGS.reaches))
        if point is None and len(row.x) <= FEW_FEATURES:
            point = yield from _scatter(row)
        if point is not None:
            yield from _retreat(row, point)
        failures = 0 if row.distance < SETTINGS.progress * before else failures + 1


def _climb(row: _Row, point: FloatArray, banned: int | None, reach: float) -> Search:
    """A flipped point within `reach` that leaves the banned feature alone, or None."""
    (margin,) = yield point[None]
    stalls = 0
    scale = reach if 0 < reach < np.inf else float(np.abs(row.perturbation.sizes(row.x)).max()) or 1.0
    promising: tuple[Any, Any] = np.zeros(0, np.int64), np.zeros(0)
    while margin <= 0:
        columns, values = _random_moves(row, point, scale)
        # The runners-up of the last turn are tried again, at full and at half length.
        columns = np.concatenate([promising[0], promising[0], columns])
        halves = (promising[1] + point[promising[0]]) / 2
        values = row.perturbation.onward(
            row.x, point, columns, np.concatenate([promising[1], halves, values])
        )
        step, changes = point - row.x, values - row.x[columns]
        cost = row.cost(columns, changes, scale) - row.cost(columns, step[columns], scale)
        sizes = row.perturbation.sizes_of(columns, changes)
        cost = np.maximum(cost, 0) + 1e-9 + SETTINGS.toll * row.costs(step, scale).sum()
        usable = np.flatnonzero((columns != banned) & (values != point[columns]) & (np.abs(sizes) < reach))
        ranked = usable[: 4 * SETTINGS.tries]
        lengths = lengths_after(
            row.perturbation.norm, row.perturbation.sizes(step), columns[ranked], sizes[ranked]
        )
        ranked = ranked[lengths < reach]
        ranked = ranked[: _turn_size(row, SETTINGS.tries)]
        if len(ranked) == 0:
            return None
        columns, values, cost = columns[ranked], values[ranked], cost[ranked]
        points = _changed(point, columns, values)
        gain = (yield points) - margin
        order = np.argsort(-gain / cost, kind="stable")
        if gain[order[0]] <= 0:
            stalls += 1
        if stalls > SETTINGS.plateau:
            return None
        if gain[order[0]] >= 0:
            point, margin = points[order[0]], margin + gain[order[0]]
        runners = order[gain[order] > 0][1 : 1 + SETTINGS.tries // 8]
        promising = columns[runners], values[runners]
    return point


def _random_moves(row: _Row, point: FloatArray, reach: float) -> tuple[IntArray, FloatArray]:
    """Features, and values to give them."""
    units = np.broadcast_to(row.perturbation.geometry.reach, point.shape)
    columns = row.rng.choice(np.flatnonzero(units) if units.any() else 1, SETTINGS.moves)
    sizes = row.rng.choice([-reach, reach], len(columns)) * SETTINGS.span ** -row.rng.random(len(columns))
    return columns, point[columns] + sizes * units[columns]


def _scatter(row: _Row) -> Search:
    """A flipped point among random sparse steps just shorter than the best, or None.

    It finds cells that no gain in margin leads to.
    """
    shape = SETTINGS.tries, len(row.x)
    ranks = row.rng.random(shape).argsort(axis=1)
    steps = row.rng.standard_normal(shape) * (
        ranks < row.rng.geometric(SETTINGS.sparsity, (SETTINGS.tries, 1))
    )
    steps *= SETTINGS.progress**2 * row.distance / row.perturbation.norm.length(steps)[:, None]
    points = row.perturbation.project(row.x, row.x + row.perturbation.from_units(steps))
    margins = yield points
    return points[margins.argmax()] if margins.max() > 0 else None


def _retreat(row: _Row, point: FloatArray) -> Search:
    """Move features back towards x for as long as the prediction stays flipped."""
    while len(support := np.flatnonzero(point != row.x)):
        size = _turn_size(row, 8 * SETTINGS.tries)
        support = row.rng.permutation(support)[:size]
        options = (
            row.x[support, None] + SETTINGS.retreats[: size // len(support)] * (point - row.x)[support, None]
        )
        columns, values = np.repeat(support, options.shape[1]), options.ravel()
        # A value between whole steps keeps the crossing that it was meant to keep.
        values, step = row.perturbation.onward(row.x, row.x, columns, values), point - row.x
        scale = np.abs(row.perturbation.sizes(step)).max() or 1.0
        saving = row.cost(columns, step[columns], scale)
        saving -= row.cost(columns, values - row.x[columns], scale)
        fresh = (np.diff(values, prepend=np.inf) != 0) | (np.diff(columns, prepend=-1) != 0)
        columns, values, saving = (v[fresh & (saving > 0)] for v in (columns, values, saving))
        answers = yield np.concatenate([point[None], _changed(point, columns, values)])
        loss = np.maximum(answers[0] - answers[1:], 0) + 1e-9
        order = np.argsort(-saving / loss, kind="stable")
        order = order[answers[1:][order] > 0]
        order = order[np.sort(np.unique(columns[order], return_index=True)[1])]
        if len(order) == 0:
            return
        # Each of these holds alone, so take them together in order, as far as the flip lasts.
        points = _changed(point, columns[order], values[order])
        for k in range(1, len(order)):
            points[k:, columns[order[k - 1]]] = values[order[k - 1]]
        point = points[0]
        if len(order) > 1:
            margins = yield points[1:]
            point = points[np.flatnonzero(np.append(True, margins > 0))[-1]]
        if saving[order].sum() < SETTINGS.converged:
            return


def _changed(point: FloatArray, columns: IntArray, values: FloatArray) -> FloatArray:
    points = np.tile(point, (len(columns), 1))
    points[np.arange(len(columns)), columns] = values
    return points


def _turn_size(row: _Row, wanted: int) -> int:
    return max(8, min(wanted, SETTINGS.turn_values // len(row.x)))
