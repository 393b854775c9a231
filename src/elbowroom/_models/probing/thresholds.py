"""Where a `threshold` cuts a model's outputs. It is a probability if it can be, and the model has them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from elbowroom._arrays import BoolArray, FloatArray, LabelArray, to_numpy
from elbowroom._errors import InputError, ModelError, option
from elbowroom._models.backend import Backend
from elbowroom._models.model import Model
from elbowroom._models.probing.choice import position
from elbowroom._models.probing.cuts import columns_by_feature
from elbowroom._models.probing.probe import far_rows, usable
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.reading import Reading, logit
from elbowroom._models.probing.runner import Runner
from elbowroom._models.probing.segments import Segments

_HALVINGS, _CLOSED = 44, 1e-11  # of a segment, and the share of the margins' size that they then leave


@dataclass(frozen=True)
class Cut:
    head: Head
    classes: LabelArray | None  # the model's own below and above the cut, if it has just those two
    note: str = ""


def find_cut(model: Model, runner: Runner, points: FloatArray, seen: NDArray[Any], bounded: bool) -> Cut:
    """`seen` are the outputs at the points, and `bounded` says whether they can be probabilities."""
    threshold, backend = model.threshold, runner.backend
    chances, outputs = runner, seen  # what gives the probabilities, and those at the points
    assert threshold is not None
    if 0 < threshold < 1 and (other := backend.probabilities()) is not None:
        chances, bounded = replace(runner, backend=other), True
        outputs = to_numpy(chances.outputs(points))
    elif seen.shape[1] == 1 and seen.dtype.kind not in ("fiu" if backend.classes is None else "f"):
        raise InputError(f"{option('threshold')} needs a score, but {model.name} gives labels alone.")
    width = outputs.shape[1]
    logs = not bounded and width > 1 and np.allclose(special.logsumexp(outputs, axis=1), 0, atol=1e-3)
    column, classes = _column(model, backend, width, logs or (bounded and sum_to_one(outputs)))
    if not 0 < threshold < 1 or not (bounded or logs):
        could_mislead = 0 < threshold < 1 and backend.task != "regression"
        note = f"The model gives no probabilities, so {option('threshold')} cuts its raw score."
        return Cut(Head(runner, Reading(False, threshold, column)), classes, note if could_mislead else "")
    if logs:
        two = Reading(False, logit(threshold), column, against=1 - column)
        return Cut(Head(runner, two if width == 2 else Reading(False, math.log(threshold), column)), classes)
    if chances is not runner and seen.dtype.kind == "f":
        # Cutting the margin instead keeps weights and trees exact.
        margins = [Reading(False, 0, min(column, seen.shape[1] - 1))]
        if seen.shape[1] == width == 2:
            margins.append(Reading(False, 0, column, against=1 - column))
        around = _around_the_cut(chances, points, column, threshold)
        raw, probability = to_numpy(runner.outputs(around)), to_numpy(chances.outputs(around))[:, column]
        for margin in margins:
            cut = _margin_at(threshold, margin.value(raw)[:, 0].astype(np.float64), probability)
            if cut is not None:
                return Cut(Head(runner, replace(margin, threshold=cut)), classes)
    rounded = float(outputs.dtype.type(threshold)) if outputs.dtype.kind == "f" else threshold
    return Cut(Head(chances, Reading(True, rounded if 0 < rounded < 1 else threshold, column)), classes)


def sum_to_one(values: NDArray[Any]) -> bool:
    return bool(np.allclose(values.sum(axis=1), 1, atol=1e-2))


def _column(model: Model, backend: Backend, width: int, exclusive: bool) -> tuple[int, LabelArray | None]:
    """The output that the threshold cuts, and the classes of a binary model below and above the cut."""
    binary = backend.task == "classification" and (width == 1 or (width == 2 and exclusive))
    classes = np.arange(max(2, width)) if backend.classes is None else backend.classes
    if model.column is None:
        if width > 1 and not binary:
            raise InputError(
                f"{option('threshold')} cuts one score, but {model.name} has {width}. Say which with "
                f"{option('column')}."
            )
        return width - 1, classes if binary else None
    names = [aliases[0] for aliases in backend.class_names or ()] or classes.tolist()
    if width == 1 and binary and backend.classes is not None:
        if position("column", model.column, names, "columns") == 0:
            raise InputError(
                f"{model.name} has one score, that of its second class. Leave out {option('column')}."
            )
        return 0, classes
    column = position("column", model.column, names if len(names) == width else range(width), "columns")
    return column, (classes[::-1] if column < width - 1 else classes) if binary else None


def _around_the_cut(chances: Runner, rows: FloatArray, column: int, threshold: float) -> FloatArray:
    """The rows, and points that come ever closer to where the probability crosses the threshold."""

    def is_above(x: FloatArray) -> BoolArray:
        return np.asarray(to_numpy(chances.outputs(x))[:, column] > threshold)

    coded = [feature for feature, known in columns_by_feature(chances.layout).items() if known.coded]
    if len(set(is_above(rows).tolist())) == 1:
        rows = np.concatenate([rows, usable(chances, far_rows(rows))])
        rows[:, coded] = np.rint(rows[:, coded])
    segments = Segments.none(rows.shape[1], coded).between(rows, is_above(rows))
    try:
        return np.concatenate([rows, segments.bisect(is_above, _HALVINGS)])
    except ModelError:  # the model takes only some values between two rows
        return rows


def _margin_at(threshold: float, margin: FloatArray, probability: NDArray[Any]) -> float | None:
    """The margin above which the probability is above the threshold, if the model's answers show one."""
    if line := _sigmoid_link(margin, probability.astype(np.float64)):
        return (logit(threshold) - line[1]) / line[0]
    above = probability > threshold
    if above.all() or not above.any():
        return None
    last, first = margin[~above].max(), margin[above].min()
    return float(last) if abs(first - last) <= _CLOSED * np.abs(margin).max() else None


def _sigmoid_link(margin: FloatArray, probability: FloatArray) -> tuple[float, float] | None:
    """(a, b) with a > 0 such that probability = sigmoid(a * margin + b), if the probes show such.

    Probabilities of 0, 1/2 and 1 show nothing, since every link has them.
    """
    telling = (probability > 1e-12) & (probability < 1 - 1e-3) & (np.abs(probability - 0.5) > 1e-3)
    lines = [(1.0, 0.0)] if telling.any() else []
    # A link is nearly straight over a short stretch, so the points close to the cut count as one.
    if len(np.unique(special.logit(probability[telling]).round(1))) > 3:
        lines.append(tuple(np.polyfit(margin[telling], special.logit(probability[telling]), 1)))
    for line in lines:
        expected = special.expit(np.polyval(line, margin))
        close = np.allclose(expected, probability, 0, 1e-6)
        if line[0] > 0 and close and np.allclose(expected[telling], probability[telling], 1e-4, 0):
            return line
    return None
