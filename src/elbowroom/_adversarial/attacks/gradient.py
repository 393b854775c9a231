"""The search for models with gradients: repeated exact projection on an averaged tangent plane.

A track follows one rival class. At the step s, the margin m = score[rival] - score[own] and the running
average w of its gradients give the half space {t : w.t >= w.s - m}. The track moves part of the way to
the shortest step into that half space, as in Frank-Wolfe, and is then rescaled onto its plane. Averaging
settles on the kinks of ReLU networks, where nearest points usually lie. Tracks race in rounds, and noise
early in a round smooths over shallow local minima.
"""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._adversarial.problem import Problem
from elbowroom._arrays import Array, like
from elbowroom._models import Differentiable


@dataclass(frozen=True)
class _Round:
    tracks: int
    share: float  # of the passes
    moves: tuple[float, float]  # the part of the way that the first and the last step go
    noise: float  # its l2 length at the start, relative to the step's
    slack: float  # a track this many times longer than the best is replaced by a copy of the best


_ROUNDS = (
    _Round(9, 0.22, (0.7, 0.2), 0.7, math.inf),
    _Round(4, 0.26, (0.6, 0.1), 4.0, 1.5),
    _Round(3, 0.22, (0.6, 0.08), 5.0, 1.1),
    _Round(2, 0.17, (0.4, 0.04), 2.0, 1.03),
    _Round(1, 0.13, (0.15, 0.01), 0.0, 1.0),
)
_LANDING = (1e-4, 1e-4, 4e-4, 2e-3, 1e-2, 0.05, 0.3)
_NOISE_OFFSETS = 4099
_BATCH_VALUES = 600_000


@dataclass
class _Tracks:
    rival: Array  # (rows, tracks)
    step: Array  # (rows, tracks, features)
    estimate: Array  # (rows, tracks): the distance to the boundary along the step

    def best(self, problem: Problem, tracks: int, slack: float) -> "_Tracks":
        xp, rows = problem.xp, problem.rows[:, None]
        order = xp.argsort(self.estimate, axis=1)
        ranks = xp.arange(tracks, device=order.device) % order.shape[1]
        chosen, first = order[:, ranks], order[:, :1]
        if slack < math.inf:
            chosen = xp.where(
                self.estimate[rows, chosen] / slack <= self.estimate[rows, first], chosen, first
            )
        return _Tracks(self.rival[rows, chosen], self.step[rows, chosen], self.estimate[rows, chosen])


def search_gradients(problem: Problem, model: Differentiable, passes: int) -> Array:
    """Search with about `passes` gradient passes a row. Returns the rows that gradients did not serve."""
    xp, d = problem.xp, problem.x.shape[1]
    tracks = _first_steps(problem, model, max(2, min(32, passes // 16)))
    if not xp.any(tracks.step != 0) and not xp.any(tracks.estimate == 0):
        return problem.rows
    passes -= tracks.rival.shape[1] + len(_LANDING)
    noise = problem.array(
        np.stack([rng.standard_normal(d + _NOISE_OFFSETS) for rng in problem.generators(0)])
    )
    for number, plan in enumerate(_ROUNDS):
        share = int(plan.share * passes)
        width = max(1, min(plan.tracks, share // 5, tracks.rival.shape[1] if number == 0 else plan.tracks))
        tracks = tracks.best(problem, width, plan.slack)
        if number == 0:  # the tangent planes at x are too rough to compete with later estimates
            tracks.estimate = xp.full_like(tracks.estimate, xp.inf)
        _descend(problem, model, tracks, plan, share // width, noise)
    _land(problem, model, tracks)
    return problem.rows[~(problem.distance / 1.5 <= tracks.estimate[:, 0]) | xp.isinf(problem.distance)]


def _first_steps(problem: Problem, model: Differentiable, n_rivals: int) -> _Tracks:
    """Steps towards the tangent planes at x of the highest-scoring rivals."""
    xp = problem.xp
    scores = model.scores(problem.x)
    problem.queries += 1
    own = xp.arange(scores.shape[1], device=scores.device) == problem.own[:, None]
    rivals = xp.argsort(xp.where(own, xp.inf, -scores), axis=1)[:, : min(n_rivals, scores.shape[1] - 1)]
    points = xp.broadcast_to(problem.x[:, None], (*rivals.shape, problem.x.shape[1]))
    margin, w = _linearise(problem, model, points, rivals)
    steps = problem.shorten(problem.least_steps(w, -0.7 * margin), problem.farthest[:, None])
    estimate = xp.where(xp.any(w != 0, axis=2), problem.norm.length(steps) / 0.7, xp.inf)
    return _Tracks(rivals, steps, estimate)


def _descend(
    problem: Problem, model: Differentiable, tracks: _Tracks, plan: _Round, n_steps: int, noise: Array
) -> None:
    """Run one round, leaving in `tracks` the best step that each came by."""
    xp, (_, width, d) = problem.xp, tracks.step.shape
    x, step, w = problem.x[:, None], tracks.step, None
    # With few features, much of the noise would point across the boundary, so there is less of it.
    loudness = problem.array(plan.noise / math.sqrt(max(d, 200)) * np.resize([1, 0.4, 2, 1.4], width))
    for i in range(n_steps):
        progress = i / max(1, n_steps - 1)
        move = plan.moves[0] * (plan.moves[1] / plan.moves[0]) ** progress
        fading = max(0.0, 1 - progress / 0.65) if plan.noise and n_steps > 1 else 0.0
        points = problem.at(step)
        step = points - x
        if fading:
            offsets = [(331 * (i * width + k + 97 * n_steps)) % _NOISE_OFFSETS for k in range(width)]
            shake = xp.stack([noise[:, offset : offset + d] for offset in offsets], axis=1)
            size = fading * loudness * xp.linalg.vector_norm(step, axis=2)
            shaken = problem.clip(points + size[..., None] * shake)
            margin, gradient = _linearise(problem, model, shaken, tracks.rival)
            margin = margin - xp.vecdot(gradient, shaken - points)
        else:
            margin, gradient = _linearise(problem, model, points, tracks.rival)
        length = problem.norm.length(step)
        if not fading:
            _record(problem, tracks, step, length, margin, xp.vecdot(gradient, step))
        w = gradient if w is None else w + max(0.1, min(0.5, 1.5 * move)) * (gradient - w)
        gap = xp.vecdot(w, step) - margin
        limit = xp.minimum(4 * length, xp.minimum(3 * problem.distance, problem.farthest)[:, None])
        step = step + move * (problem.shorten(problem.least_steps(w, gap), limit) - step)
        along = xp.vecdot(w, step)
        stretch = xp.where(along > 0, xp.clip(gap, 0.7 * along, 1.4 * along), 1) / xp.where(
            along > 0, along, 1
        )
        step = step * stretch[..., None]


def _record(
    problem: Problem, tracks: _Tracks, step: Array, length: Array, margin: Array, slope: Array
) -> None:
    """Keep the steps that promise the nearest boundary, trusting a long extrapolation less."""
    xp = problem.xp
    usable = xp.abs(margin) < 1e6 * slope
    missing = -xp.where(usable, margin, 0) / xp.where(usable, slope, 1)
    estimate = xp.where(usable, length * (1 + missing + 0.3 * xp.abs(missing) + missing**2), xp.inf)
    estimate = xp.where(margin > 0, xp.minimum(estimate, length), estimate)
    better = (estimate < tracks.estimate) | xp.isinf(tracks.estimate)
    tracks.estimate = xp.where(better, estimate, tracks.estimate)
    tracks.step = xp.where(better[..., None], step, tracks.step)


def _land(problem: Problem, model: Differentiable, tracks: _Tracks) -> None:
    """Newton's steps from the best track onto the boundary, overshooting more each time."""
    xp, x, step = problem.xp, problem.x[:, None], tracks.step
    precision = float(np.finfo(model.dtype).eps)
    for overshoot in _LANDING:
        points = problem.at(step)
        step = points - x
        margin, w = _linearise(problem, model, points, tracks.rival)
        rounding = 2 * precision * xp.sqrt(xp.sum((w * points) ** 2, axis=2))
        gap = overshoot * xp.abs(xp.vecdot(w, step)) + rounding - margin
        onward = problem.least_steps(w, gap, start=points)
        limit = xp.where(tracks.estimate > 0, xp.minimum(tracks.estimate, problem.farthest[:, None]), xp.inf)
        along = xp.vecdot(w, step)
        past = (gap < 0) & (along > -2 * gap)
        back = xp.where(past, gap, 0) / xp.where(past, along, 1)
        step = step + problem.shorten(onward, limit) + back[..., None] * step


def _linearise(problem: Problem, model: Differentiable, points: Array, rivals: Array) -> tuple[Array, Array]:
    """Margins and their gradients at (rows, tracks) points, which are offered where the rival wins."""
    xp, (n, width, d) = problem.xp, points.shape
    flat, own, rival = xp.reshape(points, (-1, d)), xp.repeat(problem.own, width), xp.reshape(rivals, (-1,))
    batch = max(1, _BATCH_VALUES * problem.batch_scale // d)
    parts = [
        model.gradient(flat[i : i + batch], own[i : i + batch], rival[i : i + batch])
        for i in range(0, n * width, batch)
    ]
    scores, w = parts[0] if len(parts) == 1 else (xp.concat(list(part)) for part in zip(*parts, strict=True))
    problem.queries += width
    index, scores = xp.arange(n * width, device=flat.device), like(scores, flat)
    margin = xp.reshape(scores[index, rival] - scores[index, own], (n, width))
    w = xp.reshape(w, points.shape)
    # A margin within the scores' rounding might not survive another batch size or runtime.
    rounding = max(float(np.finfo(model.dtype).eps), 1e-12) * xp.abs(scores[index, own])
    problem.offer(points, margin > xp.reshape(rounding, margin.shape), w)
    return margin, w
