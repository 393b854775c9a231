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


@dataclass(frozen=True, kw_only=True)
class _Round:
    tracks: int
    share: float  # of the passes
    step_sizes: tuple[float, float]  # the first and the last, as parts of the way to the projection
    noise: float  # its l2 length at the start, relative to the step's
    slack: float  # a track this many times longer than the best is replaced by a copy of the best


# Successive halving: every rival gets a short look, the best few are annealed, and one is polished.
_ROUNDS = (
    _Round(tracks=9, share=0.22, step_sizes=(0.7, 0.2), noise=0.7, slack=math.inf),
    _Round(tracks=4, share=0.26, step_sizes=(0.6, 0.1), noise=4.0, slack=1.5),
    _Round(tracks=3, share=0.22, step_sizes=(0.6, 0.08), noise=5.0, slack=1.1),
    _Round(tracks=2, share=0.17, step_sizes=(0.4, 0.04), noise=2.0, slack=1.03),
    _Round(tracks=1, share=0.13, step_sizes=(0.15, 0.01), noise=0.0, slack=1.0),
)
_PASSES = 470  # for each row at effort 1; probing and confirming keep the total within 500
_NOISY_SHARE = 0.65  # of a round; its other steps settle, so that tracks can be ranked
_NOISE_SCALES = (1, 0.4, 2, 1.4)  # copies of one track get unlike noise, as networks differ in what helps
_NOISY_FEATURES = 200  # with fewer, much of the noise would point across the boundary, so there is less
_WINDOWS, _STRIDES = 4099, (331, 97)  # noise is a window on one draw; primes keep windows from repeating
_AVERAGING = (0.1, 1.5, 0.5)  # a new gradient's weight: its least, its multiple of the step size, its most
_TRUST = 4  # a projection is at most this many times the track's length
_RESCALING = (0.7, 1.4)  # the most that one step shrinks or stretches to meet its plane
_OVERSHOOTS = (1e-4, 1e-4, 4e-4, 2e-3, 1e-2, 0.05, 0.3)  # growing, so that rounding cannot stop a landing
_MISLED = 1.5  # a point this many times farther than the gradients promised discredits them
_BATCH_VALUES = 600_000  # keeps a network's activations in the cache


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


def search_gradients(problem: Problem) -> None:
    """Rows whose gradients vanish or mislead are left for the next attack."""
    xp, d, passes = problem.xp, problem.x.shape[1], int(_PASSES * problem.question.run.effort)
    tracks = _first_steps(problem, max(2, min(32, passes // 16)))
    if not xp.any(tracks.step != 0) and not xp.any(tracks.estimate == 0):
        return
    passes -= tracks.rival.shape[1] + len(_OVERSHOOTS)
    noise = problem.array(np.stack([rng.standard_normal(d + _WINDOWS) for rng in problem.generators(0)]))
    for number, plan in enumerate(_ROUNDS):
        share = int(plan.share * passes)
        width = max(1, min(plan.tracks, share // 5, tracks.rival.shape[1] if number == 0 else plan.tracks))
        tracks = tracks.best(problem, width, plan.slack)
        if number == 0:  # the tangent planes at x are too rough to compete with later estimates
            tracks.estimate = xp.full_like(tracks.estimate, xp.inf)
        _descend(problem, tracks, plan, share // width, noise)
    _land(problem, tracks)
    problem.searched |= (problem.upper / _MISLED <= tracks.estimate[:, 0]) & xp.isfinite(problem.upper)


def _first_steps(problem: Problem, n_rivals: int) -> _Tracks:
    """Steps towards the tangent planes at x of the highest-scoring rivals."""
    xp = problem.xp
    scores = problem.model.scores(problem.x)
    problem.queries += 1
    ranked = xp.argsort(xp.where(problem.threat.rivals(scores.shape[1]), -scores, xp.inf), axis=1)
    rivals = ranked[:, : min(n_rivals, scores.shape[1] - 1)]
    points = xp.broadcast_to(problem.x[:, None], (*rivals.shape, problem.x.shape[1]))
    margin, w = _linearise(problem, points, rivals)
    steps = problem.shorten(problem.least_steps(w, -margin), problem.farthest[:, None])
    estimate = xp.where(xp.any(w != 0, axis=2), problem.threat.length(steps), xp.inf)
    return _Tracks(rivals, steps, estimate)


def _descend(problem: Problem, tracks: _Tracks, plan: _Round, n_steps: int, noise: Array) -> None:
    """Run one round, leaving in `tracks` the best step that each came by."""
    xp, (_, width, d) = problem.xp, tracks.step.shape
    x, step, w = problem.x[:, None], tracks.step, None
    noise_sd = problem.array(
        plan.noise / math.sqrt(max(d, _NOISY_FEATURES)) * np.resize(_NOISE_SCALES, width)
    )
    for i in range(n_steps):
        progress = i / max(1, n_steps - 1)
        step_size = plan.step_sizes[0] * (plan.step_sizes[1] / plan.step_sizes[0]) ** progress
        annealing = max(0.0, 1 - progress / _NOISY_SHARE) if plan.noise and n_steps > 1 else 0.0
        points = problem.at(step)
        step = points - x
        if annealing:
            offsets = [
                (_STRIDES[0] * (i * width + k + _STRIDES[1] * n_steps)) % _WINDOWS for k in range(width)
            ]
            draws = xp.stack([noise[:, offset : offset + d] for offset in offsets], axis=1)
            size = annealing * noise_sd * xp.linalg.vector_norm(step, axis=2)
            noisy = problem.project(points + size[..., None] * draws)
            margin, gradient = _linearise(problem, noisy, tracks.rival)
            margin = margin - xp.vecdot(gradient, noisy - points)
        else:
            margin, gradient = _linearise(problem, points, tracks.rival)
        length = problem.threat.length(step)
        if not annealing:
            _record(problem, tracks, step, length, margin, xp.vecdot(gradient, step))
        w = (
            gradient
            if w is None
            else w + max(_AVERAGING[0], min(_AVERAGING[1] * step_size, _AVERAGING[2])) * (gradient - w)
        )
        gap = xp.vecdot(w, step) - margin
        limit = xp.minimum(_TRUST * length, problem.farthest[:, None])
        step = step + step_size * (problem.shorten(problem.least_steps(w, gap), limit) - step)
        along = xp.vecdot(w, step)
        wanted = xp.clip(gap, _RESCALING[0] * along, _RESCALING[1] * along)
        step = step * (xp.where(along > 0, wanted, 1) / xp.where(along > 0, along, 1))[..., None]


def _record(
    problem: Problem, tracks: _Tracks, step: Array, length: Array, margin: Array, slope: Array
) -> None:
    """Keep the steps that promise the nearest boundary, trusting a long extrapolation less."""
    xp = problem.xp
    usable = xp.abs(margin) < 1e6 * slope
    missing = -xp.where(usable, margin, 0) / xp.where(usable, slope, 1)
    estimate = xp.where(usable, length * (1 + missing + missing**2), xp.inf)
    estimate = xp.where(margin > 0, xp.minimum(estimate, length), estimate)
    better = (estimate < tracks.estimate) | xp.isinf(tracks.estimate)
    tracks.estimate = xp.where(better, estimate, tracks.estimate)
    tracks.step = xp.where(better[..., None], step, tracks.step)


def _land(problem: Problem, tracks: _Tracks) -> None:
    """Newton's steps from the best track onto the boundary, overshooting more each time."""
    xp, x, step = problem.xp, problem.x[:, None], tracks.step
    precision = float(np.finfo(problem.model.dtype).eps)
    for overshoot in _OVERSHOOTS:
        points = problem.at(step)
        step = points - x
        margin, w = _linearise(problem, points, tracks.rival)
        rounding = 2 * precision * xp.sqrt(xp.sum((w * points) ** 2, axis=2))
        gap = overshoot * xp.abs(xp.vecdot(w, step)) + rounding - margin
        onward = problem.threat.least_step(points, w, gap)[0]
        limit = xp.where(tracks.estimate > 0, xp.minimum(tracks.estimate, problem.farthest[:, None]), xp.inf)
        along = xp.vecdot(w, step)
        past = (gap < 0) & (along > -2 * gap)
        back = xp.where(past, gap, 0) / xp.where(past, along, 1)
        step = step + problem.shorten(onward, limit) + back[..., None] * step


def _linearise(problem: Problem, points: Array, rivals: Array) -> tuple[Array, Array]:
    """Margins and their gradients at (rows, tracks) points, which are offered where the rival wins."""
    xp, (n, width, d) = problem.xp, points.shape
    flat, own, rival = (
        xp.reshape(points, (-1, d)),
        xp.repeat(problem.threat.own, width),
        xp.reshape(rivals, (-1,)),
    )
    batch = max(1, _BATCH_VALUES * problem.model.device.batch_scale // d)
    parts = [
        problem.model.gradient(flat[i : i + batch], own[i : i + batch], rival[i : i + batch])
        for i in range(0, n * width, batch)
    ]
    scores, w = parts[0] if len(parts) == 1 else (xp.concat(list(part)) for part in zip(*parts, strict=True))
    problem.queries += width
    index, scores = xp.arange(n * width, device=flat.device), like(scores, flat)
    margin = xp.reshape(scores[index, rival] - scores[index, own], (n, width))
    w = xp.reshape(w, points.shape)
    # A margin within the scores' rounding might not survive another batch size or runtime.
    rounding = max(float(np.finfo(problem.model.dtype).eps), 1e-12) * xp.abs(scores[index, own])
    problem.offer(points, margin > xp.reshape(rounding, margin.shape), w)
    return margin, w
