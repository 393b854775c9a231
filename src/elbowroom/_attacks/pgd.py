"""Projected gradient descent (PGD; Madry et al. 2018) with momentum (Dong et al. 2018).

    maximise margin(x + s)  subject to  ||s|| <= radius,  x + s allowed

Each iteration moves along the steepest direction, in the norm, of a running average of the gradients, and
goes back onto the ball. The ball starts several times too large and shrinks to the radius. Out there the
cliffs of a hardened network are within reach, and as the ball shrinks the step keeps only the changes that
pay best.
"""

from dataclasses import dataclass

from elbowroom._arrays import Array, unit
from elbowroom._attacks.margins import Annealing, Jitter, Margins


@dataclass(frozen=True)
class PgdSettings:
    """The constants of PGD. Its step sizes are in diameters of the ball.

    Attributes:
        shrinking_share: The part of a run in which the ball shrinks.
        momentum: The weight of the running average against a new gradient.
    """

    shrinking_share: float = 0.7
    momentum: float = 0.5


SETTINGS = PgdSettings()


def pgd(margins: Margins, steps: Array, rivals: Array, radii: Array, run: Annealing, jitter: Jitter) -> Array:
    """From (rows, tracks, features) steps to where the run ends. `radii` are the first and the last."""
    problem = margins.problem
    slope = None
    for i in range(run.iterations):
        step_size, sharpness, noise = run.at(i)
        points = jitter.around(steps, noise) if noise else problem.at(steps)
        # A cliff's gradient is many times a plateau's, so only their directions are averaged.
        gradient = unit(margins.with_gradients(points, rivals, sharpness)[1])
        slope = gradient if slope is None else gradient + SETTINGS.momentum * (slope - gradient)
        shrunk = min(1, i / (run.iterations - 1) / SETTINGS.shrinking_share)
        radius = radii[0] ** (1 - shrunk) * radii[1] ** shrunk
        steps = problem.perturbation.ascend(problem.x[:, None], steps, slope, radius, step_size)
    return steps
