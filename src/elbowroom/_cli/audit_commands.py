"""The commands that join every measurement: `audit`, its `demo`, and `report` from saved results."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import elbowroom as er
from elbowroom._cli.flags import (
    SEVERAL,
    AcceptSearch,
    Confidence,
    Flag,
    Limits,
    Memory,
    NormName,
    read_bounds,
)
from elbowroom._cli.model_commands import Shared
from elbowroom._cli.noises import NoiseOptions
from elbowroom._cli.output import Output, Report
from elbowroom._cli.rules import FeatureOptions
from elbowroom._cli.terminal import note, say
from elbowroom._cli.worst_case import ProofOptions
from elbowroom._errors import InputError

TOO_FRAGILE = 1


def audit(
    sources: Annotated[list[str], Parameter(name="[MODEL] DATA")],
    /,
    *,
    report: Report = None,
    save_floor: Path | None = None,
    budget: Annotated[list[str] | None, SEVERAL] = None,
    norm: NormName = None,
    bounds: Limits = None,
    sample: int | None = None,
    fast: Flag = False,
    snr_db: Annotated[tuple[float, ...], SEVERAL, Parameter(show_default=False)] = (30, 20, 10, 0),
    clip: Flag = False,
    risk: float | None = None,
    balanced: Annotated[bool | None, Parameter(negative="--no-balanced")] = None,
    min_robust_accuracy: float | None = None,
    accept_search: AcceptSearch = False,
    confidence: Confidence = 0.95,
    memory: Memory = None,
    proofs: ProofOptions = ProofOptions(),
    rules: FeatureOptions = FeatureOptions(),
    kind: NoiseOptions = NoiseOptions(),
    shared: Shared = Shared(),
) -> int:
    """Every measurement of a model and its data, and a report to hand on.

    Args:
        sources: A model, as `distance` takes it, or none to audit the data alone; then the data.
        save_floor: Write the floor's classifier, for the budget in the answer, to this ONNX file.
        budget: One or more, such as 0.5 or 8/255. By default four are chosen.
        bounds: The range of valid inputs: two numbers or two .npy files. 8-bit images get 0 1.
        sample: How many rows, drawn at random, the model is measured on. By default 100, and up to
            5,000 for robust accuracy.
        fast: Predict noise radii from 500 queries a row rather than measure them.
        snr_db: The signal-to-noise ratios at which to measure accuracy. By default 30 20 10 0.
        clip: Clip all noisy inputs to the bounds. Accuracy under noise clips 8-bit images in any case.
        risk: The error rate at which to estimate concentration. By default the model's.
        balanced: Whether each class weighs the same. By default it does where one class is far commoner.
        min_robust_accuracy: Exit with 1 unless the model keeps this share at each --budget. With --certify,
            only proved rows count.
    """
    *models, data = sources
    if len(models) > 1:
        raise InputError(
            f"An audit takes one model, but got {len(models)}. To set two side by side, use "
            "`elbowroom compare OLD NEW DATA`, which tries each one's adversarial points on the other."
        )
    settings: dict[str, Any] = {"norm": norm, "sample": sample, "fast": fast, "clip": True if clip else None}
    settings |= vars(proofs) | {"snr_db": snr_db}
    settings |= rules.settings(bounds=read_bounds(bounds))
    settings |= {"noise": kind.build(norm), "flip_probability": kind.flip_probability, "risk": risk}
    settings |= {"confidence": confidence, "effort": shared.effort, "seed": shared.seed, "memory": memory}
    settings |= {"balanced": balanced, "min_robust_accuracy": min_robust_accuracy}
    settings |= {"accept_search": accept_search}
    with shared.output.collect(report, save_floor) as results:
        rows = shared.reading.load(data, for_model=bool(models))
        model = shared.loading.load(models[0]) if models else None
        with shared.compute.start() as place:
            found = er.audit(model, rows, budget=budget, checkpoint=shared.checkpoint, **settings, **place)
        command = shlex.join(["elbowroom", *sys.argv[1:]])
        found = replace(found, command=command)
        results.append(found)
    return _status(found, shared.output)


def _status(found: "er.AuditResult", output: Output) -> int:
    from elbowroom._audit.wording import of_gate

    if found.passed is not False:
        return 0
    if output.json:  # otherwise the result itself has said it
        say(of_gate(found), "red")
    return TOO_FRAGILE


def demo(*, report: Report = None, output: Output = Output()) -> None:
    """Audit a model trained on the spot on scikit-learn's digits. Nothing is downloaded."""
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression

    with output.collect(report) as results:
        digits = load_digits()
        model = LogisticRegression(C=10, max_iter=1000).fit(digits.data[::2] / 16, digits.target[::2])
        note(["Trained a logistic regression on half of scikit-learn's digits; auditing it on the rest."])
        rows = er.Dataset(digits.images[1::2], digits.target[1::2], scale=16, name="digits")
        found = er.audit(model, rows, budget=[0.25, 0.5, 1], bounds=(0, 1), examples=True)
        results.append(found)


def report(saved: list[Path], /, *, report: Report = None, output: Output = Output()) -> None:
    """Show saved results again, or rebuild the report of a saved audit or comparison.

    Args:
        saved: Files that --save wrote.
    """
    from elbowroom._results.result import Result

    if report and len(saved) > 1:
        raise InputError(
            f"--report takes one saved result, but got {len(saved)}. To set two models side by side, use "
            "`elbowroom compare`."
        )
    with output.collect(report) as results:
        for path in saved:
            found = er.load_result(path)
            holds = f"{path} holds a {type(found).__name__}"
            if report and not isinstance(found, er.AuditResult | er.ComparisonResult):
                raise InputError(f"{holds}, but --report needs what `audit` or `compare` saved.")
            if not isinstance(found, Result):
                raise InputError(f"{holds}, but a result is needed.")
            results.append(found)
