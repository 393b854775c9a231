"""Label uncertainty (Zhang and Evans, 2022)."""

from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, LabelArray, to_numpy
from elbowroom._errors import InputError


def label_uncertainty(soft_labels: Any, labels: LabelArray | None, n_rows: int) -> FloatArray:
    """1 - (p of the given label - the largest other p), between 0 and 2, for each row.

    `soft_labels` is (rows, classes), of probabilities or votes. Without labels, the likeliest class is given.

    >>> label_uncertainty([[3, 1], [3, 1]], np.array([0, 1]), 2).tolist()
    [0.5, 1.5]
    """
    soft = to_numpy(soft_labels)
    if soft.dtype.kind not in "biuf" or soft.ndim != 2 or len(soft) != n_rows or soft.shape[1] < 2:
        raise InputError(
            f"soft_labels is {soft.dtype} of shape {soft.shape}, but must be numbers shaped ({n_rows}, "
            "classes), with two classes or more. With a holdout, put its rows after those of x."
        )
    soft = soft.astype(np.float64)
    valid = np.isfinite(soft).all(axis=1) & (soft >= 0).all(axis=1) & soft.any(axis=1)
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"soft_labels has {soft[row].tolist()} in row {row}, but needs probabilities or votes: "
            "finite, not negative and not all 0."
        )
    soft /= soft.sum(axis=1, keepdims=True)
    given = soft.argmax(axis=1) if labels is None else _columns(labels, soft.shape[1])
    own = soft[np.arange(n_rows), given]
    soft[np.arange(n_rows), given] = 0
    return np.asarray(1 - own + soft.max(axis=1))


def _columns(labels: LabelArray, n_classes: int) -> LabelArray:
    if labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < n_classes:
        return labels
    classes, columns = np.unique(labels, return_inverse=True)
    if len(classes) != n_classes:
        raise InputError(
            f"soft_labels has {n_classes} columns, but the labels name {len(classes)} classes. "
            "Give each label as the number of its column, counting from 0."
        )
    return columns
