"""`concentration` and `concentration_curve`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, whole
from elbowroom._data import BoundsLike, Dataset, as_dataset
from elbowroom._errors import InputError
from elbowroom._limits.concentration.experiment import Experiment
from elbowroom._limits.concentration.result import ConcentrationCurve, ConcentrationResult
from elbowroom._limits.concentration.rows import least_search_rows
from elbowroom._norm import NormLike
from elbowroom._spec import FeaturesLike, Specification
from elbowroom._specify import UNBOUNDED, specify


def concentration(
    x: Any,
    *,
    risk: Numbers = 0.05,
    budget: Numbers,
    norm: NormLike = math.inf,
    method: str = "auto",
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    holdout: Any = None,
    repeats: int = 1,
    confidence: float = 0.95,
    labels: Any = None,
    soft_labels: Any = None,
    min_uncertainty: float | None = None,
    examples: bool = False,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
) -> ConcentrationResult:
    """h(risk, budget) = min { P(x within `budget` of E) : P(x in E) >= risk }, estimated from above.

    Read E as a classifier's errors: h is the least error under attack that a classifier with that error rate
    could have on this data (Prescott, Zhang and Evans, 2021). The estimate is no ceiling on any model.

    The search aims at risk + 0.5 / sqrt(search rows), so that the held-out risk seldom falls short. With
    `repeats`, the bound is the least of the splits' and allows for that choice. It is raised where noise
    would put it below that of a smaller budget. To claim k bounds together, pass confidence=1 - 0.05 / k. If
    too few rows are distinct, the figures hold for the given rows alone and the bound is 1.

    On large data, regions are fitted to at most 200,000 rows and components to 100,000, while thresholds and
    counts use every row. Above 4,096 features (1,024 under l-inf), 32 leading components stand in for all.

    Args:
        x: A Dataset or an array shaped (rows, ...). uint8 counts as value / 255.
        risk, budget: One value or several. There is an estimate for each pair, budgets varying fastest.
        norm: p, from 1 to inf.
        method: "auto", "half-space", "exhaustive", "principal-component", "rectangles", "balls",
            "learned-half-space" or "learned-balls".
        bounds: (lower, upper) of valid inputs, as numbers or arrays. Regions are then cut to that box, and
            "auto" fits some to it, which takes longer and lowers the figures.
        features: A `Features`, whose frozen features, units and swaps then say what is within the budget.
        holdout: Rows on which to report. By default `x` is split in half. Copies of a row stay on one side.
        repeats: How many random splits to average over.
        confidence: The probability with which each `upper_bound` holds.
        labels: The given labels, for label uncertainty. By default the Dataset's, else the likeliest.
        soft_labels: Probabilities or votes, shaped (rows, classes): the rows of `x`, then of `holdout`.
        min_uncertainty: The least mean label uncertainty of a region (Zhang and Evans, 2022). There is
            then a bound only where the held-out rows show that the region has it.
        examples: Let what is saved hold regions that are made of the data's rows or words.
        effort: A multiplier of the search's work.
        seed: Fixes the splits and the search.
        memory: Bytes of working memory, or text such as "2GB". The default is 512 MB.
        device: A torch device on which to search. The default is NumPy.
        client: A Dask client, whose workers then make the passes over the rows.

    Returns:
        A result whose `estimates` each hold a region, its held-out `risk` and `adversarial_risk`, and an
        `upper_bound` on h. With several repeats the region is the first one's, and the bound may come from
        another's.

    >>> x = np.random.default_rng(0).standard_normal((20_000, 4))
    >>> estimate = concentration(x, risk=0.5, budget=1, method="half-space").estimates[0]
    >>> round(estimate.adversarial_risk, 1), estimate.upper_bound > 0.8413  # Phi(1) is exact
    (0.8, True)
    """
    data, spec = _specified(
        as_dataset(x, labels),
        labelled=soft_labels is not None,
        budget=budget,
        norm=norm,
        bounds=bounds,
        features=features,
        confidence=confidence,
        effort=effort,
        seed=seed,
        memory=memory,
        device=device,
        client=client,
    )
    experiment = Experiment(data, spec, holdout, risk, method, repeats)
    experiment.use_soft_labels(soft_labels, min_uncertainty)
    return replace(_result_of(experiment), with_examples=examples)


def measure_concentration(data: Dataset, spec: Specification, risk: float) -> ConcentrationResult:
    return _result_of(Experiment(data, spec, None, risk, "auto", 1))


def _specified(
    data: Dataset, *, labelled: bool, norm: NormLike, bounds: BoundsLike, **arguments: Any
) -> tuple[Dataset, Specification]:
    """As in the paper, the norm is l-inf and even images have no bounds, unless others are given."""
    return specify(
        [],
        data if labelled else replace(data, labels=None),
        norm=math.inf if norm is None else norm,
        bounds=UNBOUNDED if bounds is None else bounds,
        **arguments,
    )


def _result_of(experiment: Experiment) -> ConcentrationResult:
    return ConcentrationResult(
        estimates=experiment.run(),
        n_search=len(experiment.split(0)[0].search),
        min_uncertainty=experiment.min_uncertainty,
        **_settings(experiment),
    )


def concentration_curve(
    x: Any,
    *,
    risk: Numbers = 0.05,
    budget: Numbers,
    norm: NormLike = math.inf,
    sizes: Sequence[int] | None = None,
    method: str = "half-space",
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    holdout: Any = None,
    repeats: int = 1,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
) -> ConcentrationCurve:
    """The estimate of h(risk, budget) against the number of search rows (Prescott et al., Figure 2).

    Every size is judged on the same held-out rows.

    Args:
        x: A Dataset or an array shaped (rows, ...). uint8 counts as value / 255.
        sizes: Numbers of search rows. The default is six, evenly spaced in their logarithm up to all.
        risk, budget, norm, method, bounds, features, holdout, repeats, confidence: As in `concentration`.
        effort, seed, memory, device, client: As in `concentration`.

    Returns:
        A curve whose `risk`, `adversarial_risk` and `upper_bound` are shaped (risks x budgets, sizes).

    >>> x = np.random.default_rng(0).standard_normal((2000, 4))
    >>> concentration_curve(x, budget=[0.5, 1], sizes=[100, 300, 1000]).adversarial_risk.shape
    (2, 3)
    """
    data, spec = _specified(
        as_dataset(x),
        labelled=False,
        budget=budget,
        norm=norm,
        bounds=bounds,
        features=features,
        confidence=confidence,
        effort=effort,
        seed=seed,
        memory=memory,
        device=device,
        client=client,
    )
    experiment = Experiment(data, spec, holdout, risk, method, repeats)
    least = least_search_rows(experiment.risks)
    most = min(len(experiment.split(repeat)[0].search) for repeat in range(experiment.repeats))
    if sizes is None:
        sizes = np.geomspace(min(most, max(least, most // 300, 50)), most, 6).round().astype(int).tolist()
    counts = sorted({whole("sizes", size, least) for size in np.atleast_1d(sizes).tolist()})
    if not counts or counts[-1] > most:
        raise InputError(f"sizes is {counts}, but must hold numbers of search rows from {least} to {most:,}.")
    runs = [experiment.run(size) for size in counts]

    def column(name: str) -> Any:
        return np.array([[getattr(estimate, name) for estimate in found] for found in runs], np.float64).T

    return ConcentrationCurve(
        sizes=np.array(counts),
        target_risk=column("target_risk")[:, 0],
        budget=column("budget")[:, 0],
        risk=column("risk"),
        adversarial_risk=column("adversarial_risk"),
        risk_sd=column("risk_sd") if repeats > 1 else None,
        adversarial_risk_sd=column("adversarial_risk_sd") if repeats > 1 else None,
        upper_bound=column("upper_bound"),
        **_settings(experiment),
    )


def _settings(experiment: Experiment) -> dict[str, Any]:
    spec = experiment.spec
    return {
        "method": experiment.method,
        "repeats": experiment.repeats,
        "n_holdout": len(experiment.split(0)[0].held),
        "held_out": experiment.splitter.apart,
        "norm": experiment.norm.p,
        "bounds": spec.perturbation.bounds,
        "rules": spec.perturbation.rules,
        "confidence": spec.confidence,
        "effort": spec.run.effort,
        "seed": spec.run.seed,
        "notes": experiment.notes(),
    }
