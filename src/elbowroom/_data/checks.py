"""The arrays that a `Dataset` is given: checked, in one form, and told apart as pixels or plain numbers."""

import math
from typing import Any

import numpy as np
from array_api_compat import is_torch_array

from elbowroom._arrays import LabelArray, to_numpy
from elbowroom._data.sources import BLOCK_BYTES, as_source
from elbowroom._errors import InputError

_BRIGHT = 192  # images reach the top quarter of their range somewhere
_MANY_COLUMNS = 256  # so many columns of more than small counts are pixels, even if dark
_SMALL_COUNT = 16  # few pixels stay at or below this in every image, unless they are always 0


def checked_features(values: Any, name: str) -> Any:
    """A NumPy array or a `Source` of numbers. What a masked array hides becomes NaN."""
    if is_torch_array(values):
        values = to_numpy(values)
    try:
        features = as_source(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not an array with rows of one shape: {error}") from error
    if features.dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {features.dtype}, but numbers are needed.")
    if features.ndim == 0 or 0 in features.shape:
        raise InputError(f"{name} has shape {features.shape}, but needs a row and a feature at least.")
    if isinstance(values, list | tuple) and any(map(np.ma.is_masked, values)):
        values = np.ma.stack(values)
    if np.ma.is_masked(values):
        return np.where(values.mask, np.nan, features)
    return features


def holds_pixels(features: Any) -> bool:
    """Whether a uint8 array is images, rather than a compact table of counts or of 0/1 columns.

    Rows with two axes or more are images, unless they hold just 0 and 1. Flat rows are images if they
    span the 8-bit range, and not through a few wide columns alone.
    """
    row_shape = features.shape[1:]
    flat = len(row_shape) < 2
    step = max(1, BLOCK_BYTES // math.prod(row_shape))
    tops = np.zeros(row_shape, np.uint8)
    for start in range(0, len(features), step):  # images are known as such after the first block
        tops = np.maximum(tops, features[start : start + step].max(axis=0))
        if not flat and tops.max() > 1:
            return True
        spans_range = tops.max() >= _BRIGHT or (tops.size >= _MANY_COLUMNS and tops.any())
        if flat and spans_range and np.median(tops[tops > 0]) > _SMALL_COUNT:
            return True
    return not flat and not tops.any()


def checked_labels(values: Any, n_rows: int, name: str) -> LabelArray:
    """A label, or several numbers, for each row: integers if whole, and else floats, booleans or text."""
    labels = to_numpy(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim not in (1, 2) or len(labels) != n_rows or not labels.size:
        raise InputError(f"{name} has {n_rows} rows, but the labels have shape {labels.shape}.")
    absent = np.zeros(labels.size, bool)
    if labels.dtype.kind in "Of":
        absent |= [label is None or str(label) in ("nan", "<NA>") for label in labels.ravel().tolist()]
    if np.ma.is_masked(values):
        absent |= values.mask.ravel()
    missing = absent.reshape(n_rows, -1).any(axis=1)
    if missing.any():
        raise InputError(
            f"{name} has no label in row {missing.argmax()} (counting from 0). Add it or drop the row."
        )
    if labels.dtype.kind in "Of":
        labels = np.array(labels.tolist())
    if labels.ndim == 2 and labels.shape[1] == 1:  # a MATLAB cell array holds each word in an array
        labels = labels[:, 0]
    if labels.ndim == 2 and labels.dtype.kind not in "biuf":
        raise InputError(
            f"{name} has {labels.shape[1]} labels for each row, so they must be numbers or truth values, "
            "but some are words. Give one label for each row, or a 0/1 column for each tag."
        )
    if labels.dtype.kind in "iu" or (labels.dtype.kind == "f" and (labels % 1 == 0).all()):
        return labels.astype(np.int64)
    if labels.dtype.kind == "S":
        try:
            return np.char.decode(labels, "utf-8")
        except UnicodeError as error:
            raise InputError(
                f"The labels of {name} are bytes that are not UTF-8. Save them as text."
            ) from error
    return labels if labels.dtype.kind in "bfU" else labels.astype(str)
