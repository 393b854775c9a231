"""What a model's accuracy says about how it is fed and read."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from elbowroom._arrays import BoolArray, LabelArray
from elbowroom._data import Dataset
from elbowroom._errors import option, warn
from elbowroom._models.classifier import Classifier, Scorer
from elbowroom._models.labels import Matching, in_order, label_key
from elbowroom._models.probing.probed import LabelsOnly
from elbowroom._statistics import proportion_upper
from elbowroom._style import count, percent

_OPENING = "The model is right on"
# Shares of the way from chance to no errors. An accuracy that is surely below the first is low. One that is
# seen to be below the second is near chance, unless the rows are too few to rule out a good model.
_LOW, _NEAR_CHANCE, _GOOD = 1 / 3, 0.2, 0.85


def low_accuracy(
    model: Classifier, right: BoolArray | None, rows: str = "row", constant: bool = False
) -> tuple[str, ...]:
    """Warn if these right and wrong rows show that the model is fed or read wrongly; return it as a note.

    The test is on the accuracy's upper confidence limit, so it gets stronger with more rows. One answer
    for every row (`constant`) is chance too, however common that class is.
    """
    if right is None or any(note.startswith(_OPENING) for note in model.notes):
        return ()
    chance, upper = 1 if constant else 1 / model.n_classes, proportion_upper(right.sum(), len(right), 0.05)
    near_chance = right.mean() <= chance + _NEAR_CHANCE * (1 - chance) and upper <= _GOOD
    if not near_chance and (constant or upper >= chance + _LOW * (1 - chance)):
        return ()
    return (
        warn(
            f"{_OPENING} {percent(right.mean(), 0)} of {count(len(right), rows)}, which is "
            f"{'near chance' if near_chance else 'a low accuracy'}. If it expects normalised input, pass "
            f"{option('mean')} and {option('std')}; also check {option('scale')}, {option('channels')}, the "
            f"order of the classes, and whether its lowest score wins ({option('decision', 'min')})."
        ),
    )


def in_text_order(model: LabelsOnly, sample: Dataset, predicted: LabelArray, labels: list[Any]) -> Matching:
    """The model's matching; or, where its answers show it, one that sorts numbered classes as text."""
    matching, size = model.matching, model.n_classes
    numbered = not isinstance(model, Scorer) or model.classes.tolist() == list(range(size))
    if (
        matching.to_model is None
        or not numbered
        or sample.class_names
        or not all(type(v) is int for v in labels)
    ):
        return matching
    assert sample.labels is not None
    # Some classes may be missing from the data, and the numbers may start at 1.
    numbers = labels if len(labels) == size else range(max(labels) >= size, size + (max(labels) >= size))
    other = in_order({key: key for key in sorted(map(str, numbers))}, "text order")
    assert other.to_model is not None
    pairs = list(zip(map(label_key, predicted.tolist()), map(label_key, sample.labels.tolist()), strict=True))
    as_numbers, as_text = (
        np.array([guess in to_model.get(label, ()) for guess, label in pairs])
        for to_model in (matching.to_model, other.to_model)
    )
    wins, losses = np.sum(as_text & ~as_numbers), np.sum(as_numbers & ~as_text)
    if wins <= losses:
        return matching
    found = (
        "If its classes are in text order (1, 10, 11, 2...), as torchvision's ImageFolder and Keras sort "
        f"numbered folders, the model gets {as_text.sum()} of {count(len(pairs), 'probed row')} right, and "
        f"otherwise {as_numbers.sum()}."
    )
    if special.bdtr(losses, wins + losses, 0.5) < 0.002 and as_text.mean() > 0.5:  # a sign test
        return replace(other, note="", warning=f"{found} Labels were therefore matched in text order.")
    if as_text.mean() > max(0.5, 1.5 * as_numbers.mean()):
        return replace(matching, warning=f"{found} If it was trained so, give labels in its own numbering.")
    return matching
