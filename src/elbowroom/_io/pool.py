"""Several files, or a file's splits, as one Dataset."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._data import Column, Dataset, Kind, Source, is_raw
from elbowroom._data.checks import checked_labels
from elbowroom._errors import InputError, option
from elbowroom._io.reading import check_size


class Stack(Source):
    """Arrays end to end, each left where it is."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *map(len, parts)])
        self.shape = (int(self.starts[-1]), *parts[0].shape[1:])
        self.dtype = np.result_type(*(part.dtype for part in parts))

    def span(self, start: int, stop: int) -> NDArray[Any]:
        pieces = []
        for part, first in zip(self.parts, self.starts, strict=False):
            if first < stop and start < first + len(part):
                pieces.append(part[max(start - first, 0) : stop - first])
        return np.concatenate(pieces)


def pooled(parts: Sequence[tuple[str | None, Dataset]], name: str) -> Dataset:
    """The rows of each (split, part) in turn. Labels are kept only if every part has them."""
    sets = [data for _, data in parts]
    first = sets[0]
    sizes = Counter[str]()
    for split, data in parts:
        _check_alike(first, data)
        if split:
            sizes[split] += len(data)
    notes = [*split_notes(sizes), *dict.fromkeys(note for data in sets for note in data.notes)]
    if len(sets) == 1:
        return replace(first, name=name, notes=tuple(notes))
    labels = [data.labels for data in sets if data.labels is not None]
    if 0 < len(labels) < len(sets):
        notes.append(
            f"Labels are left out, as only some files have them. Pick one split with {option('split')}."
        )
    features: Any = Stack([data.features for data in sets])
    if not any(isinstance(part, Source) for part in features.parts):
        check_size(name, sum(part.nbytes for part in features.parts))
        features = features.span(0, len(features))
    row_names = tuple(row for data in sets for row in data.row_names or ())
    data = replace(
        first,
        features=features,
        pixels=None,  # judged anew, from all the rows
        labels=np.concatenate(labels) if len(labels) == len(sets) else None,
        row_names=row_names if len(row_names) == len(features) else None,
        name=name,
        notes=tuple(notes),
    )
    return _with_joined_columns(data, sets) if first.columns else data


def _with_joined_columns(data: Dataset, tables: list[Dataset]) -> Dataset:
    """Every file has typed its own columns and numbered its own words, so that is done anew."""
    import pandas as pd  # slow to import

    left_out = []
    for own in data.left_out:
        cells = [other.cells for table in tables for other in table.left_out if other.name == own.name]
        if len(cells) == len(tables):
            left_out.append(replace(own, cells=pd.concat(cells, ignore_index=True)))
    values = data.features.astype(np.float64, copy=False)
    raw = any(is_raw(table.columns) for table in tables)
    columns = []
    for j, parts in enumerate(zip(*(table.columns or () for table in tables), strict=True)):
        if raw:
            values[:, j], column = _joined(tables, parts, j)
        else:
            column = next((part for part in parts if part.kind is Kind.NUMBER), parts[0])
        columns.append(replace(column, integer=all(part.integer for part in parts)))
    return replace(data, features=values, columns=tuple(columns), left_out=tuple(left_out))


def _joined(tables: list[Dataset], parts: Sequence[Column], j: int) -> tuple[Any, Column]:
    """Feature `j` of all the tables, which `parts` describe, as one column."""
    import pandas as pd

    from elbowroom._data.frames import encoded, frame_from

    cells = []
    for part, table in zip(parts, tables, strict=True):
        typed = replace(part, rounded=part.kind is Kind.WHOLE)
        cells.append(frame_from([typed], table.stored()[:, [j]], "pandas").iloc[:, 0])
    if len({part.worded for part, own in zip(parts, cells, strict=True) if own.count()}) > 1:
        raise InputError(
            f"The column {parts[0].name!r} has words in some files and numbers in others. Correct it, "
            f"name it with {option('text')}, or pick one file with {option('split')}."
        )
    joined = pd.concat(cells, ignore_index=True)
    if all(part.dtype == "category" for part in parts):
        joined = joined.astype("category")
    gaps = [f"{part.gap} of {table.name}" for part, table in zip(parts, tables, strict=True) if part.gap]
    return encoded(joined, lambda row: gaps[0])


def with_classes_of(data: Dataset, others: Iterable[NDArray[Any]]) -> Dataset:
    """The data, knowing the labels of a training split that was not read: a model has outputs for those."""
    if data.labels is None or data.labels.ndim > 1:
        return data
    known = [data.labels]
    for labels in others:
        if labels.size == max(labels.shape, default=0):  # one-hot labels already count every class
            known.append(checked_labels(labels.ravel(), labels.size, f"The training split of {data.name}"))
    alike = [labels for labels in known if labels.dtype.kind == data.labels.dtype.kind]
    return replace(data, all_labels=np.unique(np.concatenate(alike)))


def split_notes(sizes: Counter[str]) -> list[str]:
    if len(sizes) > 1:
        listed = ", then ".join(f"{split} ({n:,} rows)" for split, n in sizes.items())
        return [f"The splits are pooled: {listed}. Pick one with {option('split')}."]
    return [f"Only the {split} split is used." for split in sizes]


def _stored_as(data: Dataset) -> str:
    return "uint8" if data.features.dtype == np.uint8 else "wider numbers"


def _check_alike(first: Dataset, other: Dataset) -> None:
    for what, one, two in (
        ("rows of shape", first.sample_shape, other.sample_shape),
        ("values stored as", _stored_as(first), _stored_as(other)),
        ("the columns", first.feature_names, other.feature_names),
    ):
        if one != two:
            raise InputError(
                f"{first.name} has {what} {str(one)[:200]}, but {other.name} has {str(two)[:200]}, so they "
                f"cannot be pooled. Pick one with {option('split')}, or give one file."
            )
