"""Time the search for a region, in products, and check that the shortcuts cost no tightness.

A product is the time of one float32 product of the search rows by a d x d matrix. Run with one BLAS thread.
"""

import math
from functools import partial

import numpy as np
from harness import at_least, at_most, data_folder, peak_gigabytes, timed

import elbowroom as er

BUDGETS, PUBLISHED = [0.1, 0.2, 0.3], [6.04, 6.82, 8.01]
POWERS = (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
STRIDE = 49  # the literal search is timed on every 49th component, as all take equally long


def product_seconds(data: er.Dataset) -> float:
    x = data.read(slice(len(data) // 2), np.float32)
    matrix = np.random.default_rng(0).random((data.n_features, data.n_features), np.float32)
    return min(timed(lambda: x @ matrix)[1] for _ in range(2))


def literal_seconds(data: er.Dataset, risk: float, budget: float) -> float:
    """Algorithm 1 as printed, under l-inf: one candidate at a time, with a sort for its quantile."""
    x = data.read(slice(len(data) // 2), np.float32)
    components, setup = timed(lambda: np.linalg.eigh(np.cov(x.T))[1].T)

    def adversarial_risk(w: np.ndarray) -> float:
        scores = x @ w
        return np.mean(scores <= np.sort(scores)[math.ceil(risk * len(x)) - 1] + budget * np.abs(w).sum())

    def power(v: np.ndarray, s: float) -> np.ndarray:
        size = (np.abs(v) / np.abs(v).max()) ** s
        return (np.sign(v) * size * (size > 1e-20)).astype(np.float32)  # subnormals would slow it unfairly

    directions = [sign * power(v, s) for v in components[::STRIDE] for s in POWERS for sign in (1, -1)]
    return setup + STRIDE * timed(lambda: min(map(adversarial_risk, directions)))[1]


def cifar() -> None:
    data = er.load_data(data_folder() / "cifar-10")
    seconds = timed(partial(er.concentration, data, budget=8 / 255))[1]
    at_most("CIFAR-10, l-inf: peak memory with the data, GB", peak_gigabytes(), 1.5)
    product = product_seconds(data)
    at_most(f"CIFAR-10, l-inf: products of {product:.2f} s", seconds / product, 3)


def fashion() -> None:
    data = er.load_data(data_folder() / "fashion-mnist")
    product, search = product_seconds(data), partial(er.concentration, data)
    print(f"Fashion-MNIST: a product takes {product:.3f} s")
    print(f"A literal Algorithm 1, one budget: {literal_seconds(data, 0.05, 0.1) / product:.0f} products")
    for method in ("half-space", "auto"):
        for budgets, target in ((BUDGETS[:1], 3), (BUDGETS, 5)):
            seconds = min(timed(partial(search, budget=budgets, method=method))[1] for _ in range(3))
            at_most(f"{method}, l-inf {budgets}: products", seconds / product, target)
    at_most("auto, l2 [3.16]: products", timed(partial(search, budget=3.16, norm=2))[1] / product, 100)

    half = data.take(slice(len(data) // 2))
    on_search_rows = partial(er.concentration, half, holdout=half, budget=BUDGETS)
    full, seconds = timed(partial(on_search_rows, method="exhaustive"))
    gaps = on_search_rows(method="half-space").to_frame().adversarial_risk - full.to_frame().adversarial_risk
    at_most(f"Points above the exhaustive search ({seconds / product:.0f} products)", 100 * gaps.max(), 0.05)

    for found, published in zip(search(budget=BUDGETS, repeats=5).estimates, PUBLISHED, strict=True):
        at_least(f"Five splits, l-inf {found.budget}: risk, %", 100 * found.risk, 5)
        at_most("  adversarial risk, %", 100 * found.adversarial_risk, published + 0.25)


def bounded() -> None:
    """Regions fitted to [0, 1]. examples/concentration_tables.py measures how tight they are."""
    data = er.load_data(data_folder() / "fashion-mnist")
    product, search = product_seconds(data), partial(er.concentration, data, bounds=(0, 1))
    for norm, budget, target in (("inf", 0.2, 60), ("2", 3.16, 100)):
        seconds = timed(partial(search, budget=budget, norm=norm))[1]
        at_most(
            f"auto with bounds, l{norm} [{budget}]: products of {product:.2f} s", seconds / product, target
        )


def widths() -> None:
    x = np.random.default_rng(0).standard_normal((20_000, 3000), np.float32)
    narrow, wide = (
        min(timed(partial(er.concentration, rows, budget=0.1))[1] for _ in range(3))
        for rows in (x[:, :300].copy(), x)
    )
    at_most(f"l-inf: time for 3,000 features ({wide:.2f} s) over that for 300", wide / narrow, 10)


if __name__ == "__main__":
    cifar()  # first, so that the peak memory is its own
    fashion()
    bounded()
    widths()
