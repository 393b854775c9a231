"""The rounds of the attack with gradients, and the rule by which a row's search stops early.

A round of `min_norm` shortens the best steps so far. A round of `pgd` starts afresh, and looks for a success
in a ball that is a little smaller than the best step. The backward pass is smoothed widely at first, and the
last rounds finish on the true gradient. The figures were chosen on networks that were trained plainly, with
PGD and with interval bounds, and on other rows than the benchmarks'. With the checks they come to at most
500 passes a row.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from elbowroom._attacks.margins import Annealing


class Reach(NamedTuple):
    """The rule of early stopping. At budgets, a row goes on for as long as

        log(best / budget) <= (floor + per_gain * gain) * sqrt(effort)

    where `best` is its least estimate, `budget` the largest that is still in doubt, and `gain` the mean of
    log(estimate / best) over the estimates of the opening rounds. A distance that has fallen far may well
    fall further. On the networks of the tuning, this lost less than one row in a hundred.
    """

    floor: float
    per_gain: float


@dataclass(frozen=True, kw_only=True)
class Round:
    """Some tracks for each row, each on one of its nearest rivals.

    Attributes:
        tracks: How many. None is one for each rival.
        slack: A rival whose estimate is this many times the best gets no track. Those that are left may get
            several, which differ by their noise.
        pgd: A run of PGD from a random point, or None to go on from the rival's best step.
        first_radius: Of PGD's ball, in multiples of the best estimate. Hardened networks need 3 or more.
        min_norm: The run of the minimum-norm attack that follows.
        reach: Which rows still get this round and the later ones. None is all that are not broken.
        explores: Whether it mainly looks for other optima, so that wide rows may do without it.
    """

    tracks: int | None
    slack: float = math.inf
    pgd: Annealing | None = None
    first_radius: float = 4
    min_norm: Annealing
    reach: Reach | None = None
    explores: bool = True


_PGD = Annealing(iterations=11, step_size=(0.55, 0.2), sharpness=(1.2, 8), noise=3)
_AFTER_PGD = Annealing(iterations=9, step_size=(0.4, 0.07), sharpness=(10, 80))


@dataclass(frozen=True)
class GradientSettings:
    """The work at effort 1. Tracks and iterations each grow with the square root of the effort.

    Attributes:
        rivals: How many of those with the greatest margin are looked at, as in AutoAttack.
        rising: Among many classes one with a low score can be the nearest, so this many more are looked at.
        opening: The first two rounds: the likeliest rival, which breaks most easy rows, and then all.
        rounds: The others.
        last_radius: Of PGD's ball, as a share of the best estimate.
        least_power: Beyond l2 a radius moves every feature at once, and distances differ less. So there both
            multiples of the radius are raised to the power 2 / p, or at least to this.
        borne_out: An estimate stands if it is at least this share of the shortest step that has succeeded.
        most_gain: The gain counts as no more, as an opening round may have found no estimate at all.
        converged: A pass is costly on wide rows, and they have few local optima. So for their distance, the
            rounds that explore are left out while the gain is below this.
        starts: How many points beyond the boundary a search from outside starts from.
        start_queries: The most that may go on finding them.
    """

    rivals: int = 9
    rising: int = 3
    opening: tuple[Round, ...] = (
        Round(tracks=1, min_norm=Annealing(iterations=4, step_size=(0.8, 0.5), sharpness=(1.5, 8))),
        Round(tracks=None, min_norm=Annealing(iterations=5, step_size=(0.8, 0.3), sharpness=(1.3, 7))),
    )
    rounds: tuple[Round, ...] = (
        Round(
            tracks=2,
            min_norm=Annealing(iterations=12, step_size=(0.5, 0.1), sharpness=(4, 60), noise=2),
            explores=False,
        ),
        Round(tracks=3, pgd=_PGD, min_norm=_AFTER_PGD),
        Round(
            tracks=2,
            slack=1.3,
            min_norm=Annealing(iterations=20, step_size=(0.6, 0.05), sharpness=(4, 120), noise=4),
            reach=Reach(0.02, 0.65),
        ),
        Round(tracks=5, pgd=_PGD, first_radius=6, min_norm=_AFTER_PGD, reach=Reach(0.015, 0.65)),
        Round(
            tracks=3,
            slack=1.6,
            pgd=replace(_PGD, sharpness=(4, 20)),
            first_radius=1.5,
            min_norm=replace(_AFTER_PGD, sharpness=None),
            reach=Reach(0.012, 0.15),
        ),
        Round(
            tracks=2,
            slack=1.1,
            min_norm=Annealing(iterations=32, step_size=(0.5, 0.04), noise=3),
            reach=Reach(0.01, 0.1),
        ),
        Round(
            tracks=1,
            min_norm=Annealing(iterations=44, step_size=(0.15, 0.01)),
            reach=Reach(0.005, 0.05),
            explores=False,
        ),
    )
    last_radius: float = 0.9
    least_power: float = 0.1
    borne_out: float = 0.96
    most_gain: float = 2
    converged: float = 0.14
    starts: int = 4
    start_queries: int = 470


SETTINGS = GradientSettings()
