"""The rules that a dataset's own values suggest."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import EMPTY, Dataset
from elbowroom._errors import option, warn
from elbowroom._style import enumerated

_SAMPLE_VALUES = 2_000_000
_TELLING_ROWS = 20  # in fewer, columns hold only 0 and 1, or exclude each other, by chance
_WARNED_ROWS = 4  # fewer rows of whole numbers are more likely an example typed by hand
_MOST_SWITCHES = 64  # each is searched as a category of its own, which is slow for many
_LEVELS = 255


@dataclass(frozen=True)
class Inferred:
    step: FloatArray  # in the data's own units, and 0 where a feature shows none
    switches: BoolArray  # columns that are 0 or 1, and in no group
    groups: list[list[int]]  # one-hot
    varied: BoolArray


def infer(data: Dataset) -> Inferred:
    size = min(len(data), max(_TELLING_ROWS, _SAMPLE_VALUES // data.n_features))
    x = data.unscaled(data.read(np.linspace(0, len(data) - 1, size).astype(np.int64)))
    x[x == EMPTY] = np.nan
    numeric = ~data.coded & ~data.fixed & ~np.isnan(x).all(axis=0)
    varied, none = numeric & (np.fmax.reduce(x) > np.fmin.reduce(x)), np.zeros(data.n_features, bool)
    whole, table = numeric & _on_grid(x, 1, 1e-9), len(data.sample_shape) == 1
    whole &= ~_dead(x, data, whole)
    for levels in () if whole.all() else dict.fromkeys((data.divisor, _LEVELS)):
        # Fifths and thirds lie on the grid of 255 too, but a table's named columns are no pixels.
        pixels = levels != 1 and (data.divisor != 1 or not data.columns)
        if pixels and (levels == data.divisor or np.abs(x).max() <= 1) and _on_grid(x, levels, 2e-7).all():
            return Inferred(np.full(data.n_features, 1 / levels), none, [], none)
    if not table or data.divisor != 1:
        return Inferred(np.full(data.n_features, float(whole.all()) / data.divisor), none, [], none)
    binary = numeric & ((x == 0) | (x == 1) | np.isnan(x)).all(axis=0)
    groups = _groups(np.nan_to_num(x), binary, data.feature_names)
    switches = binary & varied & (size >= _TELLING_ROWS)
    switches[[j for group in groups for j in group]] = False
    return Inferred(whole.astype(np.float64), switches & (switches.sum() <= _MOST_SWITCHES), groups, varied)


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
        if not end and len(x) >= _WARNED_ROWS and (stop := last.get((sums[start] + 1).tobytes(), 0)):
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


def warn_of_whole_numbers(data: Dataset) -> tuple[str, ...]:
    """Warn that without rules, a distance may be a nudge to a value that no row could have."""
    if len(data.sample_shape) > 1 or data.divisor != 1:
        return ()
    found = infer(data)
    declared = [
        c.dtype.lower().startswith(("int", "uint", "bool")) and not c.coded for c in data.columns or ()
    ]
    whole = (found.step == 1) & (found.varied & (len(data) >= _WARNED_ROWS) | np.array(declared or False))
    if not whole.any():
        return ()
    kinds = "whole numbers, codes or one-hot groups" if found.groups else "whole numbers or codes"
    names = enumerated([data.feature_name(j) for j in np.flatnonzero(whole)], 4)
    auto = option("features", "auto").replace("'", '"')
    note = (
        f"The data has {kinds} ({names}), but no rule keeps them so, and a distance may be a tiny nudge to a "
        f"value that no row could have. Pass {auto} to read steps and groups from the data."
    )
    return (warn(note),)
