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
    ModelOptions,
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
Balanced = Annotated[Flag, Parameter(help="Let each class weigh the same.")]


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
    balanced: Balanced = False,
    memory: Memory = None,
    rules: FeatureOptions = FeatureOptions(),
    reading: DataOptions = DataOptions(),
    compute: Compute = Compute(),
    output: Output = Output(),
) -> None:
    """The robust accuracy that no classifier exceeds on the rows."""
    with output.collect() as results, compute.start() as place:
        settings = rules.settings(budget=budget, norm=norm, balanced=balanced, memory=memory)
        results.append(er.accuracy_ceiling(reading.load(data), **settings, **place))


def floor(
    data: DataName,
    /,
    *,
    budget: Budgets,
    norm: NormName = None,
    bounds: Limits = None,
    holdout: str | None = None,
    models: Annotated[list[str] | None, SEVERAL] = None,
    balanced: Balanced = False,
    save_floor: Path | None = None,
    confidence: Confidence = 0.95,
    effort: Effort = 1.0,
    seed: Seed = 0,
    memory: Memory = None,
    device: str | None = None,
    rules: FeatureOptions = FeatureOptions(),
    loading: ModelOptions = ModelOptions(),
    reading: DataOptions = DataOptions(),
    output: Output = Output(),
) -> None:
    """A robust accuracy that can be reached: that of a classifier trained here, and proved.

    Args:
        bounds: The range of valid inputs: two numbers or two .npy files.
        holdout: Other data to report on. By default DATA's test split if it has one, or else half of it.
        models: Classifiers that compete for the floor. They need a test split or a --holdout new to them.
        save_floor: Write the trained classifier to this ONNX file. It needs a single --budget.
        device: A torch device to train on, such as cuda.
    """
    if save_floor is not None and len(budget) > 1:
        raise InputError(f"--save-floor writes one classifier, so it needs one --budget, not {len(budget)}.")
    with output.collect(floor=save_floor) as results:
        settings = rules.settings(budget=budget, norm=norm, bounds=read_bounds(bounds), balanced=balanced)
        settings |= {"confidence": confidence, "effort": effort, "seed": seed}
        settings |= {"memory": memory, "device": device}
        rows, held_out = _with_holdout(data, holdout, reading)
        rivals = [loading.load(model) for model in models or ()]
        results.append(er.accuracy_floor(rows, holdout=held_out, models=rivals, **settings))


def _with_holdout(data: str, holdout: str | None, reading: DataOptions) -> tuple[Any, Any]:
    """The rows to train on, and those to report on or None."""
    from elbowroom._io import splits

    if holdout is not None:
        return reading.load(data), reading.load(holdout)
    if reading.split is None and {"train", "test"} <= set(splits(data)):
        note(["Training on the train split, and reporting on the test split."])
        return replace(reading, split="train").load(data), replace(reading, split="test").load(data)
    return reading.load(data), None
