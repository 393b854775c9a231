"""The least step into a half space, when some features move by whole steps or swap categories.

It takes the discrete features one at a time, and keeps only those sets of moves which no other beats in
both gain and length, and which a continuous completion could still make the best.
"""

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._spec import WHOLE, Perturbation

_MOST_FEATURES = 64  # an image has too many sets of moves, and rounding comes close there
_MOST_SETS = 2_000_000  # formed at once, which takes a fraction of a second


def cheapest_moves(
    perturbation: Perturbation,
    x: FloatArray,
    w: FloatArray,
    gap: float,
    swaps: list[tuple[FloatArray, FloatArray]],
    limit: float,
) -> tuple[FloatArray, float] | None:
    """The shortest allowed s that gains `gap`, and its length: inf if over `limit`. None if it gives up.

    A step gains w.s, and `swaps` has the steps and gains of each category's options.
    """
    assert perturbation.rules is not None
    norm, grain, (lower, upper) = perturbation.norm, perturbation.rules.step, perturbation.limits(x)
    room = np.minimum(np.where(w > 0, upper - x, x - lower), limit * perturbation.rules.unit) * (w != 0)
    stepped = np.flatnonzero((grain > 0) & (room >= grain * (1 - WHOLE)))
    counts = np.minimum(
        np.floor(room[stepped] / grain[stepped] + WHOLE), np.ceil(gap / np.abs(w * grain)[stepped])
    )
    if len(stepped) > _MOST_FEATURES or counts.max(initial=0) > _MOST_SETS:
        return None
    # Each menu has, for all its moves: the columns, their changes, the gain and the size.
    menus = [(np.arange(len(x)), steps, gains, perturbation.length(steps)) for steps, gains in swaps]
    for count, j in sorted(zip(counts.tolist(), stepped.tolist(), strict=True)):
        changes = np.sign(w[j]) * grain[j] * np.arange(1, count + 1)
        menus.append(
            (np.array([j]), changes[:, None], w[j] * changes, np.abs(changes) / perturbation.rules.unit[j])
        )

    steps, gained, length = np.zeros((1, len(x))), np.zeros(1), np.zeros(1)
    free = w * ((grain == 0) | np.isin(np.arange(len(x)), stepped))
    for number, (columns, changes, gains, sizes) in enumerate(menus):
        if len(gained) * len(gains) > _MOST_SETS:
            return None
        changes, gains, sizes = np.vstack([np.zeros(len(columns)), changes]), np.r_[0, gains], np.r_[0, sizes]
        gained = np.minimum(np.add.outer(gained, gains), gap).ravel()
        length = norm.length(np.stack(np.broadcast_arrays(length[:, None], sizes), axis=-1)).ravel()
        least = length
        if number >= len(swaps):
            free[columns] = 0
        if number >= len(swaps) - 1:  # no swap is left that could gain without bound
            rest = np.divide(gap - gained, perturbation.gain(free) + 1e-300)
            least = norm.length(np.column_stack([length, np.minimum(rest, 1e300)]))
        order = np.flatnonzero(least <= min(limit, 1e299))
        order = order[np.lexsort((-gained[order], length[order]))]
        kept = order[gained[order] > np.maximum.accumulate(np.r_[-np.inf, gained[order]])[:-1]]
        steps, gained, length = steps[kept // len(gains)], gained[kept], length[kept]
        steps[:, columns] += changes[kept % len(gains)]
    rest, reached = perturbation.least_step(x, np.broadcast_to(free, steps.shape), gap - gained)
    lengths = np.where(reached, perturbation.length(steps + rest), np.inf)
    if lengths.min(initial=np.inf) > limit or len(lengths) == 0:
        return np.zeros_like(x), np.inf
    return (steps + rest)[lengths.argmin()], float(lengths.min())
