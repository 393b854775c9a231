"""The tables and convergence curves of Prescott et al. (2021), beside the published figures."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import elbowroom as er

Names = Annotated[tuple[str, ...], cyclopts.Parameter(consume_multiple=True)]
FIRST_SEED = 100  # the searches' constants were tuned on the splits of lower seeds


@dataclass(frozen=True)
class Setting:
    """Each method's published held-out (risk, adversarial risk) at each budget, in percent, if any."""

    norm: float
    risk: float
    budgets: list[float]
    methods: dict[str, list[tuple[float, float]] | None]


def l2(risk: float, budgets: list[float], balls: list[tuple[float, float]]) -> Setting:
    """Only balls were published under l2, so every method is set against them."""
    return Setting(2, risk, budgets, dict.fromkeys(("half-space", "balls", "auto", "bounded"), balls))


def l_inf(risk: float, budgets: list[float], **published: Any) -> Setting:
    methods = {"half-space": published.get("half_spaces"), "rectangles": published["rectangles"]}
    return Setting(math.inf, risk, budgets, methods | {"bounded": None})


# "bounded" is auto with bounds=(0, 1).
# Half spaces are from Prescott et al. (2021), and rectangles and balls from Mahloujifar et al. (2019).
SETTINGS = {
    "gaussian": [Setting(math.inf, risk, [1], {"half-space": None}) for risk in (0.05, 0.5)],
    "fashion-mnist": [
        l_inf(
            0.05,
            [0.1, 0.2, 0.3],
            half_spaces=[(5.33, 6.04), (5.34, 6.82), (5.24, 8.01)],
            rectangles=[(5.92, 11.56), (6.00, 14.82), (6.13, 18.87)],
        ),
        l2(0.05, [1.58, 3.16, 4.74], [(5.07, 7.77), (4.99, 16.23), (5.21, 20.10)]),
    ],
    "mnist": [
        l_inf(
            0.01, [0.1, 0.2, 0.3, 0.4], rectangles=[(1.23, 3.64), (1.11, 5.89), (1.15, 7.24), (1.21, 9.92)]
        ),
        l2(0.01, [1.58, 3.16, 4.74], [(1.07, 2.19), (1.02, 4.15), (1.07, 10.09)]),
    ],
    "cifar-10": [
        l_inf(
            0.05,
            [2 / 255, 4 / 255, 8 / 255, 16 / 255],
            rectangles=[(5.72, 8.13), (6.05, 13.66), (5.94, 18.13), (5.28, 28.83)],
        ),
        # The authors' script has a budget of 0.007843 for 2/255, which stops short of two grey levels.
        Setting(math.inf, 0.05, [1.99 / 255], {"rectangles": [(5.72, 8.13)]}),
        l2(0.05, [0.2453, 0.4905, 0.981], [(5.16, 5.53), (5.14, 5.83), (5.12, 6.56)]),
    ],
    "svhn": [l_inf(0.05, [0.01], half_spaces=[(5.23, 5.56)], rectangles=[(8.83, 10.17)])],
}


def at_risk(region: er.Region, held: er.Dataset, risk: float, budget: float) -> float:
    """The held-out adversarial risk once the region has grown or shrunk to hold that share of the rows."""
    cut = region.function if hasattr(region.function, "level") else None
    scores = (region if cut is None else replace(region, function=cut.function)).score(held)
    level = np.quantile(scores, risk, method="inverted_cdf") + 1e-9
    near = (level < scores) & (scores <= level + budget)
    if cut is not None and near.any():
        near = replace(region, function=replace(cut, level=level)).distance(held.take(near)) <= budget
    return (np.sum(scores <= level) + np.sum(near)) / len(held)


def halves(data: er.Dataset, seed: int) -> tuple[er.Dataset, er.Dataset]:
    in_search = np.random.default_rng(seed).permutation(len(data)) % 2 == 0
    return data.take(in_search), data.take(~in_search)


def trials(
    search: er.Dataset, held: er.Dataset, setting: Setting, method: str, seed: int
) -> Iterator[dict[str, Any]]:
    """One split. The threshold is also moved until held-out risk equals a common one.

    That is the published risk under l2, and the risk asked for under l-inf.
    """
    start = time.process_time()
    shared = {"risk": setting.risk, "budget": setting.budgets, "norm": setting.norm}
    shared |= {"bounds": (0, 1)} if method == "bounded" else {"method": method}
    result = er.concentration(search, holdout=held, seed=seed, **shared)
    seconds = time.process_time() - start
    published = setting.methods[method] or [(100 * setting.risk, math.nan)] * len(setting.budgets)
    for found, (risk, adversarial_risk) in zip(result.estimates, published, strict=True):
        common = risk if setting.norm == 2 else 100 * setting.risk
        # Rectangles are grown for one threshold: a higher one lets in every row that they cover.
        moved = (
            math.nan if method == "rectangles" else at_risk(found.region, held, common / 100, found.budget)
        )
        yield {
            "norm": setting.norm,
            "target": 100 * setting.risk,
            "method": method,
            "budget": found.budget,
            "seed": seed,
            "risk": 100 * found.risk,
            "adversarial": 100 * found.adversarial_risk,
            "moved to": common,
            "moved": 100 * moved,
            "published": adversarial_risk,
            "seconds": seconds,
            "region": found.region.function.describe(),
        }


def table(
    folder: Path, data: er.Dataset, setting: Setting, method: str, repeats: int, stem: Path
) -> pd.DataFrame:
    """The means over the splits. Each split's figures are kept in a file, so a stopped run can go on."""
    splits = []
    published = method in ("rectangles", "balls")
    for seed in [0] if published else range(FIRST_SEED, FIRST_SEED + repeats):
        path = Path(f"{stem}-l{setting.norm}-{setting.risk:g}-{setting.budgets[0]:.3g}-{method}-{seed}.csv")
        if not path.exists():
            # Mahloujifar et al. search the training rows, and report on the test rows.
            parts = (
                [er.load_data(folder, split=s) for s in ("train", "test")]
                if published
                else halves(data, seed)
            )
            pd.DataFrame(trials(*parts, setting, method, seed)).to_csv(path, index=False)
        splits.append(pd.read_csv(path).drop(columns=["seed", "region"]))
    groups = pd.concat(splits).groupby(["norm", "target", "method", "budget"])
    return groups.mean().assign(sd=groups.adversarial.std(), splits=len(splits))


def draw_curve(name: str, data: er.Dataset, setting: Setting, repeats: int, path: Path) -> None:
    """Figure 2: half spaces under l-inf, at the largest budget."""
    shared = {"risk": setting.risk, "budget": setting.budgets[-1], "norm": setting.norm}
    ax = er.concentration_curve(data, repeats=repeats, **shared).plot()
    if name == "gaussian":
        exact = er.theory.gaussian_concentration(np.ones(data.n_features), **shared).lower
        ax.axhline(100 * exact, color="black", linewidth=0.8, label=f"exact: {exact:.2%}")
        ax.legend(frameon=False)
    ax.set_title(name)
    ax.figure.savefig(path, dpi=80)
    plt.close(ax.figure)


def draw_region(data: er.Dataset, setting: Setting, path: Path) -> None:
    """The region that is fitted to the bounds under l-inf, at the largest budget."""
    found = er.concentration(data, risk=setting.risk, budget=setting.budgets[-1], bounds=(0, 1))
    figure = found.estimates[0].region.plot(data)
    figure.savefig(path, dpi=80)
    plt.close(figure)


def main(
    data: Path,
    *,
    only: Names = tuple(SETTINGS),
    norms: Names = ("inf", "2"),
    methods: Names = ("half-space", "rectangles", "balls", "auto", "bounded"),
    repeats: int = 3,
    curve_repeats: int = 3,
    pictures: bool = True,
    out: Path = Path("out"),
) -> None:
    """Print each table, and write it and its convergence curve into `out`.

    Args:
        data: A folder that holds any of fashion-mnist/, mnist/, cifar-10/ and svhn/.
        only: The data sets to run, of those and gaussian.
        norms: The norms to run.
        methods: The methods to run.
        repeats: Random splits for each table. Rectangles and balls have one, the data set's own.
        curve_repeats: Random splits for each curve; 0 draws none.
        pictures: Whether to draw the curves and a region.
        out: The folder for the results. Splits whose figures are there already are not run again.
    """
    out.mkdir(parents=True, exist_ok=True)
    for name in only:
        if name == "gaussian":
            rows = er.Dataset(np.random.default_rng(0).standard_normal((60_000, 784), np.float32))
        elif (data / name).exists():
            rows = er.load_data(data / name)
        else:
            print(f"{name}: skipped, as there is no {data / name}")
            continue
        settings = [setting for setting in SETTINGS[name] if str(setting.norm) in norms]
        runs = [(setting, m) for setting in settings for m in setting.methods if m in methods]
        if runs:
            frame = pd.concat([table(data / name, rows, *run, repeats, out / name) for run in runs])
            frame.to_csv(out / f"concentration-{name}.csv", float_format="%.4g")
            print(
                f"{name}, in percent", frame.to_string(float_format="%.2f", na_rep=""), sep="\n", flush=True
            )
        if pictures and name == "fashion-mnist":
            draw_region(rows, SETTINGS[name][0], out / "concentration-additive.png")
        if pictures and curve_repeats:
            setting = [
                each for each in SETTINGS[name] if each.norm == math.inf and "half-space" in each.methods
            ][-1]
            draw_curve(name, rows, setting, curve_repeats, out / f"concentration-{name}.png")


if __name__ == "__main__":
    cyclopts.run(main)
