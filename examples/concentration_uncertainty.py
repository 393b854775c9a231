"""Concentration on CIFAR-10H, with and without a least label uncertainty (Zhang and Evans, 2022)."""

import math
from pathlib import Path

import cyclopts
import numpy as np

import elbowroom as er

BUDGETS = {math.inf: 8 / 255, 2: 0.5}


def main(
    cifar: Path, votes: Path, *, min_uncertainty: float = 0.17, repeats: int = 3, out: Path = Path("out")
) -> None:
    """Search CIFAR-10's test images for regions of risk 5%, and save and draw the constrained ones.

    Args:
        cifar: The folder with CIFAR-10's batches.
        votes: cifar10h-counts.npy (Peterson, Battleday, Griffiths and Russakovsky, 2019).
        min_uncertainty: The least mean label uncertainty of a region.
        repeats: Random splits.
    """
    out.mkdir(parents=True, exist_ok=True)
    data, soft_labels = er.load_data(cifar, split="test"), np.load(votes)
    for norm, budget in BUDGETS.items():
        for least in (None, min_uncertainty):
            result = er.concentration(
                data,
                budget=budget,
                norm=norm,
                soft_labels=soft_labels,
                min_uncertainty=least,
                repeats=repeats,
            )
            print(f"\np = {norm}, min_uncertainty = {least}", result.table().text(), sep="\n", flush=True)
        region, path = result.estimates[0].region, out / f"concentration-uncertain-l{norm}"
        region.save(path.with_suffix(".json"))
        region.plot(data).savefig(path.with_suffix(".png"), dpi=80)


if __name__ == "__main__":
    cyclopts.run(main)
