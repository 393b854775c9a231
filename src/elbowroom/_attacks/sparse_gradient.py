"""The l0 attack for models with gradients: Frank-Wolfe steps over the points that change k features.

    maximise margin(x + s)  subject to  ||s||_0 <= k  and  low <= s <= high

A linear function is greatest where the k features that gain most are at an end of their range. Each track
keeps a running average of those vertices, and takes every second gradient there, where the model is smoother
than at a vertex. At the other turns it rounds the average to k features and asks the model. Once that
succeeds, k falls below the best count so far. Tracks start one for each rival, and race in rounds.
"""

from dataclasses import dataclass, fields

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, to_numpy
from elbowroom._attacks.sparse_random import finite_limits, prove_one_change
from elbowroom._problem import Problem, Stream


@dataclass(frozen=True)
class SparseSettings:
    """Chosen on two networks, on other rows than the benchmark's.

    Attributes:
        passes: For each row at effort 1.
        rounds: How many tracks go on, and their share of the passes.
        step_size: The weight of a new vertex in the average.
        memory: The weight of the earlier gradients against a new one.
        noise: The spread of the factors on the gains at the start of a round, which varies the vertices.
        sharpness: Of the smoothed backward pass, at the start and the end of a round.
        growth: The factor on k for as long as no point has succeeded.
        reach: Without bounds, a feature moves this many times the spread of the data.
        few_features: With no more than these, the random search follows.
    """

    passes: int = 480
    rounds: tuple[tuple[int, float], ...] = ((9, 0.2), (3, 0.3), (1, 0.5))
    step_size: float = 0.25
    memory: float = 0.6
    noise: float = 0.15
    sharpness: tuple[float, float] = (2, 10)
    growth: float = 1.3
    reach: float = 30
    few_features: int = 64


_SETTINGS = SparseSettings()


@dataclass
class _Tracks:
    """Each is (rows, tracks) or (rows, tracks, features)."""

    rival: IntArray
    start: FloatArray  # the margin at x
    slope: FloatArray  # the running average of the gradients
    average: FloatArray  # of the vertices, as a step
    count: FloatArray  # k
    estimate: FloatArray  # of the distance, by which tracks are ranked

    def best(self, n_tracks: int) -> "_Tracks":
        rows = np.arange(len(self.rival))[:, None]
        order = np.argsort(self.estimate, axis=1, kind="stable")[:, :n_tracks]
        return _Tracks(*(getattr(self, field.name)[rows, order] for field in fields(self)))


def attack_sparse_gradient(problem: Problem) -> None:
    prove_one_change(problem)
    low, high = finite_limits(problem, _SETTINGS.reach)
    x, passes = to_numpy(problem.given), _SETTINGS.passes * problem.spec.run.effort
    room = (low - x)[:, None], (high - x)[:, None]
    tracks, generators = _first_tracks(problem, room), problem.generators(Stream.SPARSE_GRADIENT)
    for n_tracks, share in _SETTINGS.rounds:
        tracks = tracks.best(n_tracks)
        n_turns = max(1, int(share * passes / tracks.rival.shape[1] / 2))
        for turn in range(n_turns):
            noise = np.stack([rng.standard_normal(tracks.slope.shape[1:]) for rng in generators])
            factors = np.exp(_SETTINGS.noise * (1 - turn / n_turns) * noise)
            first, last = _SETTINGS.sharpness
            _turn(problem, tracks, room, factors, first * (last / first) ** (turn / n_turns))
    # Swaps have no gradient, and among few features it is cheap to try every one.
    if x.shape[1] > _SETTINGS.few_features and not problem.spec.perturbation.discrete:
        problem.searched |= problem.xp.isfinite(problem.upper)


def _first_tracks(problem: Problem, room: tuple[FloatArray, FloatArray]) -> _Tracks:
    """One for each of the nearest rivals, with the k that its tangent plane at x needs."""
    x, _, failure = problem.on_host()
    scores = problem.model.scores(x)
    n_tracks = min(_SETTINGS.rounds[0][0], int(failure.possible(scores.shape[1])[0].sum()))
    rival = np.argsort(-failure.margins(scores), axis=1)[:, :n_tracks]
    still = np.zeros((*rival.shape, x.shape[1]))
    start, slope = _margins(problem, still, rival, _SETTINGS.sharpness[0])
    gained = np.cumsum(-np.sort(-slope * _ends(slope, room), axis=2), axis=2)
    count = 1.0 + np.sum(gained < -start[..., None], axis=2)
    return _Tracks(rival, start, slope, still, count, np.full(rival.shape, np.inf))


def _turn(
    problem: Problem,
    tracks: _Tracks,
    room: tuple[FloatArray, FloatArray],
    factors: FloatArray,
    sharpness: float,
) -> None:
    """One pass at the average of the vertices, and one at that average rounded to k features."""
    best = to_numpy(problem.upper)[:, None]
    tracks.count = np.clip(np.minimum(tracks.count, best - 1), 1, tracks.slope.shape[2])
    for rounded in (False, True):
        ends = _ends(tracks.slope, room)
        gains = tracks.slope * ends * factors
        vertex = _keep_greatest(ends, gains, tracks.count)
        weight = np.where(tracks.average.any(axis=2, keepdims=True), _SETTINGS.step_size, 1)
        step = tracks.average = tracks.average + weight * (vertex - tracks.average)
        if rounded:  # by how far each feature has gone to its end, and among equals by its gain
            used = np.divide(step, ends, out=np.zeros_like(step), where=ends != 0)
            ties = 1e-3 * gains / np.maximum(gains.max(axis=2, keepdims=True), 1e-300)
            step = _keep_greatest(ends, np.maximum(used, 0) + ties, tracks.count)
        margin, slope = _margins(problem, step, tracks.rival, sharpness)
        tracks.slope = slope + _SETTINGS.memory * (tracks.slope - slope)
    _adapt_count(problem, tracks, np.count_nonzero(step, axis=2), margin)


def _adapt_count(problem: Problem, tracks: _Tracks, changed: IntArray, margin: FloatArray) -> None:
    best = to_numpy(problem.upper)[:, None]
    gained = margin - tracks.start
    needed = np.divide(-changed * tracks.start, gained, out=np.full_like(gained, np.inf), where=gained > 0)
    tracks.estimate = np.minimum(tracks.estimate, needed)
    after_failure = np.where(np.isinf(best), np.ceil(_SETTINGS.growth * tracks.count), best - 1)
    tracks.count = np.where(margin > 0, np.floor((needed + changed) / 2), after_failure)


def _ends(slope: FloatArray, room: tuple[FloatArray, FloatArray]) -> FloatArray:
    """The step of each feature to the end of its range that raises the margin."""
    return np.where(slope > 0, room[1], room[0])


def _keep_greatest(steps: FloatArray, merit: FloatArray, count: FloatArray) -> FloatArray:
    """The steps of the `count` features with most merit, among those that have any."""
    least = np.take_along_axis(-np.sort(-merit, axis=2), count.astype(np.int64)[..., None] - 1, axis=2)
    return np.where((merit >= least) & (merit > 0), steps, 0)


def _margins(
    problem: Problem, steps: FloatArray, rival: IntArray, sharpness: float
) -> tuple[FloatArray, FloatArray]:
    """Each track's margin and its gradient. Points that succeed are offered."""
    xp, (_, n_tracks, d) = problem.xp, steps.shape
    points = problem.at(problem.array(steps))
    failure = problem.failure[xp.repeat(problem.rows, n_tracks)]
    rivals = problem.model.device.put(rival.ravel())
    scores, slope = problem.model.smoothed_gradient(
        xp.reshape(points, (-1, d)), failure.cotangent(rivals), sharpness
    )
    problem.queries += n_tracks
    problem.offer(points, xp.reshape(failure.margin(scores) > 0, rival.shape))
    margin = to_numpy(failure.margin(scores, rivals)).reshape(rival.shape)
    return margin, to_numpy(slope).astype(np.float64).reshape(steps.shape)
