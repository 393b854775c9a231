"""Franceschi et al.'s linear experiment: r / r* under uniform lp noise, on MNIST 0-4 against 5-9."""

import math
from dataclasses import astuple
from pathlib import Path

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LogisticRegression

import elbowroom as er
from elbowroom import theory

NORMS = (1, 1.5, 2, 3, 5, 10, math.inf)
FLIP_PROBABILITY = 0.015


def main(mnist: str = "mnist", *, rows: int = 50, out: Path = Path("out")) -> None:
    """Set the measured ratio beside its predictions, and fit the paper's zeta0.

    Args:
        mnist: The folder with MNIST's files.
        rows: Test images to measure for each p.
    """
    train, test = (er.load_data(mnist, split=split) for split in ("train", "test"))
    model = LogisticRegression(C=0.1, max_iter=300).fit(train.read(dtype=np.float32), train.labels > 4)
    print(f"Test accuracy: {model.score(test.read(), test.labels > 4):.1%}")
    w, x = model.coef_[0], test.read(slice(rows))

    lines = []
    print("   p  measured (95% interval)  predicted  error  paper's estimate  zeta0")
    for p in NORMS:
        # Plain sampling asks the model for labels only, so it owes nothing to the prediction.
        noise = er.UniformBall(p)
        radius = er.noise_radius(
            model, x, noise=noise, flip_probability=FLIP_PROBABILITY, method="plain"
        ).radius
        ratios = radius / er.adversarial_distance(model, x, norm=p).distance
        measured, error = ratios.mean(), 1.96 * ratios.std(ddof=1) / math.sqrt(rows)
        predicted, paper = theory.uniform_ratio(w, p, FLIP_PROBABILITY), theory.estimated_ratio(w.size, p)
        zeta0 = measured / theory.estimated_ratio(w.size, p, zeta0=1)
        print(
            f"{p:4g}  {measured:12.3f} +- {error:<7.3f}  {predicted:9.3f}  {predicted / measured - 1:+5.1%}"
            f"  {paper:16.3f}  {zeta0:5.2f}"
        )
        bounds = theory.uniform_bounds(w, p, FLIP_PROBABILITY)
        sharper = theory.sharp_uniform_bounds(w, p, FLIP_PROBABILITY)
        lines.append((measured, predicted, paper, zeta0, *astuple(bounds), *astuple(sharper)))
    measured, predicted, paper, zeta0, *ends = np.array(lines).T
    print(
        f"Fitted zeta0, the geometric mean over p > 1: {np.exp(np.log(zeta0[1:]).mean()):.2f} (paper: 0.72)"
    )

    figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
    names = [f"{p:g}" for p in NORMS]
    ax.fill_between(names, *ends[:2], color="0.9", label="Theorem 1")
    ax.fill_between(names, *ends[2:], color="0.75", label="sharper bounds")
    ax.plot(names, paper, "--", color="C1", label="the paper's estimate")
    ax.plot(names, predicted, color="C0", label="predicted from the weights")
    ax.plot(names, measured, "ko", label="measured")
    ax.set(xlabel="p", ylabel="noise radius / adversarial distance", yscale="log")
    ax.legend(frameon=False)
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "noise-linear.png", dpi=110)


if __name__ == "__main__":
    cyclopts.run(main)
