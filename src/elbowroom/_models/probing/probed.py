"""The classifiers that probing builds: a backend, behind the interface that it has earned."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device, IntArray, LabelArray, like, namespace, to_numpy
from elbowroom._errors import InputError, ModelError, option, warn
from elbowroom._models.classifier import Classifier, Differentiable, Forest, Linear, Scorer
from elbowroom._models.labels import Matching, label_key
from elbowroom._models.probing.reading import Reading
from elbowroom._models.probing.runner import Runner, beside
from elbowroom._models.trees import Ensemble, QuickScorer
from elbowroom._models.weights import Weights
from elbowroom._spec import Cotangent, FailureSet
from elbowroom._style import enumerated

_FEW_ROWS = 256  # for more, a library walks its trees quicker than NumPy does, despite the cost of a call
_LARGEST = 1e18  # cuts were looked for up to this


@dataclass(frozen=True)
class Head:
    """One way to run the model, and what it returns: scores, or labels where `reading` is None."""

    runner: Runner
    reading: Reading | None

    def scores(self, x: Array) -> Array:
        assert self.reading is not None
        return self.reading.scores(beside(self.runner.outputs(x), x))


class LabelsOnly(Classifier):
    recipe: tuple[Callable[..., Classifier], tuple[Any, ...]]
    digest: Callable[[], str]
    matching: Matching

    def __init__(self, verdict: Head, classes: LabelArray | None, device: Device) -> None:
        self._verdict = verdict
        self.device = device
        self.name = verdict.runner.backend.name
        self.dtype = verdict.runner.backend.dtype
        self._labels = [] if classes is None else classes.tolist()
        self._codes = {label_key(label): code for code, label in enumerate(self._labels)}
        self._all_known = classes is not None

    def predict(self, x: Array) -> Array:
        xp = namespace(x)
        if self._verdict.reading is not None:
            return self._verdict.reading.answers(self._verdict.scores(x))
        labels, position = np.unique(to_numpy(self._verdict.runner.outputs(x))[:, 0], return_inverse=True)
        return like(
            np.array([self._code(label) for label in labels.tolist()], np.int64)[position], x, xp.int64
        )

    def _code(self, label: Any) -> int:
        if label != label:
            raise ModelError("The model returned NaN.")
        if (key := label_key(label)) not in self._codes:
            self._labels.append(label)
            self._codes.setdefault(key, self._labels.index(label))
        return self._codes[key]

    def decode(self, codes: Array) -> LabelArray:
        if not self.criterion.on_classes:
            return to_numpy(codes[:, 0] if codes.shape[1] == 1 else codes)
        return np.array([*self._labels, None], object)[to_numpy(codes)]

    def encode(self, labels: LabelArray) -> IntArray:
        aliases = {name: key for key, name in self.class_names.items()}
        aliases |= {name: keys[0] for name, keys in (self.matching.to_model or {}).items()}
        known = self._codes | {name: self._codes[key] for name, key in aliases.items() if key in self._codes}
        for label in dict.fromkeys(labels.tolist()):
            if label_key(label) not in known:
                if self._all_known:
                    shown = enumerated(list(self._codes), 10)
                    raise InputError(f"{label!r} is not a class of {self.name}, whose classes are {shown}.")
                if self.matching.to_model and label_key(label) not in self.matching.to_model:
                    warn(
                        f"{label!r} is no label of the data, and {self.name} has not been seen to give it. "
                        f"If it is misspelt in {option('target')}, no change will be found."
                    )
                known[label_key(label)] = self._code(label)
        return np.array([known[label_key(label)] for label in labels.tolist()], np.int64)

    def truths(self, predicted: LabelArray, labels: LabelArray) -> LabelArray | None:
        if not self.criterion.on_classes:
            return labels
        if (to_model := self.matching.to_model) is None:
            return None
        own, truths = {label_key(label): label for label in self._labels}, []
        for guess, label in zip(predicted.tolist(), labels.tolist(), strict=True):
            keys = to_model.get(label_key(label), (label_key(label),))
            key = label_key(guess) if label_key(guess) in keys else keys[0]
            truths.append(own.get(key, label if key == label_key(label) else key))
        return np.array(truths, object)

    @property
    def n_codes(self) -> int:
        """How many labels have a code so far."""
        return len(self._labels)

    def codes(self, labels: list[Any]) -> list[int]:
        return [self._code(label) for label in labels]

    def fingerprint(self) -> str:
        return self.digest()

    def __reduce__(self) -> tuple[Any, ...]:
        # Sessions and exported graphs cannot be pickled, so a worker loads and probes the model itself.
        return self.recipe


class WithScores(LabelsOnly, Scorer):
    def __init__(self, verdict: Head, classes: LabelArray, device: Device, scorer: Head) -> None:
        super().__init__(verdict, classes, device)
        self.classes, self._scorer = classes, scorer

    def scores(self, x: Array) -> Array:
        return self._scorer.scores(x)


class WithGradients(WithScores, Differentiable):
    def __init__(
        self, verdict: Head, classes: LabelArray, device: Device, scorer: Head, slopes: Runner
    ) -> None:
        super().__init__(verdict, classes, device, scorer)
        self._slopes = slopes

    def gradient(self, x: Array, cotangent: Cotangent) -> tuple[Array, Array]:
        return self._gradient(self._slopes, x, cotangent)

    def smoothed_gradient(self, x: Array, cotangent: Cotangent, sharpness: float) -> tuple[Array, Array]:
        smoothed = replace(self._slopes, backend=self._slopes.backend.smoothed(sharpness))
        try:
            return self._gradient(smoothed, x, cotangent)
        except ModelError:  # not every model can be looked into, and one that fails here will do so again
            return self.gradient(x, cotangent)

    def _gradient(self, slopes: Runner, x: Array, cotangent: Cotangent) -> tuple[Array, Array]:
        reading, xp = self._scorer.reading, namespace(x)
        assert reading is not None
        # A float twin gives the gradient, and the quantized model the scores.
        twin = self._slopes.backend is not self._scorer.runner.backend and self._slopes.backend.approximate
        scores = self.scores(x) if twin else None

        def weights(outputs: Array, rows: Array) -> Array:
            seen = reading.scores(outputs) if scores is None else scores[rows]
            return reading.pullback(outputs, cotangent(seen, rows))

        outputs, gradient = slopes.gradient(x, weights, xp.arange(len(x), device=x.device))
        if not xp.all(xp.isfinite(gradient)):  # a kink such as sqrt(0) has no slope to follow
            gradient = xp.where(xp.isfinite(gradient), gradient, 0)
        return reading.scores(outputs) if scores is None else scores, gradient


class WithWeights(LabelsOnly, Linear):
    def __init__(self, verdict: Head, classes: LabelArray, device: Device, found: Weights) -> None:
        super().__init__(verdict, classes, device)
        self.classes = classes
        self.weights = found.slopes
        self.intercept = found.intercept
        self.levels = found.levels
        self._found = found
        self._on_device = device.put(found.slopes), device.put(found.intercept)

    def _parameters(self, x: Array) -> tuple[Array, Array]:
        return (self.weights, self.intercept) if isinstance(x, np.ndarray) else self._on_device

    def scores(self, x: Array) -> Array:
        weights, intercept = self._parameters(x)
        scores = namespace(x).astype(x, weights.dtype, copy=False) @ weights.T + intercept
        return scores + like(self._found.offsets(to_numpy(x)), scores) if self.levels else scores

    def gradient(self, x: Array, cotangent: Cotangent) -> tuple[Array, Array]:
        scores = self.scores(x)
        gradient = cotangent(scores, namespace(x).arange(len(x), device=x.device)) @ self._parameters(x)[0]
        return scores, namespace(x).astype(gradient, x.dtype, copy=False)


class WithTrees(WithScores, Forest):
    def __init__(
        self, verdict: Head, classes: LabelArray, device: Device, scorer: Head, trees: Ensemble
    ) -> None:
        super().__init__(verdict, classes, device, scorer)
        self.trees = trees
        self._quick = cache(partial(QuickScorer.of, trees))  # shared with any copy of this object

    def answers_against(self, x: Array, failure: FailureSet) -> Array:
        """From the trees, which saves the pipeline's time. The model itself decides what is near a tie."""
        trees, rows = self.trees, to_numpy(x)
        if trees.joint_columns or not trees.takes_any_number or not np.abs(rows).max(initial=0) < _LARGEST:
            return self.predict(x)
        quick = self._quick()
        if quick is not None and len(rows):
            scores = quick.scores(trees.inputs(rows))
        elif 0 < len(rows) <= _FEW_ROWS:
            scores = trees.value[trees.leaves(trees.inputs(rows))].sum(axis=1)
        else:
            return self.predict(x)
        answers = failure.answers(scores)
        ties = np.flatnonzero(np.abs(failure.margin(scores)) <= trees.most_error)
        if len(ties):
            answers[ties] = to_numpy(self.predict(rows[ties]))
        return answers if isinstance(x, np.ndarray) else self.device.put(answers)
