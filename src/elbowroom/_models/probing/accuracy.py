"""What a model's accuracy says about how it is fed and read.

A model that errs on many rows is tried in the other usual ways: with its classes in another order, with its
lowest score winning, with its channels moved, and with its input at other scales. If one of them is clearly
right, the figures would describe a model that nobody runs, so it is refused.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray
from elbowroom._data import Dataset
from elbowroom._errors import InputError, ModelError, option, warn
from elbowroom._models.classifier import Classifier, Scorer
from elbowroom._models.labels import Matching, in_order, label_key
from elbowroom._models.model import Model
from elbowroom._models.probing import probe
from elbowroom._models.probing.layout import layouts
from elbowroom._models.probing.probed import Head, LabelsOnly
from elbowroom._models.probing.scale import usual_scales
from elbowroom._statistics import proportion_upper
from elbowroom._style import count, percent

_OPENING = "The model is right on"


@dataclass(frozen=True)
class _Settings:
    # Shares of the way from chance to no errors.
    near_chance: float = 0.2
    low: float = 1 / 3
    clearly_right: float = 0.4
    good: float = 0.85  # an accuracy that leaves too few errors for another way to be clearly better
    mended: float = 1 / 3  # of the errors, which another way must do without
    gain: float = 0.15  # in balanced accuracy; less is what a change of contrast can give any model
    significance: float = 0.002  # of a sign test; a dozen ways are tried, and 9 mended rows reach it
    near_misses: float = 0.9  # of the errors, where the label comes second; a wrong scale scatters them
    rows: int = 128
    values: int = 2**22  # in those rows, which is 27 photographs
    first_rows: int = 12  # wrong rows, of which another way must mend a quarter to be tried on all


_SETTINGS = _Settings()


def low_accuracy(
    model: Classifier, right: BoolArray | None, rows: str = "row", constant: bool = False
) -> tuple[str, ...]:
    """Warn if these right and wrong rows show a poor model, and return the warning as a note.

    The test is on the accuracy's upper confidence limit, so it gets stronger with more rows. One answer
    for every row (`constant`) is chance too, however common that class is.
    """
    warned = any(note.startswith(_OPENING) for note in model.notes)
    if right is None or warned or not model.criterion.on_classes:
        return ()
    chance = 1 if constant else 1 / model.n_classes
    upper = proportion_upper(right.sum(), len(right), 0.05)
    if right.mean() <= _above(chance, _SETTINGS.near_chance) and upper <= _SETTINGS.good:
        verdict = "near chance"
    elif not constant and upper < _above(chance, _SETTINGS.low):
        verdict = "a low accuracy"
    else:
        return ()
    message = (
        f"{_OPENING} {percent(right.mean(), 0)} of {count(len(right), rows)}, which is {verdict}. If it "
        f"expects normalised input, pass {option('mean')} and {option('std')}; also check {option('scale')}, "
        f"{option('channels')} and the order of the classes."
    )
    return (warn(message),)


def _above(chance: float, share: float) -> float:
    return chance + share * (1 - chance)


@dataclass(frozen=True)
class _Trial:
    """Labelled rows, and how the model does on them as it was given."""

    classifier: LabelsOnly
    rows: FloatArray
    labels: LabelArray
    predicted: LabelArray
    right: BoolArray

    def balanced(self, right: BoolArray) -> float:
        """Accuracy with each class weighing the same, so that always naming the commonest earns nothing."""
        classes = np.unique(self.labels, return_inverse=True)[1]
        return float(np.mean(np.bincount(classes, right) / np.bincount(classes)))

    def is_surely_beaten(self, right: BoolArray) -> bool:
        """A sign test on the rows in which the two differ."""
        wins, losses = np.sum(right & ~self.right), np.sum(self.right & ~right)
        return bool(wins > losses and special.bdtr(losses, wins + losses, 0.5) < _SETTINGS.significance)

    def is_clearly_beaten(self, right: BoolArray) -> bool:
        n_classes = len(np.unique(self.labels))
        needed = max(
            _above(1 / n_classes, _SETTINGS.clearly_right),
            _above(self.balanced(self.right), _SETTINGS.mended),
            self.balanced(self.right) + _SETTINGS.gain,
        )
        return n_classes > 1 and self.balanced(right) >= needed and self.is_surely_beaten(right)

    def looks_attacked(self) -> bool:
        """Whether the rows lie just past the boundary, as adversarial ones do. Any rescaling mends those."""
        model, wrong = self.classifier, ~self.right
        if not isinstance(model, Scorer) or model.n_classes < 3 or self.right.mean() > 0.5:
            return False
        second = model.decode(np.argsort(model.scores(self.rows[wrong]), axis=1)[:, -2])
        return bool(np.mean(np.asarray(model.is_right(second, self.labels[wrong]))) >= _SETTINGS.near_misses)

    def refusal(self, right: BoolArray, way: str, advice: str) -> InputError:
        return InputError(
            f"{self.classifier.name} is right on {self.right.sum()} of {count(len(right), 'probed row')} as "
            f"it was given, but on {right.sum()} {way}. {advice}"
        )


def check_accuracy(
    model: Model, classifier: LabelsOnly, head: Head, data: Dataset, sample: Dataset, labels: list[Any]
) -> tuple[str, ...]:
    """Refuse a model that is fed or read wrongly, mend a matching in text order, and return any notes.

    `sample` holds the probed rows, and `labels` are the data's distinct ones.
    """
    trial = _trial(classifier, head, sample)
    if trial is None or trial.right.mean() >= _SETTINGS.good:
        return ()
    size = min(len(data), _SETTINGS.rows, _SETTINGS.values // data.n_features)
    if size > len(sample):
        chosen = np.sort(np.random.default_rng(0).choice(len(data), size, replace=False))
        trial = _trial(classifier, head, data.take(chosen)) or trial
    if (matching := _in_text_order(trial, data, labels)) is not None:
        classifier.matching = matching
        return ()
    if not trial.looks_attacked():
        _check_other_ways(trial, _other_ways(model, head, data, trial.rows))
        if model.decision is None:
            _check_order(trial)
    constant = len(set(trial.predicted.tolist())) == 1
    return low_accuracy(classifier, trial.right, "probed row", constant)


def _trial(classifier: LabelsOnly, head: Head, data: Dataset) -> _Trial | None:
    """None if the model has no accuracy on these rows."""
    if data.labels is None or classifier.matching.to_model is None:
        return None
    rows = data.read()
    answered = probe.answered(head.runner, rows)
    if not answered.any():
        return None
    rows, labels = rows[answered], data.labels[answered]
    predicted = classifier.decode(classifier.predict(rows))
    right = classifier.is_right(predicted, labels)
    return None if right is None else _Trial(classifier, rows, labels, predicted, right)


@dataclass(frozen=True)
class _Way:
    """Another way to run the model, the words for it, and what to do if it is the right one."""

    head: Head
    words: str
    advice: str


def _other_ways(model: Model, head: Head, data: Dataset, rows: FloatArray) -> list[_Way]:
    return [
        *_other_decision(model, head),
        *_other_channels(head, data),
        *_other_scales(model, head, data, rows),
    ]


def _other_decision(model: Model, head: Head) -> list[_Way]:
    if head.reading is None or model.threshold is not None or model.decision is not None:
        return []
    advice = (
        f"Pass {option('decision', 'min')}, or number the labels in the model's order of classes. "
        f"{_how_to_insist()}"
    )
    turned = replace(head.reading, lowest=True)
    return [_Way(Head(head.runner, turned), "if its lowest score wins", advice)]


def _how_to_insist() -> str:
    insisting = option("decision", "max")
    return f"To measure it as it was given, as on rows that an attack has changed, pass {insisting}."


def _other_channels(head: Head, data: Dataset) -> list[_Way]:
    """A model that flattens its input runs with the channels in either place."""
    runner, ways = head.runner, []
    for place in ("first", "last") if len(data.sample_shape) == 3 else ():
        with suppress(InputError):  # the model declares another shape
            order = layouts(runner.backend, data, place)[0].order
            if not np.array_equal(np.asarray(order), np.asarray(runner.layout.order)):
                moved = replace(runner, layout=replace(runner.layout, order=order))
                advice = f"Pass {option('channels', place)}."
                ways.append(_Way(Head(moved, head.reading), f"with the channels {place}", advice))
    return ways


def _other_scales(model: Model, head: Head, data: Dataset, rows: FloatArray) -> list[_Way]:
    unset = model.mean is None and model.std is None
    if unset and head.runner.backend.white is not None:  # the model has declared its scale
        return []
    if np.array_equal(np.asarray(model.mean), [0]) and np.array_equal(np.asarray(model.std), [1]):
        return []
    ways = []
    for scale in usual_scales(data, rows):
        advice = f"Give it the scale that it was trained at, such as {scale.options()}."
        if unset and head.runner.layout.gain is None:
            advice += f" To measure it as it was given, pass {option('mean', 0)} and {option('std', 1)}."
        scaled = Head(scale.applied(head.runner, data), head.reading)
        ways.append(_Way(scaled, f"with values {scale.name}", advice))
    return ways


def _check_other_ways(trial: _Trial, ways: list[_Way]) -> None:
    wrong = np.flatnonzero(~trial.right)
    if not trial.is_surely_beaten(np.ones_like(trial.right)):
        return
    first = wrong[np.linspace(0, len(wrong) - 1, min(len(wrong), _SETTINGS.first_rows)).astype(np.int64)]
    better = []
    for way in ways:
        is_right = _marking(trial, way.head)
        if is_right(first).mean() < 1 / 4:
            continue
        right = is_right(np.arange(len(trial.rows)))
        if trial.is_clearly_beaten(right):
            better.append((right, way.words, way.advice))
    if better:
        raise trial.refusal(*max(better, key=lambda found: found[0].sum()))


def _marking(trial: _Trial, head: Head) -> Callable[[IntArray], BoolArray]:
    """The function that says which of some of the trial's rows `head` gets right."""
    given = trial.classifier
    other = LabelsOnly(head, given.classes if isinstance(given, Scorer) else None, given.device)

    def is_right(which: IntArray) -> BoolArray:
        try:
            with np.errstate(all="ignore"):
                predicted = other.decode(other.predict(trial.rows[which]))
        except ModelError:
            return np.zeros(len(which), bool)
        return np.asarray(given.is_right(predicted, trial.labels[which]))

    return is_right


def _check_order(trial: _Trial) -> None:
    """Refuse labels that are the model's classes in another order.

    The order is fitted to three quarters of the rows and judged on the others, for each quarter in turn.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    guesses, guess = np.unique([label_key(v) for v in trial.predicted.tolist()], return_inverse=True)
    names, label = np.unique(trial.labels, return_inverse=True)

    def fitted(rows: BoolArray) -> IntArray:
        """For each label, the guess that stands for it, or -1."""
        together = np.zeros((len(names), len(guesses)))
        np.add.at(together, (label[rows], guess[rows]), 1)
        paired, partners = linear_sum_assignment(together, maximize=True)
        order = np.full(len(names), -1)
        order[paired] = np.where(together[paired, partners] > 0, partners, -1)
        return order

    fold = np.random.default_rng(0).permutation(len(label)) % 4
    right = np.zeros(len(label), bool)
    for held_out in range(4):
        rows = fold == held_out
        right[rows] = fitted(~rows)[label[rows]] == guess[rows]
    if trial.is_clearly_beaten(right):
        order = fitted(np.ones(len(label), bool))
        pairs = [f"{name} is its class {guesses[k]}" for name, k in zip(names, order, strict=True) if k >= 0]
        raise trial.refusal(
            right,
            f"with its classes in another order (the label {', '.join(pairs[:10])})",
            f"Give the labels in the model's own numbering. {_how_to_insist()}",
        )


def _in_text_order(trial: _Trial, data: Dataset, labels: list[Any]) -> Matching | None:
    """The matching that sorts numbered classes as text, if the model's answers show it to be right."""
    model, size = trial.classifier, trial.classifier.n_classes
    numbered = not isinstance(model, Scorer) or model.classes.tolist() == list(range(size))
    if not numbered or data.class_names or not all(type(label) is int for label in labels):
        return None
    # Some classes may be missing from the data, and the numbers may start at 1.
    start = 1 if max(labels) >= size else 0
    numbers = labels if len(labels) == size else range(start, start + size)
    matching = in_order({key: key for key in sorted(map(str, numbers))}, "text order")
    assert matching.to_model is not None
    pairs = zip(trial.predicted.tolist(), trial.labels.tolist(), strict=True)
    right = np.array([label_key(guess) in matching.to_model.get(str(label), ()) for guess, label in pairs])
    way = "with its classes in text order (1, 10, 11, 2...), as torchvision's ImageFolder and Keras sort them"
    if right.mean() > 0.5 and trial.is_surely_beaten(right):
        warning = (
            f"Labels were matched in text order. The model gets {trial.right.sum()} of "
            f"{count(len(right), 'probed row')} right by their numbers, and {right.sum()} {way}."
        )
        return replace(matching, note="", warning=warning)
    if right.mean() > max(0.5, 1.5 * trial.right.mean()):
        advice = "The rows are too few to settle it: give more, or the labels in its own numbering."
        raise trial.refusal(right, way, advice)
    return None
