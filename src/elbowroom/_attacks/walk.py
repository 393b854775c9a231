"""The search from labels or scores alone: a walk along the boundary, steered by probes across it.

A track holds a step s to the boundary and an estimate w of the normal there. Probes around x + s lie in
the plane that w predicts, so each answer is close to a fair coin and tells only about the error of w. The
track then moves towards the shortest step to the corrected plane. The share of probes that flipped says
whether s is too long or too short, so no queries go on bisection until a round ends and tracks are ranked.
"""

import math
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter

from elbowroom._arrays import Array, like, unit
from elbowroom._attacks.answers import Answers, by_labels
from elbowroom._attacks.rays import bisect
from elbowroom._norm import Norm
from elbowroom._problem import Problem
from elbowroom._statistics import row_generator

TRACKS = 4
_ROUNDS = ((TRACKS, 0.3), (2, 0.25), (1, 0.45))  # tracks, and their share of the queries
_HALVINGS = 12
_BATCH_VALUES = 400_000
_PATTERN_OFFSETS = 2**17


@dataclass
class _Tracks:
    """Each is (rows, tracks, ...). Steps and normals are in the perturbation's units."""

    step: Array
    normal: Array
    gain: Array  # the share by which a step is rescaled when all its probes agree
    balance: Array  # the last probes' mean answer, from -1 (none flipped) to 1

    def __getitem__(self, which: object) -> "_Tracks":
        return _Tracks(*(getattr(self, field.name)[which] for field in fields(self)))


def walk(problem: Problem, answers: Answers, steps: Array, queries: int) -> None:
    """Shorten (rows, starts) steps to the boundary, with at most `queries` for each row."""
    xp, raw, window = problem.xp, problem.perturbation.from_units, problem.x.shape[1]
    d, steps = problem.perturbation.n_movable(window), raw(steps, -1)
    n_probes = min(30, 10 + d // 5)
    patterns, freedom = _patterns(problem)
    offsets = row_generator(problem.spec.run.seed, np.zeros(0), 3)
    zeros = xp.zeros_like(steps[..., 0])
    tracks, spent = _Tracks(steps, unit(steps), zeros + 0.5 / math.sqrt(max(freedom, 30)), zeros), 100
    for width, share in _ROUNDS:
        order = xp.argsort(problem.perturbation.norm.length(tracks.step), axis=1)[:, :width]
        tracks = tracks[problem.rows[:, None], order]
        allowed = int(share * queries) // order.shape[1] - _HALVINGS
        if allowed < 0:
            continue
        for _ in range(allowed // n_probes):
            # A running mean while the normal is mostly unknown, and a faster decay once it is close.
            unknown = max(freedom, 40) / spent
            turn = min(math.sqrt(unknown), 1.8 * unknown)
            # Wide enough that a turn leaves the track within the probes' reach of the boundary.
            spread = min(1.3 * turn * n_probes / max(freedom, n_probes), 1.5 / math.sqrt(d), 0.3)
            noise = xp.stack(
                [patterns[k : k + window] for k in offsets.integers(_PATTERN_OFFSETS, size=n_probes)]
            )
            error, balance = _probe(problem, answers, tracks, spread * noise)
            _advance(
                problem, tracks, error * (turn / spread / math.sqrt(d * max(freedom, n_probes))), balance
            )
            spent += n_probes
        scale = bisect(problem, raw(tracks.step), 0.5, 1.5, _HALVINGS, raw(tracks.normal, -1))
        tracks.step = raw(problem.allowed(scale * raw(tracks.step)), -1)


def _patterns(problem: Problem) -> tuple[Array, float]:
    """A long run of noise whose windows serve as probes, and about how many directions they span.

    A large image has more pixels than there are queries, so its noise is smooth along the spatial axes.
    """
    shape, d = problem.spec.shape, problem.x.shape[1]
    spatial = [size >= 16 for size in shape]
    blur = (d / 784) ** 0.25 if sum(spatial) >= 2 and d > 2000 else 0
    copies = math.ceil(_PATTERN_OFFSETS / d) + 1
    noise = row_generator(problem.spec.run.seed, np.zeros(0), 2).standard_normal((copies, *shape))
    if blur:
        noise = gaussian_filter(noise, [0, *(0.6 * blur * np.array(spatial))], mode="wrap")
    return problem.array(noise.ravel() / noise.std()), problem.perturbation.n_movable(d) / max(1, blur) ** 2


def _probe(problem: Problem, answers: Answers, tracks: _Tracks, noise: Array) -> tuple[Array, Array]:
    """Each track's probes summed with their answers as weights, relative to its length; and its balance."""
    xp, (n, width, d) = problem.xp, tracks.step.shape
    n_probes, raw = noise.shape[0], problem.perturbation.from_units
    centres, steps, normals = (
        xp.reshape(v, (n * width, 1, d)) for v in (problem.at(raw(tracks.step)), tracks.step, tracks.normal)
    )
    length, along = Norm(2).length(steps)[..., None], xp.vecdot(normals, steps)[..., None]
    slide = steps / xp.where(along > 0, along, xp.inf)
    rows, errors, balances = xp.repeat(problem.rows, width), [], []
    batch = max(1, _BATCH_VALUES * problem.model.device.batch_scale // (n_probes * d))
    for part in (slice(i, i + batch) for i in range(0, n * width, batch)):
        project = partial(problem.perturbation.project, problem.x[rows[part], None])
        moves = raw(project(centres[part] + raw(length[part] * noise)) - centres[part], -1)
        moves -= (moves @ normals[part].mT) * slide[part]
        points = xp.reshape(project(centres[part] + raw(moves)), (-1, d))
        lead = answers(problem, points, problem.failure[xp.repeat(rows[part], n_probes)])
        lead = xp.reshape(like(lead, points), (-1, n_probes))
        centred = lead - xp.mean(lead, axis=1, keepdims=True)
        # Scores come in any unit, so they are scaled to weigh as much as labels.
        errors.append((centred if answers is by_labels else unit(centred) * n_probes**0.5)[:, None] @ moves)
        balances.append(xp.mean(2 * like(lead > 0, points) - 1, axis=1))
    problem.queries += width * n_probes
    error = xp.concat(errors) / xp.where(length > 0, length, 1)
    return xp.reshape(error, (n, width, d)), xp.reshape(xp.concat(balances), (n, width))


def _advance(problem: Problem, tracks: _Tracks, correction: Array, balance: Array) -> None:
    xp, step, l2, raw = problem.xp, tracks.step, Norm(2), problem.perturbation.from_units
    tracks.normal = w = unit(tracks.normal + correction)
    towards = raw(problem.least_steps(raw(w, -1), xp.vecdot(w, step)), -1) - step
    # Away from p = 2 the shortest step jumps with w, so the track turns no faster than its normal.
    far, trusted = l2.length(towards), l2.length(correction) * l2.length(step)
    step = step + (xp.minimum(trusted, far) / xp.where(far > 0, far, 1))[..., None] * towards
    agreement = balance * tracks.balance
    tracks.gain = xp.clip(tracks.gain * xp.exp(0.7 * agreement - 0.03), 1e-5, 0.2)
    tracks.balance = balance
    step = step * (1 - tracks.gain * balance)[..., None]
    step = problem.shorten(raw(step), 4 * problem.upper[:, None])
    tracks.step = raw(problem.allowed(step), -1)
