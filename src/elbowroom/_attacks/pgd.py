"""Projected gradient descent (PGD; Madry et al. 2018, "Towards deep learning models resistant to ...").

    maximise margin(x + s)  subject to  ||s|| <= radius,  x + s allowed

Each step moves along the steepest direction, in the norm, of a running average of the gradients (Dong et al.
2018), and goes back onto the ball. The ball starts several times too large and shrinks to the radius. Out
there the cliffs of a hardened network are within reach, and as the ball shrinks the step keeps only the
changes that pay best.
"""

from dataclasses import dataclass

from elbowroom._arrays import Array, unit
from elbowroom._attacks.margins import Annealing, Margins, Noise


@dataclass(frozen=True)
class PgdSettings:
    """The constants of PGD. Its step sizes are in diameters of the ball.

    Attributes:
        shrinking_share: The part of a run in which the ball shrinks.
        memory: The weight of the running average against a new gradient.
    """

    shrinking_share: float = 0.7
    memory: float = 0.5


SETTINGS = PgdSettings()


def pgd(
    margins: Margins, steps: Array, rivals: Array, radii: tuple[Array, Array], run: Annealing, noise: Noise
) -> Array:
    """From (rows, tracks, features) steps to those at which the run ends, as the ball goes through `radii`."""
    problem = margins.problem
    slope = None
    for i in range(run.steps):
        step_size, sharpness, noise_size = run.at(i)
        points = noise.around(steps, noise_size) if noise_size else problem.at(steps)
        # A cliff's gradient is many times a plateau's, so only their directions are averaged.
        gradient = unit(margins.with_gradients(points, rivals, sharpness)[1])
        slope = gradient if slope is None else gradient + SETTINGS.memory * (slope - gradient)
        shrunk = min(1, i / (run.steps - 1) / SETTINGS.shrinking_share)
        radius = radii[0] ** (1 - shrunk) * radii[1] ** shrunk
        steps = problem.perturbation.ascend(problem.x[:, None], steps, slope, radius, step_size)
    return steps
