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
from elbowroom._attacks.margins import Annealing, Jitter, Margins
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
        most_lacking: A step that lacks this many times its length has no estimate.
        landing: The overshoots of the last Newton steps. They grow, so that rounding cannot stop them all.
        retreats, corner_iterations: From these shares of the best step, so many iterations look for a corner.
    """

    averaging: float = 1.5
    weights: tuple[float, float] = (0.1, 0.5)
    trust: float = 4
    rescaling: tuple[float, float] = (0.7, 1.4)
    overshoot: float = 0.01
    caution: float = 2
    steepening: float = 4
    most_lacking: float = 1e6
    landing: tuple[float, ...] = (1e-4, 1e-4, 4e-4, 2e-3, 1e-2, 0.05, 0.3)
    retreats: tuple[float, ...] = (0, 0.8, 0.95)
    corner_iterations: int = 6


SETTINGS = MinNormSettings()


def min_norm(
    margins: Margins, steps: Array, rivals: Array, run: Annealing, jitter: Jitter
) -> tuple[Array, Array]:
    """From (rows, tracks, features) steps, the best that each track comes by, and its `_estimate`."""
    problem, xp = margins.problem, margins.problem.xp
    best = steps
    least = xp.full_like(steps[..., 0], xp.inf)
    clean_margin = margins.of_scores(xp.repeat(margins.clean, rivals.shape[1], axis=0), rivals)
    slope = None
    for i in range(run.iterations):
        step_size, sharpness, noise = run.at(i)
        points = problem.at(steps)
        steps = points - problem.x[:, None]
        if noise:
            noisy = jitter.around(steps, noise)
            margin, gradient = margins.with_gradients(noisy, rivals, sharpness)
            margin = margin - xp.vecdot(gradient, noisy - points)  # back to the step, along the plane
        else:
            margin, gradient = margins.with_gradients(points, rivals, sharpness)
            estimate = _estimate(problem, steps, margin, gradient, clean_margin)
            better = (estimate < least) | xp.isinf(least)
            best = xp.where(better[..., None], steps, best)
            least = xp.minimum(estimate, least)
        weight = float(np.clip(SETTINGS.averaging * step_size, *SETTINGS.weights))
        slope = gradient if slope is None else slope + weight * (gradient - slope)
        steps = _towards_plane(problem, steps, margin, slope, step_size)
    return best, least


def _towards_plane(problem: Problem, steps: Array, margin: Array, slope: Array, step_size: float) -> Array:
    """One iteration, for the averaged gradient w and the plane w.t = needed.

    s <- s + step_size (t - s),  with t the shortest allowed step to the plane
    s <- s clip(needed / w.s, rescaling)
    """
    xp, length = problem.xp, problem.perturbation.length(steps)
    needed = (xp.vecdot(slope, steps) - margin) * (1 + SETTINGS.overshoot * step_size)
    # A track that is still at its row has no length to go by, and takes the whole projection.
    is_at_row = length == 0
    farthest = problem.farthest[:, None]
    limit = xp.where(is_at_row, farthest, xp.minimum(SETTINGS.trust * length, farthest))
    projection = problem.shorten(problem.least_steps(slope, needed), limit)
    steps = xp.where(is_at_row[..., None], projection, steps + step_size * (projection - steps))
    gained = xp.vecdot(slope, steps)
    wanted = xp.clip(needed, SETTINGS.rescaling[0] * gained, SETTINGS.rescaling[1] * gained)
    return steps * _quotient(wanted, gained, where=gained > 0, otherwise=1)[..., None]


def _estimate(problem: Problem, steps: Array, margin: Array, gradient: Array, clean_margin: Array) -> Array:
    """The distance that each step s promises, by extrapolating its margin m along it.

        lacking = -m / rate,  rate = min(gradient.s, steepening (m - clean margin))

    It is ||s|| (1 + caution lacking) for a step that falls short, and ||s|| less the overshoot for one that
    succeeds. The rate is capped because a smoothed gradient overstates what a plateau gains.
    """
    xp, length = problem.xp, problem.perturbation.length(steps)
    rate = xp.minimum(xp.vecdot(gradient, steps), SETTINGS.steepening * (margin - clean_margin))
    usable = xp.abs(margin) < SETTINGS.most_lacking * rate
    lacking = _quotient(-margin, rate, where=usable, otherwise=0)
    short = xp.where(usable, length * (1 + SETTINGS.caution * lacking), xp.inf)
    past = length * (1 + xp.clip(lacking, -SETTINGS.overshoot, 0))
    return xp.where(margin >= 0, past, short)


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
        # A point that falls short goes on by the shortest way.
        length = problem.perturbation.length(steps)
        onward = problem.perturbation.least_step(points, gradient, lacking)[0]
        onward = problem.shorten(onward, xp.where(length > 0, length, problem.farthest[:, None]))
        # One that is past goes back along its step, unless that would take half of the step or more.
        back = _quotient(lacking, rate, where=(lacking < 0) & (-lacking < rate / 2), otherwise=0)
        steps = steps + onward + back[..., None] * steps


def find_corner(margins: Margins, steps: Array, rivals: Array) -> None:
    """From short of the boundary, Newton's steps onto the last two tangent planes at once.

    With few features the nearest failure is often the tip of a thin wedge. Its two faces have nearly
    opposite gradients, so their running average says little.
    """
    problem, xp, from_units = margins.problem, margins.problem.xp, margins.problem.perturbation.from_units
    for retreat in SETTINGS.retreats:
        found = xp.isfinite(problem.upper)[:, None, None]
        steps = xp.where(found, (problem.point - problem.x)[:, None], steps)
        limit = xp.minimum(problem.upper, problem.farthest)[:, None]
        points = problem.at(retreat * steps)
        last_normal, last_lacking = xp.zeros_like(steps), xp.zeros_like(limit)
        for _ in range(SETTINGS.corner_iterations):
            margin, gradient = margins.with_gradients(points, rivals)
            normal = from_units(gradient)
            depth = SETTINGS.landing[0] * problem.perturbation.l2_length(points - problem.x[:, None])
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
    square = namespace(direction).vecdot(direction, direction)
    return direction * _quotient(product, square, where=square > 1e-20, otherwise=0)[..., None]


def _quotient(above: Array, below: Array, where: Array, otherwise: float) -> Array:
    xp = namespace(above)
    return xp.where(where, above, otherwise) / xp.where(where, below, 1)
