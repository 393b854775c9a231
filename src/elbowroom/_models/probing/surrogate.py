"""A second model as a surrogate: its scores, put in the order of the first model's class codes."""

from functools import partial
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, LabelArray, like, namespace, to_numpy
from elbowroom._errors import InputError, option, warn
from elbowroom._models.classifier import Classifier, Differentiable, Scorer
from elbowroom._models.labels import label_key
from elbowroom._models.probing.probed import LabelsOnly
from elbowroom._spec import Cotangent
from elbowroom._statistics import proportion_upper
from elbowroom._style import count, percent


class Surrogate(Differentiable):
    role = "surrogate"

    def __init__(self, inner: Differentiable, model: LabelsOnly, labels: list[Any]) -> None:
        """`labels` are the model's own, for each of the inner model's columns."""
        self._inner, self._model, self._columns = inner, model, np.argsort(model.codes(labels))
        self.name, self.dtype, self.device = inner.name, inner.dtype, model.device
        self.classes, self.class_names = model.decode(np.arange(len(labels))), inner.class_names

    def _in_order(self, scores: Array) -> Array:
        """A class that only the model has shown, which a model that gives labels may do, scores lowest."""
        xp = namespace(scores)
        lowest = [xp.min(scores, axis=1, keepdims=True) - 1] * (self._model.n_codes - len(self._columns))
        return xp.concat([xp.take(scores, like(self._columns, scores, xp.int64), axis=1), *lowest], axis=1)

    def scores(self, x: Array) -> Array:
        return self._in_order(self._inner.scores(x))

    def gradient(self, x: Array, cotangent: Cotangent) -> tuple[Array, Array]:
        return self._reordered(self._inner.gradient, x, cotangent)

    def smoothed_gradient(self, x: Array, cotangent: Cotangent, sharpness: float) -> tuple[Array, Array]:
        return self._reordered(partial(self._inner.smoothed_gradient, sharpness=sharpness), x, cotangent)

    def _reordered(self, differentiate: Any, x: Array, cotangent: Cotangent) -> tuple[Array, Array]:
        xp = namespace(x)
        codes = like(np.argsort(self._columns), x, xp.int64)  # of each of the inner model's columns

        def weights(scores: Array, rows: Array) -> Array:
            return xp.take(cotangent(self._in_order(scores), rows), codes, axis=1)

        scores, gradient = differentiate(x, weights)
        return self._in_order(scores), gradient

    def predict(self, x: Array) -> Array:
        return namespace(x).argmax(self.scores(x), axis=1)

    def decode(self, codes: Array) -> LabelArray:
        return self._model.decode(codes)

    def truths(self, predicted: LabelArray, labels: LabelArray) -> LabelArray | None:
        return self._model.truths(predicted, labels)

    def fingerprint(self) -> str:
        return self._inner.fingerprint()


def surrogates_from(
    surrogate: Classifier, model: LabelsOnly, rows: FloatArray
) -> tuple[tuple[Surrogate, ...], str]:
    """The surrogate and its own surrogates, as surrogates for `model`; and a note."""
    usable = [m for m in (surrogate, *surrogate.surrogates) if isinstance(m, Differentiable)]
    if not usable:
        raise InputError(
            f"The {option('surrogate')} {surrogate.name} has no gradients to steer by. Give a linear, torch, "
            f"JAX or ONNX model. {' '.join(surrogate.notes)}".strip()
        )
    own = _own_labels(usable[0], model, rows)
    adapted = tuple(Surrogate(inner, model, own) for inner in usable)
    same = to_numpy(adapted[0].predict(rows) == model.predict(rows))
    if proportion_upper(same.sum(), len(same), 0.05) > 0.7:
        return adapted, f"The search was also steered by the surrogate {surrogate.name}."
    return adapted, warn(
        f"The surrogate agrees with the model on {percent(same.mean(), 0)} of "
        f"{count(len(same), 'probed row')}, so it may not help. Check that it takes the same input and has "
        "its classes in the same order."
    )


def _own_labels(surrogate: Differentiable, model: LabelsOnly, rows: FloatArray) -> list[Any]:
    """The model's label for each of the surrogate's classes: by name, else by order or by their answers."""
    codes, theirs = model.predict(rows), surrogate.classes.tolist()
    known, complete = model.decode(np.arange(model.n_codes)).tolist(), isinstance(model, Scorer)
    if len(known) > len(theirs) or (complete and len(known) < len(theirs)):
        raise InputError(
            f"The {option('surrogate')} has {len(theirs)} classes, but the model has {len(known)}. Give one "
            "with the same classes."
        )
    by_key = {label_key(label): label for label in known}
    if set(by_key) <= set(map(label_key, theirs)):
        return [by_key[label_key(c)] if label_key(c) in by_key else type(known[0])(c) for c in theirs]
    if complete:
        return list(known)
    from scipy.optimize import linear_sum_assignment  # slow to import

    together = np.zeros((len(known), len(theirs)))
    np.add.at(together, (codes, surrogate.predict(rows)), 1)
    paired = {column: known[code] for code, column in zip(*linear_sum_assignment(-together), strict=True)}
    # A class that the model has not shown yet can still be steered towards.
    return [paired.get(column, f"the surrogate's class {c}") for column, c in enumerate(theirs)]
