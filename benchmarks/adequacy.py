"""How close the searches without gradients come on linear models, by norm and number of features.

A search counts as adequate, and so finishes a row, only at widths where its mean ratio to the exact
distance is at most 1.05. Half of the models have two classes and half have ten. The rows are inside [0, 1].

Run: python benchmarks/adequacy.py [--widths 64 256] [--rows 8] [--effort 1]
"""

import argparse

import numpy as np
from harness import at_most

import elbowroom as er

NORMS = ("1", "2", "inf")


def ratios(gives: str, norm: str, width: int, rows: int, effort: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's distance over the exact one, and whether it was called finished."""
    rng, found, exact = np.random.default_rng(width), [], []
    for n_classes in (2, 10):
        weights, x = rng.standard_normal((n_classes, width)), rng.random((rows, width))
        intercept = -weights.sum(axis=1) / 2

        def hidden(x: np.ndarray, w: np.ndarray = weights, b: np.ndarray = intercept) -> np.ndarray:
            scores = x @ w.T + b
            return scores if gives == "scores" else scores.argmax(axis=1)

        found.append(er.adversarial_distance(hidden, x, norm=norm, bounds=(0, 1), effort=effort))
        exact.append(er.adversarial_distance(er.LinearModel(weights, intercept), x, norm=norm, bounds=(0, 1)))
    ratio = np.concatenate([a.distance / b.distance for a, b in zip(found, exact, strict=True)])
    return ratio, np.concatenate([result.finished for result in found])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gives", nargs="+", default=["labels", "scores"])
    parser.add_argument("--norms", nargs="+", default=NORMS)
    parser.add_argument("--widths", nargs="+", type=int, default=[64, 256, 512, 784, 3072])
    parser.add_argument("--rows", type=int, default=8)
    parser.add_argument("--effort", type=float, default=1)
    arguments, worst = parser.parse_args(), 1.0
    for view in arguments.gives:
        for n_features in arguments.widths:
            cells = []
            for norm_name in arguments.norms:
                all_ratios, finished = ratios(view, norm_name, n_features, arguments.rows, arguments.effort)
                figures = f"{all_ratios.mean():.3f} ({all_ratios.max():.2f})"
                cells.append(f"l{norm_name} {figures}, {finished.mean():4.0%} finished")
                if finished.any():
                    worst = max(worst, all_ratios[finished].mean())
            print(f"{view}, {n_features:>4} features: " + "; ".join(cells), flush=True)
    at_most("the worst mean ratio of finished rows", worst, 1.05)
