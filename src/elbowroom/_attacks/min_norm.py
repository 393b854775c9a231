"""The minimum-norm attack: repeated exact projection on an averaged tangent plane.

    minimise ||s||  subject to  margin(x + s) >= 0,  x + s allowed

At the step s, the margin m and a gradient w give the half space {t : w.t >= w.s - m}, in which the attack
would succeed if the model were linear. The shortest allowed step t into it has a closed form. Going all the
way to t is DeepFool (Moosavi-Dezfooli et al. 2016), with the bounds treated as in FAB (Croce and Hein 2020).
That jumps to and fro across the kinks of a ReLU network, where nearest points usually lie. So here w is a
running average, s goes only part of the way to t, as in Frank-Wolfe, and is then rescaled onto the plane.
"""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, namespace
from elbowroom._attacks.margins import Annealing, Margins, Noise
from elbowroom._problem import Problem


@dataclass(frozen=True)
class MinNormSettings:
    """The constants of the minimum-norm attack. Its step sizes are shares of the way to the projection.

    Attributes:
        averaging: A new gradient's weight in the average, in multiples of the step size.
        weights: The least and the most that this weight may be.
        trust: A projection is at most this many times as long as the step, as a plateau's is far too long.
        rescaling: The most that a step shrinks and stretches at a time to meet its plane.
        overshoot: The plane is moved out by this share of the step size, so that points do succeed.
        caution: What a step still lacks, by extrapolation, counts this many times in its estimate.
        steepening: The most that this takes the margin's slope to be, in multiples of its mean so far.
        landing: The overshoots of the last Newton steps. They grow, so that rounding cannot stop them all.
        retreats, corner_steps: From these shares of the best step, so many steps look for a corner.
    """

    averaging: float = 1.5
    weights: tuple[float, float] = (0.1, 0.5)
    trust: float = 4
    rescaling: tuple[float, float] = (0.7, 1.4)
    overshoot: float = 0.01
    caution: float = 2
    steepening: float = 4
    landing: tuple[float, ...] = (1e-4, 1e-4, 4e-4, 2e-3, 1e-2, 0.05, 0.3)
    retreats: tuple[float, ...] = (0.8, 0.9, 0.96)
    corner_steps: int = 6


SETTINGS = MinNormSettings()


def min_norm(
    margins: Margins, steps: Array, rivals: Array, run: Annealing, noise: Noise
) -> tuple[Array, Array]:
    """From (rows, tracks, features) steps, the best that each track comes by, and its `_estimate`."""
    problem, xp = margins.problem, margins.problem.xp
    best, least = steps, xp.full_like(steps[..., 0], xp.inf)
    at_row = margins.of_scores(xp.repeat(margins.clean, rivals.shape[1], axis=0), rivals)
    slope = None
    for i in range(run.steps):
        step_size, sharpness, noise_size = run.at(i)
        points = problem.at(steps)
        steps = points - problem.x[:, None]
        if noise_size:
            noisy = noise.around(steps, noise_size)
            margin, gradient = margins.with_gradients(noisy, rivals, sharpness)
            margin = margin - xp.vecdot(gradient, noisy - points)
        else:
            margin, gradient = margins.with_gradients(points, rivals, sharpness)
            estimate = _estimate(problem, steps, margin, gradient, at_row)
            better = (estimate < least) | xp.isinf(least)
            best = xp.where(better[..., None], steps, best)
            least = xp.minimum(estimate, least)
        weight = float(np.clip(SETTINGS.averaging * step_size, *SETTINGS.weights))
        slope = gradient if slope is None else slope + weight * (gradient - slope)
        steps = _towards_plane(problem, steps, margin, slope, step_size)
    return best, least


def _towards_plane(problem: Problem, steps: Array, margin: Array, slope: Array, step_size: float) -> Array:
    xp, length = problem.xp, problem.perturbation.length(steps)
    needed = (xp.vecdot(slope, steps) - margin) * (1 + SETTINGS.overshoot * step_size)
    # A track that is still at its row has no length to go by, and takes the whole projection.
    at_row = length == 0
    farthest = problem.farthest[:, None]
    limit = xp.where(at_row, farthest, xp.minimum(SETTINGS.trust * length, farthest))
    projection = problem.shorten(problem.least_steps(slope, needed), limit)
    steps = xp.where(at_row[..., None], projection, steps + step_size * (projection - steps))
    gained = xp.vecdot(slope, steps)
    rising = gained > 0
    wanted = xp.clip(needed, SETTINGS.rescaling[0] * gained, SETTINGS.rescaling[1] * gained)
    return steps * (xp.where(rising, wanted, 1) / xp.where(rising, gained, 1))[..., None]


def _estimate(problem: Problem, steps: Array, margin: Array, gradient: Array, at_row: Array) -> Array:
    """The distance that each step promises: its length, less any overshoot or plus what it lacks."""
    xp, length = problem.xp, problem.perturbation.length(steps)
    # A smoothed slope overstates what a plateau gains, so it is not taken far beyond the gain so far.
    rate = xp.minimum(xp.vecdot(gradient, steps), SETTINGS.steepening * (margin - at_row))
    usable = xp.abs(margin) < 1e6 * rate
    lacking = -xp.where(usable, margin, 0) / xp.where(usable, rate, 1)
    extrapolated = xp.where(usable, length * (1 + SETTINGS.caution * lacking), xp.inf)
    return xp.where(margin >= 0, length * (1 + xp.clip(lacking, -SETTINGS.overshoot, 0)), extrapolated)


def land(margins: Margins, steps: Array, rivals: Array) -> None:
    """Newton's steps from near the boundary onto it, with the true gradient."""
    problem, xp = margins.problem, margins.problem.xp
    precision = float(np.finfo(problem.model.dtype).eps)
    for overshoot in SETTINGS.landing:
        points = problem.at(steps)
        steps = points - problem.x[:, None]
        margin, gradient = margins.with_gradients(points, rivals)
        rate = xp.vecdot(gradient, steps)
        rounding = 2 * precision * xp.linalg.vector_norm(gradient * points, axis=2)
        lacking = overshoot * xp.abs(rate) + rounding - margin
        # A point that falls short goes on by the shortest way, and one that is past goes back along its step.
        length = problem.perturbation.length(steps)
        onward = problem.perturbation.least_step(points, gradient, lacking)[0]
        onward = problem.shorten(onward, xp.where(length > 0, length, problem.farthest[:, None]))
        past = (lacking < 0) & (rate > -2 * lacking)
        back = xp.where(past, lacking, 0) / xp.where(past, rate, 1)
        steps = steps + onward + back[..., None] * steps


def find_corner(margins: Margins, steps: Array, rivals: Array) -> None:
    """From short of the boundary, Newton's steps onto the last two tangent planes at once.

    With few features the nearest failure is often the tip of a thin wedge. Its two faces have nearly
    opposite gradients, so their running average says little.
    """
    problem, xp, from_units = margins.problem, margins.problem.xp, margins.problem.perturbation.from_units
    limit = problem.perturbation.length(steps)
    depth = SETTINGS.landing[0] * problem.perturbation.l2_length(steps)
    for retreat in SETTINGS.retreats:
        steps = xp.where(
            xp.isfinite(problem.upper)[:, None, None], (problem.point - problem.x)[:, None], steps
        )
        points = problem.at(retreat * steps)
        last_normal, last_lacking = xp.zeros_like(steps), xp.zeros_like(limit)
        for _ in range(SETTINGS.corner_steps):
            margin, gradient = margins.with_gradients(points, rivals)
            normal = from_units(gradient)
            lacking = xp.clip(depth * xp.linalg.vector_norm(normal, axis=2) - margin, 0, None)
            move = _multiple(normal, lacking)
            # What the last plane then lacks is made up along the new one.
            along = last_normal - _multiple(normal, xp.vecdot(normal, last_normal))
            move = move + _multiple(along, xp.clip(last_lacking - xp.vecdot(last_normal, move), 0, None))
            moved = problem.project(points + problem.shorten(from_units(move), limit))
            last_normal, last_lacking = normal, lacking - xp.vecdot(gradient, moved - points)
            points = moved


def _multiple(direction: Array, product: Array) -> Array:
    """The multiple of `direction` that has this product with it; zero for no direction."""
    xp = namespace(direction)
    square = xp.vecdot(direction, direction)
    usable = square > 1e-20
    return direction * (xp.where(usable, product, 0) / xp.where(usable, square, 1))[..., None]
