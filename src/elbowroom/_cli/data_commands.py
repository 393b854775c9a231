"""The commands that measure data alone."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import elbowroom as er
from elbowroom._cli.compute import Compute
from elbowroom._cli.flags import (
    SEVERAL,
    Budgets,
    Confidence,
    DataName,
    DataOptions,
    Effort,
    Flag,
    Limits,
    Memory,
    NormName,
    Seed,
    read_array,
    read_bounds,
)
from elbowroom._cli.output import Output
from elbowroom._cli.rules import FeatureOptions
from elbowroom._cli.terminal import note
from elbowroom._errors import InputError

Method = Literal[
    "auto",
    "half-space",
    "exhaustive",
    "principal-component",
    "rectangles",
    "balls",
    "learned-half-space",
    "learned-balls",
]


def concentration(
    data: DataName,
    /,
    *,
    budget: Budgets,
    risk: Annotated[tuple[str, ...], SEVERAL, Parameter(show_default=" ".join)] = ("0.05",),
    norm: NormName = "inf",
    method: Method = "auto",
    bounds: Limits = None,
    repeats: int = 1,
    holdout: str | None = None,
    curve: Flag = False,
    soft_labels: Path | None = None,
    min_uncertainty: float | None = None,
    confidence: Confidence = 0.95,
    effort: Effort = 1.0,
    seed: Seed = 0,
    memory: Memory = None,
    rules: FeatureOptions = FeatureOptions(),
    reading: DataOptions = DataOptions(),
    compute: Compute = Compute(),
    output: Output = Output(),
) -> None:
    """How far errors must spread under perturbations of a given size.

    Args:
        risk: One or more error rates.
        method: The family of regions to search. auto chooses among those that suit the norm.
        bounds: The range of valid inputs: two numbers or two .npy files. Regions are cut to it.
        repeats: How many random splits to average over.
        holdout: Other data to report on. By default DATA is split in half.
        curve: Show the estimate against the number of search rows.
        soft_labels: A .npy file of votes or probabilities, shaped (rows, classes).
        min_uncertainty: The least mean label uncertainty of a region; needs --soft-labels.
    """
    with output.collect() as results, compute.start() as place:
        settings: dict[str, Any] = {"risk": risk, "budget": budget, "norm": norm, "method": method}
        settings |= {"repeats": repeats, "confidence": confidence, "effort": effort, "memory": memory}
        settings |= rules.settings(bounds=read_bounds(bounds))
        if soft_labels is not None or min_uncertainty is not None:
            if curve:
                raise InputError("--curve takes no --soft-labels or --min-uncertainty. Leave them out.")
            votes = None if soft_labels is None else read_array("--soft-labels", soft_labels)
            settings |= {"soft_labels": votes, "min_uncertainty": min_uncertainty}
        rows, held_out = reading.load(data), None if holdout is None else reading.load(holdout)
        measure = er.concentration_curve if curve else er.concentration
        results.append(measure(rows, holdout=held_out, seed=seed, **settings, **place))


def ceiling(
    data: DataName,
    /,
    *,
    budget: Budgets,
    norm: NormName = None,
    memory: Memory = None,
    rules: FeatureOptions = FeatureOptions(),
    reading: DataOptions = DataOptions(),
    compute: Compute = Compute(),
    output: Output = Output(),
) -> None:
    """The robust accuracy that no classifier exceeds on the rows."""
    with output.collect() as results, compute.start() as place:
        results.append(
            er.accuracy_ceiling(
                reading.load(data), budget=budget, norm=norm, memory=memory, **rules.settings(), **place
            )
        )


def floor(
    data: DataName,
    /,
    *,
    budget: Budgets,
    norm: NormName = None,
    bounds: Limits = None,
    holdout: str | None = None,
    confidence: Confidence = 0.95,
    effort: Effort = 1.0,
    seed: Seed = 0,
    memory: Memory = None,
    device: str | None = None,
    rules: FeatureOptions = FeatureOptions(),
    reading: DataOptions = DataOptions(),
    output: Output = Output(),
) -> None:
    """A robust accuracy that can be reached: that of a classifier trained here, and proved.

    Args:
        bounds: The range of valid inputs: two numbers or two .npy files.
        holdout: Other data to report on. By default DATA's test split if it has one, or else half of it.
        device: A torch device to train on, such as cuda.
    """
    from elbowroom._io import splits

    with output.collect() as results:
        settings = rules.settings(bounds=read_bounds(bounds))
        settings |= {
            "confidence": confidence,
            "effort": effort,
            "seed": seed,
            "memory": memory,
            "device": device,
        }
        held_out: Any
        if holdout is None and reading.split is None and {"train", "test"} <= set(splits(data)):
            note(["Training on the train split, and reporting on the test split."])
            rows, held_out = (
                replace(reading, split="train").load(data),
                replace(reading, split="test").load(data),
            )
        else:
            rows, held_out = reading.load(data), None if holdout is None else reading.load(holdout)
        results.append(er.accuracy_floor(rows, budget=budget, norm=norm, holdout=held_out, **settings))
