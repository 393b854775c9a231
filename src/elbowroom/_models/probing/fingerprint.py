"""What tells one model from another: its parameters, its options, and what it answers."""

from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._data import Dataset
from elbowroom._errors import InputError
from elbowroom._models.classifier import Classifier
from elbowroom._models.labels import label_key
from elbowroom._models.model import Model
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._parallel import digest, same_answers


def fingerprint(model: Model, classifier: Classifier, head: Head, rows: FloatArray) -> str:
    """A digest of the parameters and options, and of the answers on and around the probed rows."""
    runner, layout = head.runner, head.runner.layout
    points = probe.usable(runner, np.concatenate([rows, probe.far_rows(rows)]))
    outputs = to_numpy(runner.outputs(points))
    parameters = (model.backend.file_digest, runner.backend.digest())
    seen: Any = repr(outputs.tolist())
    if head.reading is not None:
        # Fewer digits let a run resume on a processor that rounds otherwise.
        values = np.arcsinh(np.nan_to_num(outputs.astype(np.float64)))
        weights = np.random.default_rng(0).standard_normal((3, values.size))
        seen = [f"{v:.4e}" for v in weights @ values.ravel()]
    flat_in_places = len(set(map(repr, outputs.tolist()))) < len(outputs)
    if head.reading is None or flat_in_places:
        seen = seen, probe.boundaries(runner, points, outputs, pairs=16).tolist()
    structure = [getattr(classifier, name, None) for name in ("weights", "intercept", "trees")]
    surrogates = [other.fingerprint() for other in classifier.surrogates if other.role == "surrogate"][:1]
    settings = (head.reading, model.model_output, layout.shape, layout.order, layout.gain, layout.shift)
    classes = repr(np.asarray(runner.backend.classes))
    return digest((parameters, seen, structure, classes, settings, surrogates))


def answers(head: Head, rows: FloatArray) -> FloatArray:
    """The model's answer for each row as a few numbers, for `same_answers`. NaN stands for no answer."""
    found = np.full((len(rows), 2), np.nan)
    answered = probe.answered(head.runner, rows)
    if head.runner.random or not answered.any():
        return found
    outputs = to_numpy(head.runner.outputs(rows[answered]))
    if head.reading is None:
        labels, position = np.unique([label_key(v) for v in outputs[:, 0].tolist()], return_inverse=True)
        points = [np.random.default_rng(list(label.encode())).standard_normal(2) for label in labels]
        found[answered] = np.array(points)[position]
    else:
        values = np.arcsinh(np.nan_to_num(outputs.astype(np.float64)))
        found[answered] = values @ np.random.default_rng(0).standard_normal((values.shape[1], 2))
    return found


class Identity:
    """Travels to a worker beside a model, with the answers that the model gave at home."""

    def __init__(self, classifier: Classifier, sample: Dataset) -> None:
        self._classifier, self._rows = classifier, sample.read()
        self._answers: FloatArray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"_rows": self._rows, "_answers": self._classifier.answers(self._rows)}

    def check(self, classifier: Classifier) -> None:
        assert self._answers is not None
        if not same_answers(self._answers, classifier.answers(self._rows), classifier.dtype):
            raise InputError(
                f"{classifier.name} gives different answers on a worker, so its file, module or weights "
                "differ there, or have changed since it was loaded. Load it again, and restart the workers."
            )
