"""Label uncertainty (Zhang and Evans, 2022)."""

from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, LabelArray, to_numpy
from elbowroom._errors import InputError
from elbowroom._limits.summaries import leading_components

_COMPONENTS = 128
_PENALTIES = np.geomspace(1e-3, 10, 9)  # as shares of the largest variance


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


def predicted_uncertainty(x: Array, uncertainty: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Each of the centred rows' uncertainty as the other rows predict it, by leave-one-out ridge regression.

    That is the part which the features carry, and which so holds on new rows.
    The predictors are what learned regions can follow: principal components, and distances from their span.
    """
    n, width = x.shape
    some = x[:: max(1, n // 4000)]
    along = to_numpy(x @ leading_components(some, min(_COMPONENTS, width, max(1, n // 16)), rng).T).astype(
        np.float64
    )
    squares = to_numpy((x[:, None, :] @ x[:, :, None])[:, 0, 0])
    apart = np.sqrt(np.abs(np.column_stack([squares, squares - np.vecdot(along, along)])))
    if along.shape[1] == width:  # every row lies in the span
        apart = apart[:, :1]
    apart -= apart.mean(axis=0)
    apart *= along.std(axis=0).max() / (apart.std(axis=0) + 1e-9)
    basis, sizes, _ = np.linalg.svd(np.hstack([along - along.mean(axis=0), apart]), full_matrices=False)
    centred = uncertainty - uncertainty.mean()
    guesses = []
    for penalty in _PENALTIES:
        kept = sizes**2 / (sizes**2 + penalty * sizes[0] ** 2 + 1e-30)
        leverage = basis**2 @ kept
        guesses.append((basis @ (kept * (centred @ basis)) - leverage * centred) / (1 - leverage))
    return np.asarray(uncertainty.mean() + min(guesses, key=lambda guess: np.sum((guess - centred) ** 2)))
