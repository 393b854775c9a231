"""What tells one model from another: its parameters, its options, and what it does on fixed probes."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._models.classifier import Classifier
from elbowroom._models.model import Model
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._parallel import digest


def fingerprint(model: Model, classifier: Classifier, head: Head, rows: FloatArray) -> str:
    runner, layout = head.runner, head.runner.layout
    points = probe.usable(runner, np.concatenate([rows, probe.far_rows(rows)]))
    outputs, parameters = (
        to_numpy(runner.outputs(points)),
        (_file_digest(model.source), runner.backend.digest()),
    )
    answers: Any = repr(outputs.tolist())
    if head.reading is not None and any(parameters):
        # Known weights allow a coarser look, which lets a run resume on a processor that rounds otherwise.
        values = np.arcsinh(np.nan_to_num(outputs.astype(np.float64)))
        weights = np.random.default_rng(0).standard_normal((3, values.size))
        answers = [f"{v:.4e}" for v in weights @ values.ravel()]
    if head.reading is None or len(set(map(repr, outputs.tolist()))) < len(outputs):  # it is flat in places
        answers = answers, probe.boundaries(runner, points, outputs, pairs=16).tolist()
    structure = [getattr(classifier, name, None) for name in ("weights", "intercept", "trees")]
    surrogates = [guide.fingerprint() for guide in classifier.guides if guide.role == "surrogate"][:1]
    settings = (head.reading, model.model_output, layout.shape, layout.order, layout.gain, layout.shift)
    return digest(
        (parameters, answers, structure, repr(np.asarray(runner.backend.classes)), settings, surrogates)
    )


def _file_digest(source: Any) -> str | None:
    if not isinstance(source, str) or not Path(source).is_file():
        return None
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
