"""The check for masked gradients (Athalye et al. 2018): a gradient must predict what the scores do.

    missed = margin(c + v) - margin(c - v) - 2 w.v,  for the gradient w at c and random moves v

Relative to the predicted change 2 w.v, that is about the ratio of the slope that the gradient hides to the
slope that it shows. A surrogate must also predict the model's own answers around the model's boundary.
"""

from dataclasses import dataclass

from elbowroom._arrays import Array
from elbowroom._attacks.margins import Jitter, Margins
from elbowroom._problem import Stream


@dataclass(frozen=True)
class MaskingSettings:
    """Lengths are in l2, and relative to the step at whose end the check is made.

    Attributes:
        trials: The length of the moves, and how many there are. One trial must pass. A smooth model passes
            the first. One with rounding inside is rough close up, and passes only farther out.
        offset: Nearest points lie on the kinks of a ReLU network, so each trial moves its centre this far.
        hidden: The most slope that may be hidden. This share overstates an l2 distance by a ninth.
        roundings: A change within this many of the scores' roundings shows nothing.
        least_step: A shorter step, as a share of the row's length, gives no scale at which to probe.
        position: How far a surrogate's boundary may lie from the model's.
        probes, spread: How many points around the model's boundary a surrogate is asked about, and how far.
        agreement: The share of them that it must get right. An angle of t between the normals gives 1 - t/pi.
    """

    trials: tuple[tuple[float, int], ...] = ((0.02, 2), (0.005, 8), (0.5, 8), (3.0, 8))
    offset: float = 0.1
    hidden: float = 0.5
    roundings: int = 8
    least_step: float = 0.01
    position: float = 0.2
    probes: int = 64
    spread: float = 1.0
    agreement: float = 0.87


SETTINGS = MaskingSettings()


def check_gradients(margins: Margins, steps: Array, rivals: Array) -> None:
    """Mark the rows as searched where the gradients hold at the end of their (rows, 1, features) steps.

    Where the model's own do not, mark them as misled.
    """
    problem, xp = margins.problem, margins.problem.xp
    scale = xp.maximum(
        problem.perturbation.l2_length(steps),
        SETTINGS.least_step * problem.perturbation.l2_length(problem.at(steps)),
    )
    held = xp.zeros_like(problem.searched)
    for number, (size, n_moves) in enumerate(SETTINGS.trials):
        rows = ~held & problem.open
        if not xp.any(rows):
            break
        with problem.part(rows) as part:
            jitter = Jitter(part, Stream.CHECKS + number)
            length = scale[rows][..., None]
            centres = part.at(steps[rows] + SETTINGS.offset * length * jitter.directions(1))
            moves = size * length * jitter.directions(n_moves)
            held[problem.rows[rows]] = _predicts_scores(margins.on(part, rows), centres, moves, rivals[rows])
    if margins.is_surrogate:
        problem.searched |= held & _predicts_answers(margins, steps, scale)
    else:
        problem.searched |= held
        problem.misled[...] = ~held & problem.open


def _predicts_scores(margins: Margins, centres: Array, moves: Array, rivals: Array) -> Array:
    problem, xp = margins.problem, margins.problem.xp
    n_moves = moves.shape[1]
    gradient = margins.with_gradients(centres, rivals)[1]
    points = problem.project(centres + xp.concat([moves, -moves], axis=1))
    scores = margins.scores(points)
    margin = margins.of_scores(scores, xp.repeat(rivals, 2 * n_moves, axis=1))
    by_feature = gradient * (points[:, :n_moves] - points[:, n_moves:])
    missed = margin[:, :n_moves] - margin[:, n_moves:] - xp.sum(by_feature, axis=2)
    # The squared prediction has this mean over the signs of a move, and this varies far less.
    shown = xp.mean(xp.vecdot(by_feature, by_feature), axis=1)
    rounding = SETTINGS.roundings * xp.reshape(margins.rounding(scores), margin.shape)[:, 0]
    # Two moves may miss a hidden slope by chance, so they must fit more closely.
    allowed = SETTINGS.hidden**2 * min(1, n_moves / 8) * shown
    return (xp.mean(missed**2, axis=1) < allowed) & (shown > rounding**2)


def _predicts_answers(margins: Margins, steps: Array, scale: Array) -> Array:
    """Whether the surrogate's boundary lies where the model's does, and faces the same way."""
    problem, xp = margins.problem, margins.problem.xp
    own_length = problem.perturbation.length(steps)[:, 0]
    near = xp.abs(problem.upper - own_length) <= SETTINGS.position * own_length
    moves = SETTINGS.spread * scale[..., None] * Jitter(problem, Stream.SURROGATE).directions(SETTINGS.probes)
    points = problem.project(problem.point[:, None] + moves)
    scores = margins.scores(xp.concat([problem.point[:, None], points], axis=1))
    failure = problem.failure[xp.repeat(problem.rows, 1 + SETTINGS.probes)]
    margin = xp.reshape(failure.margin(scores), (len(points), -1))
    agrees = (margin[:, 1:] > margin[:, :1]) == problem.succeeds(points)
    return near & (xp.sum(agrees, axis=1) >= SETTINGS.agreement * SETTINGS.probes)
