"""Gradients that belong to a model's scores, and a softened copy for where they vanish or mislead.

Whatever steers a search, the original model decides every point. In torch, ONNX and JAX models:

- A last softmax or sigmoid is left out, and the logits before it steer.
- A saturated softmax, sigmoid, tanh or clamp elsewhere is softened in a copy.
- Gradients pass straight through rounding and, in torch and ONNX, casts, signs, comparisons and `detach`.
- An int8 ONNX graph or torch module is steered by the same weights in floats.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy, unit
from elbowroom._errors import InputError, ModelError
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.runner import Runner
from elbowroom._spec import OtherClass

_NONE = "No gradients, so searches are slower and looser."
_STRAIGHT_THROUGH = "Gradients were passed through steps that have none, such as rounding."
# Rounding to 8 bits moves scores by a few percent of their range, and a faulty conversion by most of it.
_TWIN_ERROR = 0.2
# Steps along a gradient, relative to the size of a row, at which its worth is judged.
_STEPS = np.geomspace(1e-3, 3, 20)
# A gradient whose steps must be this many times longer than the best one's is not worth a search.
_WORTH_TRYING = 1.5


@dataclass
class Gradients:
    own: Runner | None = None
    others: list[Runner] = field(default_factory=list)  # of the same scores
    softened: Runner | None = None
    note: str = ""


def find_gradients(scorer: Head, rows: FloatArray) -> Gradients:
    runner, rows = scorer.runner, probe.few(rows)
    try:
        backend = runner.backend.gradients()
    except InputError as error:
        return Gradients(note=f"{_NONE} {error}")
    if backend is None:
        return Gradients()
    # A converted graph may take batches that its source does not, or the reverse.
    for fixed in [runner.fixed] if backend is runner.backend else [None, runner.fixed or 1]:
        plain = Runner(backend, runner.layout, fixed, random=runner.random)
        if not (reason := _difference(scorer, plain, rows)):
            break
    else:
        return Gradients(note=f"{_NONE} {reason}")
    softened = _softened(scorer, plain, rows)
    candidates = [plain]
    with suppress(Exception):  # not every model can be looked into, and it is measured all the same
        candidates += [
            replace(plain, backend=b) for b in backend.straight_through(plain.batches(rows[:1])[0])
        ]
    try:
        own, *others = _worth_trying(scorer, candidates, rows)
    except ModelError as error:
        return Gradients(softened=softened, note=f"{_NONE} {error}")
    note = _STRAIGHT_THROUGH if own is not plain or backend.approximate else ""
    return Gradients(own, others, softened, note)


def _softened(scorer: Head, plain: Runner, rows: FloatArray) -> Runner | None:
    with suppress(Exception):  # as above
        if (
            backend := plain.backend.softened(plain.batches(rows), scorer.runner.outputs(rows[:1]).shape[1])
        ) is not None:
            _gradient(scorer, softened := replace(plain, backend=backend), rows)
            outputs = (to_numpy(runner.outputs(rows)) for runner in (softened, scorer.runner))
            return None if probe.agree(next(outputs), next(outputs), backend) else softened
    return None


def _worth_trying(scorer: Head, candidates: list[Runner], rows: FloatArray) -> list[Runner]:
    """The candidates whose gradients differ and lead to the boundary soonest, the best first."""
    slopes: dict[int, FloatArray] = {}
    errors = []
    for number, candidate in enumerate(candidates):
        try:
            slope = _gradient(scorer, candidate, rows)
        except ModelError as error:
            errors.append(error)
            continue
        if not any(np.allclose(slope, other, atol=1e-6) for other in slopes.values()):
            slopes[number] = slope
    slopes = {number: slope for number, slope in slopes.items() if slope.any()} or slopes
    if not slopes:
        raise errors[0]
    steps = {n: _flipping_step(scorer, rows, slopes[n]) if len(slopes) > 1 else 1 for n in reversed(slopes)}
    longest = _WORTH_TRYING * min(steps.values())
    return [candidates[n] for n in sorted(steps, key=steps.__getitem__) if steps[n] <= longest]


def _difference(scorer: Head, converted: Runner, rows: FloatArray) -> str:
    """Why a converted model cannot stand in for the original; empty if it can."""
    if converted.backend is scorer.runner.backend:
        return ""
    try:
        expected, outputs = (to_numpy(runner.outputs(rows)) for runner in (scorer.runner, converted))
    except ModelError as error:
        return str(error)
    if probe.agree(expected, outputs, converted.backend, slack=10):
        return ""
    if expected.shape == outputs.shape:
        errors = np.abs(expected - outputs).max(axis=1) / (np.abs(expected).max() or 1)
        if converted.backend.approximate and np.median(errors) <= _TWIN_ERROR:
            return ""
    return "The converted graph's scores differ from the original's."


def _gradient(scorer: Head, runner: Runner, rows: FloatArray) -> FloatArray:
    """The direction in which each row's leading rival gains."""
    reading = scorer.reading
    assert reading is not None

    def weights(outputs: FloatArray) -> FloatArray:
        scores = reading.scores(outputs)
        cotangent = OtherClass(scores.argmax(axis=1)).cotangent()
        return reading.pullback(outputs, cotangent(scores, np.arange(len(scores))))

    _, gradient = runner.gradient(rows, weights)
    return unit(np.nan_to_num(gradient, posinf=0, neginf=0))


def _flipping_step(scorer: Head, rows: FloatArray, directions: FloatArray) -> float:
    """The geometric mean of the shortest steps along the directions that change the rows' classes."""
    own, size = scorer.scores(rows).argmax(axis=1), np.linalg.norm(rows, axis=1).mean() or 1
    lengths = np.full(len(rows), 2 * _STEPS[-1])
    for step in _STEPS:
        if len(left := np.flatnonzero(lengths > step)):
            with suppress(ModelError):
                moved = scorer.scores(rows[left] + step * size * directions[left]).argmax(axis=1)
                lengths[left[moved != own[left]]] = step
    return float(np.exp(np.log(lengths).mean()))
