"""One numbering for a row's label and its prediction, where the data and the model have two."""

import numpy as np

from elbowroom._arrays import LabelArray
from elbowroom._models import Classifier, label_key


def renumbered(model: Classifier, predicted: LabelArray, labels: LabelArray | None) -> LabelArray | None:
    """The data's labels as the model writes them, if it writes any of them otherwise."""
    if labels is None or (truths := model.truths(predicted, labels)) is None:
        return None
    same = list(map(label_key, truths.tolist())) == list(map(label_key, labels.tolist()))
    return None if same else np.array(truths.tolist())
