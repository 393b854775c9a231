"""What tells one model from another: its parameters, its options, and what it does on fixed probes."""

from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._errors import ModelError
from elbowroom._models.classifier import Classifier
from elbowroom._models.model import Model
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.runner import Runner
from elbowroom._parallel import digest

# Bisections that place a boundary between two probes: to a millionth, which rounding does not yet move.
_HALVINGS = 20


def fingerprint(model: Model, classifier: Classifier, head: Head, rows: FloatArray) -> str:
    runner, layout = head.runner, head.runner.layout
    points = probe.usable(runner, np.concatenate([rows, probe.far_rows(rows)]))
    outputs, parameters = to_numpy(runner.outputs(points)), (model.file_digest(), runner.backend.digest())
    answers: Any = repr(outputs.tolist())
    if head.reading is None:
        answers = answers, _boundaries(runner, points, outputs[:, 0])
    elif any(parameters):
        # Known weights allow a coarser look, which lets a run resume on a processor that rounds otherwise.
        values = np.arcsinh(np.nan_to_num(outputs.astype(np.float64)))
        weights = np.random.default_rng(0).standard_normal((3, values.size))
        answers = [f"{v:.2e}" for v in (*weights @ values.ravel(), np.abs(values).sum())]
    structure = [getattr(classifier, name, None) for name in ("weights", "intercept")]
    surrogates = [guide.fingerprint() for guide in classifier.guides if guide.role == "surrogate"][:1]
    settings = (head.reading, model.model_output, layout.shape, layout.order, layout.gain, layout.shift)
    return digest(
        (parameters, answers, structure, repr(np.asarray(runner.backend.classes)), settings, surrogates)
    )


def _boundaries(runner: Runner, points: FloatArray, labels: Any) -> list[float]:
    """Where the label changes between neighbouring probes. A small change leaves the probes' labels alone."""
    pairs = np.flatnonzero(labels[:-1] != labels[1:])[:16]
    start, step, shares = points[pairs], points[pairs + 1] - points[pairs], np.zeros(len(pairs))
    for length in 0.5 ** np.arange(1, _HALVINGS + 1) if len(pairs) else ():
        try:
            found = to_numpy(runner.outputs(start + (shares + length)[:, None] * step))[:, 0]
        except ModelError:
            break
        shares += length * (found == labels[pairs])
    return shares.tolist()
