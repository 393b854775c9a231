"""Gradients that belong to a model's scores, and a softened copy for where they vanish or mislead."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy, unit
from elbowroom._errors import InputError, ModelError
from elbowroom._models.backend import Backend
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.runner import Runner

_NONE = "No gradients, so searches are slower and looser."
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
        plain = Runner(backend, runner.layout, fixed)
        if not (reason := _difference(scorer, plain, rows)):
            break
    else:
        return Gradients(note=f"{_NONE} {reason}")
    batches, variants, found = plain.batches(rows), list[Backend](), Gradients()
    # Not every model can be looked into, and it is measured all the same.
    with suppress(Exception):
        variants = backend.straight_through(batches[0])
    with suppress(Exception):
        if (soft := backend.softened(batches)) is not None:
            _gradient(scorer, softened := replace(plain, backend=soft), rows)
            found.softened = softened
    slopes: dict[int, FloatArray] = {}
    for number, candidate in enumerate(
        candidates := [replace(plain, backend=b) for b in (*variants, backend)]
    ):
        try:
            gradient = _gradient(scorer, candidate, rows)
        except ModelError as error:
            found.note = f"{_NONE} {error}"
            continue
        if not any(np.allclose(gradient, other, atol=1e-6) for other in slopes.values()):
            slopes[number] = gradient
    slopes = {number: gradient for number, gradient in slopes.items() if gradient.any()} or slopes
    if not slopes:
        return found
    lengths = {
        n: _flipping_step(scorer, rows, slope) if len(slopes) > 1 else 1 for n, slope in slopes.items()
    }
    good = [
        n
        for n in sorted(lengths, key=lengths.__getitem__)
        if lengths[n] <= _WORTH_TRYING * min(lengths.values())
    ]
    found.own, *found.others = (candidates[number] for number in good)
    passes = found.own.backend is not backend or backend.approximate
    found.note = "The model rounds. Its gradients were taken as if it did not." if passes else ""
    return found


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
    assert scorer.reading is not None
    own = scorer.scores(rows).argmax(axis=1)
    return unit(np.nan_to_num(runner.gradient(rows, scorer.reading.weights, own)[1], posinf=0, neginf=0))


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
