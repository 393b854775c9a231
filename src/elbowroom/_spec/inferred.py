"""The rules that a dataset's types declare, and those that its values suggest."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import EMPTY, Dataset, Kind

_SAMPLE_VALUES = 2_000_000
_TELLING_ROWS = 20  # in fewer, columns hold only 0 and 1, or exclude each other, by chance
_LEAST_ROWS = 4  # fewer rows are more likely an example typed by hand
_MOST_SWITCHES = 64  # each is searched as a category of its own, which is slow for many
_LEVELS = 255


@dataclass(frozen=True)
class Inferred:
    step: FloatArray  # in the data's own units, and 0 where a feature shows none
    switches: BoolArray  # columns that are 0 or 1, and in no group
    groups: list[list[int]]  # one-hot


def declared(data: Dataset) -> Inferred:
    """What follows from the columns' types. Floats, images and rows of several axes stay continuous."""
    none = np.zeros(data.n_features, bool)
    if len(data.sample_shape) > 1 or data.divisor != 1:
        return Inferred(np.zeros(data.n_features), none, [])
    if data.columns:
        truths = np.array(
            [c.kind is Kind.BOOLEAN or c.dtype.lower().startswith("bool") for c in data.columns]
        )
        integers = np.array([column.integer for column in data.columns]) & ~data.coded
    else:
        truths = np.full(data.n_features, data.features.dtype.kind == "b")
        integers = np.full(data.n_features, data.features.dtype.kind in "iu")
    # Names show a group whatever its type. Without them, floats that are 0 or 1 may be just that.
    candidates = ~none if data.feature_names else integers | truths
    groups = _one_hot_groups(data, _sample(data), candidates) if candidates.any() else []
    truths[[j for group in groups for j in group]] = False
    return Inferred(integers.astype(np.float64), truths, groups)


def _sample(data: Dataset) -> FloatArray:
    """Some rows in their own units, with NaN for an empty cell."""
    size = min(len(data), max(_TELLING_ROWS, _SAMPLE_VALUES // data.n_features))
    x = data.unscaled(data.read(np.linspace(0, len(data) - 1, size).astype(np.int64)))
    return np.where(x == EMPTY, np.nan, x)


def infer(data: Dataset) -> Inferred:
    """What the values show, whatever their types."""
    x = _sample(data)
    numeric = ~data.coded & ~data.fixed & ~np.isnan(x).all(axis=0)
    varied, none = numeric & (np.fmax.reduce(x) > np.fmin.reduce(x)), np.zeros(data.n_features, bool)
    whole, table = numeric & _on_grid(x, 1, 1e-9), len(data.sample_shape) == 1
    whole &= ~_dead(x, data, whole)
    for levels in () if whole.all() else dict.fromkeys((data.divisor, _LEVELS)):
        # Fifths and thirds lie on the grid of 255 too, but a table's named columns are no pixels.
        pixels = levels != 1 and (data.divisor != 1 or not data.columns)
        if pixels and (levels == data.divisor or np.abs(x).max() <= 1) and _on_grid(x, levels, 2e-7).all():
            return Inferred(np.full(data.n_features, 1 / levels), none, [])
    if not table or data.divisor != 1:
        return Inferred(np.full(data.n_features, float(whole.all()) / data.divisor), none, [])
    groups = _one_hot_groups(data, x, numeric)
    switches = _binary(x) & varied & (len(x) >= _TELLING_ROWS)
    switches[[j for group in groups for j in group]] = False
    return Inferred(whole.astype(np.float64), switches & (switches.sum() <= _MOST_SWITCHES), groups)


def _binary(x: FloatArray) -> BoolArray:
    return np.asarray(((x == 0) | (x == 1) | np.isnan(x)).all(axis=0))


def coded_truths(data: Dataset) -> BoolArray:
    """Which features are truth values stored as codes."""
    if not data.columns:
        return np.zeros(data.n_features, bool)
    return np.array([column.kind is Kind.BOOLEAN for column in data.columns])


def _one_hot_groups(data: Dataset, sample: FloatArray, candidates: BoolArray) -> list[list[int]]:
    """The groups that a sample suggests, and that all the rows bear out."""
    binary = candidates & (~data.coded | coded_truths(data)) & ~data.fixed & _binary(sample)
    groups = _groups(np.nan_to_num(sample), binary, data.feature_names)
    return [group for group in groups if first_not_one_hot(group, data) is None]


def first_not_one_hot(columns: list[int], data: Dataset) -> int | None:
    """The first row whose values in these columns are not a single 1 at most, and 0 elsewhere."""
    for rows, block in data.blocks():
        x = data.unscaled(block)[:, columns].round(6)
        wrong = ~np.isin(x, (0, 1)).all(axis=1) | (x.sum(axis=1) > 1)
        if wrong.any():
            return rows.start + int(wrong.argmax())
    return None


def _dead(x: FloatArray, data: Dataset, whole: BoolArray) -> BoolArray:
    """Columns of floats that only rest at one whole number, as an embedding's unused dimensions do at 0."""
    resting = np.fmax.reduce(x) - np.fmin.reduce(x) < 0.5
    if (whole & ~resting).any():  # beside counts or codes, it is a rare one that these rows do not show
        return resting & (np.fmax.reduce(x) > np.fmin.reduce(x))
    declared = (
        [column.integer for column in data.columns] if data.columns else data.features.dtype.kind != "f"
    )
    return resting & ~np.array(declared)


def _on_grid(x: FloatArray, levels: float, rounding: float) -> BoolArray:
    off = np.abs(x - np.rint(x * levels) / levels) > rounding * (1 if levels == 1 else np.abs(x))
    return np.asarray(~off.any(axis=0))


def stem(names: list[str]) -> str:
    """What the names of a one-hot group's columns start with.

    >>> stem(["job_fixed", "job_freelance"]), stem(["age", "agent"])
    ('job', '')
    """
    match = re.match(r"(.*[^\W_])[\W_]", os.path.commonprefix(names))  # noqa: RUF071 - they are no paths
    return match[1] if match else ""


def _groups(x: FloatArray, binary: BoolArray, names: tuple[str, ...] | None) -> list[list[int]]:
    """Runs of 0/1 columns with at most one 1 a row: all that share a prefix, or else with exactly one."""
    if binary.sum() < 2:
        return []
    # A run has one 1 in every row where each running sum rises by 1. Other columns add 2, which ends a run.
    sums = np.cumsum(np.vstack([np.zeros(len(x)), np.where(binary, x, 2).T]), axis=0)
    last = {row.tobytes(): end for end, row in enumerate(sums)}
    groups, start = [], 0
    while start < len(binary):
        end = 0
        for stop in _prefixed(names, start) if names and binary[start] else ():
            ones = sums[stop] - sums[start]
            if not end and ones.max() <= 1 and (len(x) >= _TELLING_ROWS or ones.all()):
                end = stop
        if not end and len(x) >= _LEAST_ROWS and (stop := last.get((sums[start] + 1).tobytes(), 0)):
            end = stop if np.count_nonzero(x[:, start:stop].any(axis=0)) > 1 else 0
        if end:
            groups.append(list(range(start, end)))
        start = max(end, start + 1)
    return groups


def _prefixed(names: tuple[str, ...], start: int) -> Iterator[int]:
    """The end of each run of names that begins at `start` and shares a prefix, the longest run first."""
    for mark in re.finditer(r"(?<=[^\W_])[\W_]", names[start]):
        prefix = names[start][: mark.end()]
        if not (start and names[start - 1].startswith(prefix)):
            stop = next((j for j in range(start, len(names)) if not names[j].startswith(prefix)), len(names))
            if stop > start + 1:
                yield stop
