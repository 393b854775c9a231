"""The walk along the boundary, from labels or scores alone, steered by probes across it.

A track holds a step s to the boundary and an estimate w of the normal there. As in HopSkipJump (Chen et al.
2020), random probes v around x + s correct it:

    w <- w + turn * sum over probes of (answer - mean answer) v

The probes lie in the plane that w predicts, so each answer is close to a fair coin and tells only about the
error of w. The track then moves towards the shortest step to the corrected plane. The share of probes that
succeeded says whether s is too long or too short, so no queries go on bisection until a round ends.
"""

import math
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter

from elbowroom._arrays import Array, like, unit
from elbowroom._attacks.answers import Answers, by_labels
from elbowroom._attacks.line_search import bisect
from elbowroom._norm import Norm
from elbowroom._problem import Problem, Stream
from elbowroom._statistics import row_generator


@dataclass(frozen=True)
class WalkSettings:
    """The constants of the walk.

    Attributes:
        rounds: How many of the shortest tracks go on, and their share of the queries.
        halvings: Of the bisection that ends a round.
        probes: The most for one step. With few features there are fewer.
        prior: The start's own direction weighs as much as this many probes.
        decay: Once the normal is nearly known, a turn is this times the directions over the probes so far.
        spread: The most that probes may spread, relative to the step.
        agreement, fading: A step's rescaling grows by the first while the probes keep erring to one side,
            and always shrinks by the second.
        smooth_from: An image with more features has more than there are queries, so its probes are blurred.
        windows: Probes are windows on one run of noise, at this many offsets.
        batch_values: Input values in one call.
    """

    rounds: tuple[tuple[int, float], ...] = ((4, 0.3), (2, 0.25), (1, 0.45))
    halvings: int = 12
    probes: int = 30
    prior: int = 100
    decay: float = 1.8
    spread: float = 0.3
    agreement: float = 0.7
    fading: float = 0.03
    smooth_from: int = 2000
    windows: int = 2**17
    batch_values: int = 400_000

    @property
    def tracks(self) -> int:
        return self.rounds[0][0]


SETTINGS = WalkSettings()


@dataclass
class _Tracks:
    """Each is (rows, tracks, ...). Steps and normals are in the perturbation's units."""

    step: Array
    normal: Array
    gain: Array  # the share by which a step is rescaled when all its probes agree
    balance: Array  # the last probes' mean answer, from -1 (none succeeded) to 1

    def __getitem__(self, which: object) -> "_Tracks":
        return _Tracks(*(getattr(self, field.name)[which] for field in fields(self)))


class _Probes:
    """Random moves, which are the same for every row, and how they are sized as the normal gets known."""

    def __init__(self, problem: Problem) -> None:
        shape, self._width = problem.spec.shape, problem.x.shape[1]
        self._xp, self._n_movable = problem.xp, problem.perturbation.n_movable(self._width)
        self.count = min(SETTINGS.probes, 10 + self._n_movable // 5)
        copies = math.ceil(SETTINGS.windows / self._width) + 1
        noise = row_generator(problem.spec.run.seed, np.zeros(0), Stream.PROBES).standard_normal(
            (copies, *shape)
        )
        self.directions = float(self._n_movable)  # about how many the probes span
        spatial = np.array(shape) >= 16
        if spatial.sum() >= 2 and self._width > SETTINGS.smooth_from:
            blur = (self._width / 784) ** 0.25
            noise = gaussian_filter(noise, [0, *(0.6 * blur * spatial)], mode="wrap")
            self.directions /= blur**2
        self._noise = problem.array(noise.ravel() / noise.std())
        self._offsets = row_generator(problem.spec.run.seed, np.zeros(0), Stream.PROBE_OFFSETS)
        self._spent = SETTINGS.prior

    def draw(self) -> tuple[Array, float]:
        """(probes, features) moves relative to a step's length, and the weight of their answers."""
        # A running mean while the normal is mostly unknown, and a faster decay once it is close.
        unknown = max(self.directions, 40) / self._spent
        turn = min(math.sqrt(unknown), SETTINGS.decay * unknown)
        self._spent += self.count
        # Wide enough that a turn leaves the track within the probes' reach of the boundary.
        spanned = max(self.directions, self.count)
        spread = min(1.3 * turn * self.count / spanned, 1.5 / math.sqrt(self._n_movable), SETTINGS.spread)
        offsets = self._offsets.integers(SETTINGS.windows, size=self.count)
        moves = self._xp.stack([self._noise[k : k + self._width] for k in offsets])
        return spread * moves, turn / spread / math.sqrt(self._n_movable * spanned)


def walk(problem: Problem, answers: Answers, starts: Array, queries: int) -> None:
    """Shorten (rows, starts, features) steps to the boundary, with at most `queries` for each row."""
    xp, from_units = problem.xp, problem.perturbation.from_units
    probes, steps = _Probes(problem), from_units(starts, -1)
    zeros = xp.zeros_like(steps[..., 0])
    tracks = _Tracks(steps, unit(steps), zeros + 0.5 / math.sqrt(max(probes.directions, 30)), zeros)
    for n_tracks, share in SETTINGS.rounds:
        shortest = xp.argsort(problem.perturbation.norm.length(tracks.step), axis=1)[:, :n_tracks]
        tracks = tracks[problem.rows[:, None], shortest]
        allowed = int(share * queries) // shortest.shape[1] - SETTINGS.halvings
        if allowed < 0:
            continue
        for _ in range(allowed // probes.count):
            moves, weight = probes.draw()
            error, balance = _probe(problem, answers, tracks, moves)
            _advance(problem, tracks, weight * error, balance)
        steps, normals = from_units(tracks.step), from_units(tracks.normal, -1)
        scale = bisect(problem, steps, 0.5, 1.5, SETTINGS.halvings, normals)
        tracks.step = from_units(problem.allowed(scale * steps), -1)


def _probe(problem: Problem, answers: Answers, tracks: _Tracks, noise: Array) -> tuple[Array, Array]:
    """Each track's probes summed with their answers as weights, relative to its length; and its balance."""
    xp, from_units = problem.xp, problem.perturbation.from_units
    n_rows, n_tracks, d = tracks.step.shape
    n_probes = len(noise)
    centres = xp.reshape(problem.at(from_units(tracks.step)), (-1, 1, d))
    steps = xp.reshape(tracks.step, (-1, 1, d))
    normals = xp.reshape(tracks.normal, (-1, 1, d))
    length = Norm(2).length(steps)[..., None]
    # A probe slides along the step into the predicted plane, which keeps it inside the bounds.
    along = xp.vecdot(normals, steps)[..., None]
    slide = steps / xp.where(along > 0, along, xp.inf)
    rows, errors, balances = xp.repeat(problem.rows, n_tracks), [], []
    size = max(1, SETTINGS.batch_values * problem.model.device.batch_scale // (n_probes * d))
    for first in range(0, n_rows * n_tracks, size):
        batch = slice(first, first + size)
        project = partial(problem.perturbation.project, problem.x[rows[batch], None])
        moves = from_units(project(centres[batch] + from_units(length[batch] * noise)) - centres[batch], -1)
        moves -= (moves @ normals[batch].mT) * slide[batch]
        points = xp.reshape(project(centres[batch] + from_units(moves)), (-1, d))
        margins = answers(problem, points, problem.failure[xp.repeat(rows[batch], n_probes)])
        margins = xp.reshape(like(margins, points), (-1, n_probes))
        weights = margins - xp.mean(margins, axis=1, keepdims=True)
        if answers is not by_labels:  # scores come in any unit, so they are scaled to weigh as much as labels
            weights = unit(weights) * n_probes**0.5
        errors.append(weights[:, None] @ moves)
        balances.append(xp.mean(2 * like(margins > 0, points) - 1, axis=1))
    problem.queries += n_tracks * n_probes
    error = xp.concat(errors) / xp.where(length > 0, length, 1)
    return xp.reshape(error, (n_rows, n_tracks, d)), xp.reshape(xp.concat(balances), (n_rows, n_tracks))


def _advance(problem: Problem, tracks: _Tracks, correction: Array, balance: Array) -> None:
    xp, from_units, l2 = problem.xp, problem.perturbation.from_units, Norm(2)
    step, normal = tracks.step, unit(tracks.normal + correction)
    towards = from_units(problem.least_steps(from_units(normal, -1), xp.vecdot(normal, step)), -1) - step
    # Away from p = 2 the shortest step jumps with w, so the track turns no faster than its normal.
    far = l2.length(towards)
    trusted = l2.length(correction) * l2.length(step)
    step = step + (xp.minimum(trusted, far) / xp.where(far > 0, far, 1))[..., None] * towards
    growth = xp.exp(SETTINGS.agreement * balance * tracks.balance - SETTINGS.fading)
    tracks.gain = xp.clip(tracks.gain * growth, 1e-5, 0.2)
    step = step * (1 - tracks.gain * balance)[..., None]
    step = problem.shorten(from_units(step), 4 * problem.upper[:, None])
    tracks.step = from_units(problem.allowed(step), -1)
    tracks.normal = normal
    tracks.balance = balance
