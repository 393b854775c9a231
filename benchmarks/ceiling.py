"""The ceiling's time on 10,000 images, in Gram products, and its memory on all 70,000.

Pass --quick to leave out the 70,000, which take most of the time.
"""

import math
import sys
from functools import partial

import numpy as np
from harness import at_most, data_folder, peak_gigabytes, timed
from scipy.spatial.distance import cdist

import elbowroom as er

BUDGETS = [1.5, 2, 2.5, 3]
OTHER_NORMS = {1: [15, 25], 3: [0.75, 1], math.inf: [0.1, 0.3]}


def main() -> None:
    folder = data_folder() / "fashion-mnist"
    if "--quick" not in sys.argv:  # first, so that the peak is not the Gram matrix's
        result, seconds = timed(partial(er.accuracy_ceiling, er.load_data(folder), budget=BUDGETS))
        print(f"70,000 images, l2: {seconds:.0f} s, {result.conflicts[-1]:,} conflicts, {result.ceiling}")
        at_most("70,000 images, peak GB", peak_gigabytes(), 2)

    data = er.load_data(folder, split="test")
    x = data.read(dtype=np.float32)
    gram = min(timed(lambda: (x @ x.T).shape)[1] for _ in range(2))
    seconds = min(timed(partial(er.accuracy_ceiling, data, budget=BUDGETS))[1] for _ in range(2))
    print(f"10,000 images: Gram product {gram:.2f} s, l2 ceiling {seconds:.2f} s")
    at_most("10,000 images, l2, in Gram products", seconds / gram, 3)

    for p, budget in OTHER_NORMS.items():
        result, seconds = timed(partial(er.accuracy_ceiling, data, budget=budget, norm=p))
        # Measuring every pair once, projected from 20 rows against all.
        plain = (
            timed(partial(cdist, x[:20].astype(float), x.astype(float), "minkowski", p=p))[1] * len(x) / 40
        )
        print(
            f"10,000 images, p = {p}, budgets {budget}: {result.conflicts[-1]:,} conflicts, "
            f"{seconds / gram:.1f} Gram products, {plain / seconds:.1f} times as fast as cdist"
        )


if __name__ == "__main__":
    main()
