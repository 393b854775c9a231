"""The commands that join every measurement: `audit`, its `demo`, and `report` from saved results."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import elbowroom as er
from elbowroom._arguments import Default
from elbowroom._cli.flags import SEVERAL, Confidence, Flag, Limits, Memory, NormName, read_bounds
from elbowroom._cli.model_commands import Shared
from elbowroom._cli.noises import NoiseOptions
from elbowroom._cli.output import Output, Report
from elbowroom._cli.rules import FeatureOptions
from elbowroom._cli.terminal import note, say
from elbowroom._cli.worst_case import ProofOptions
from elbowroom._errors import InputError

if TYPE_CHECKING:
    from elbowroom._audit import AuditResult

TOO_FRAGILE = 1


def audit(
    sources: Annotated[list[str], Parameter(name="[MODEL...] DATA")],
    /,
    *,
    report: Report = None,
    budget: Annotated[list[str] | None, SEVERAL] = None,
    norm: NormName = None,
    bounds: Limits = None,
    sample: int = Default(100),
    fast: Flag = False,
    snr_db: Annotated[tuple[float, ...], SEVERAL, Parameter(show_default=False)] = (30, 20, 10, 0),
    clip: Flag = False,
    risk: float | None = None,
    min_robust_accuracy: float | None = None,
    confidence: Confidence = 0.95,
    memory: Memory = None,
    proofs: ProofOptions = ProofOptions(),
    rules: FeatureOptions = FeatureOptions(),
    kind: NoiseOptions = NoiseOptions(),
    shared: Shared = Shared(),
) -> int:
    """Every measurement of a model and its data, and a report to hand on.

    Args:
        sources: No model, one, or several to compare, as `distance` takes them; then the data.
        budget: One or more, such as 0.5 or 8/255. By default four are chosen.
        bounds: The range of valid inputs: two numbers or two .npy files. 8-bit images get 0 1.
        sample: How many rows, drawn at random, the model is measured on. If it is left out, robust accuracy
            is measured on up to 5,000.
        fast: Predict noise radii from 500 queries a row rather than measure them.
        snr_db: The signal-to-noise ratios at which to measure accuracy. By default 30 20 10 0.
        clip: Clip noisy inputs to the bounds.
        risk: The error rate at which to estimate concentration. By default the model's.
        min_robust_accuracy: Exit with 1 if a model falls below this share at any --budget. With --certify,
            only proved rows count.
    """
    *models, data = sources
    settings: dict[str, Any] = {"norm": norm, "sample": sample, "fast": fast, "clip": clip}
    settings |= vars(proofs) | {"snr_db": snr_db}
    settings |= rules.settings(bounds=read_bounds(bounds))
    settings |= {"noise": kind.build(norm), "flip_probability": kind.flip_probability, "risk": risk}
    settings |= {"confidence": confidence, "effort": shared.effort, "seed": shared.seed, "memory": memory}
    audits: list[AuditResult] = []
    with shared.output.collect(report) as results:
        rows = shared.reading.load(data, for_model=bool(models))
        if min_robust_accuracy is not None:
            if not 0 <= min_robust_accuracy <= 1:
                raise InputError(f"--min-robust-accuracy is {min_robust_accuracy:g}, but must be 0 to 1.")
            if not models or budget is None or rows.labels is None:
                raise InputError("--min-robust-accuracy needs a model, labels and the --budget to hold at.")
        loaded = [shared.loading.load(model) for model in models]
        with shared.compute.start() as place:
            for k, model in enumerate(loaded or [None]):
                folder = shared.checkpoint and shared.checkpoint / f"model-{k + 1}"
                common = budget or (audits[0].budget_names if audits else None)
                found = er.audit(model, rows, budget=common, checkpoint=folder, **settings, **place)
                command = shlex.join(["elbowroom", *sys.argv[1:]])
                audits.append(replace(found, command=command, min_robust_accuracy=min_robust_accuracy))
        if len({found.model_name for found in audits}) < len(models):  # files of one name in several folders
            audits = [replace(found, model_name=path) for found, path in zip(audits, models, strict=True)]
        results += audits
    return _status(audits)


def _status(audits: Sequence["AuditResult"]) -> int:
    from elbowroom._audit.answer import of_gate

    for found in audits:
        if found.min_robust_accuracy is not None and found.passed is None:
            raise InputError(f"The labels are not classes of {found.model_name}, so it has no accuracy.")
        if found.passed is False:
            say(of_gate(found), "red")
    return TOO_FRAGILE if any(found.passed is False for found in audits) else 0


def demo(*, report: Report = None, output: Output = Output()) -> None:
    """Audit a model trained on the spot on scikit-learn's digits. Nothing is downloaded."""
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression

    with output.collect(report) as results:
        digits = load_digits()
        model = LogisticRegression(C=10, max_iter=1000).fit(digits.data[::2] / 16, digits.target[::2])
        note(["Trained a logistic regression on half of scikit-learn's digits; auditing it on the rest."])
        rows = er.Dataset(digits.images[1::2], digits.target[1::2], scale=16, name="digits")
        found = er.audit(model, rows, budget=[0.25, 0.5, 1], bounds=(0, 1))
        results.append(found)


def report(saved: list[Path], /, *, report: Report = None, output: Output = Output()) -> None:
    """Show saved results again, or rebuild a report from saved audits or a saved comparison.

    Args:
        saved: Files that --save wrote.
    """
    from elbowroom._results.result import Result

    with output.collect(report) as results:
        for path in saved:
            if not isinstance(
                found := er.load_result(path), (er.AuditResult, er.ComparisonResult) if report else Result
            ):
                needed = "--report needs what `audit` or `compare` saved" if report else "a result is needed"
                raise InputError(f"{path} holds a {type(found).__name__}, but {needed}.")
            results.append(found)
