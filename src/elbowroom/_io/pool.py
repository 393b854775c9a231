"""Several files, or a file's splits, as one Dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._data import Column, Dataset, Kind, Source, is_raw
from elbowroom._errors import InputError, option
from elbowroom._io.limits import check_size


class Stack(Source):
    """Arrays end to end, each left where it is."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts, self.starts = parts, np.cumsum([0, *map(len, parts)])
        self.shape = (int(self.starts[-1]), *parts[0].shape[1:])
        self.dtype = np.result_type(*(part.dtype for part in parts))

    def span(self, start: int, stop: int) -> NDArray[Any]:
        pieces = zip(self.parts, self.starts, strict=False)
        return np.concatenate(
            [p[max(start - at, 0) : stop - at] for p, at in pieces if at < stop and start < at + len(p)]
        )


def pooled(parts: Sequence[tuple[str | None, Dataset]], name: str) -> Dataset:
    """The rows of each (split, part) in turn. Labels are kept only if every part has them."""
    sets = [data for _, data in parts]
    first, sizes = sets[0], Counter[str]()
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
    columns = first.columns
    if any(is_raw(data.columns) for data in sets):
        features, columns = _joined(sets, features)
    elif columns:
        parts_of = zip(*(data.columns or columns for data in sets), strict=True)
        columns = tuple(max(alike, key=lambda c: c.kind is Kind.NUMBER) for alike in parts_of)
    return replace(
        first,
        features=features,
        pixels=None,  # judged anew, from all the rows
        columns=columns,
        labels=np.concatenate(labels) if len(labels) == len(sets) else None,
        row_names=tuple(r for d in sets for r in d.row_names or ())
        if all(d.row_names for d in sets)
        else None,
        name=name,
        notes=tuple(notes),
    )


def _joined(tables: list[Dataset], values: Any) -> tuple[Any, tuple[Column, ...]]:
    """The tables' columns as one each. Every file has numbered its own words, so they are numbered anew."""
    import pandas as pd

    from elbowroom._data.frames import encoded, frame_from

    columns = []
    for j, parts in enumerate(zip(*(table.columns or () for table in tables), strict=True)):
        cells = [
            frame_from([replace(part, rounded=part.kind is Kind.WHOLE)], table.read()[:, [j]], "pandas").iloc[
                :, 0
            ]
            for part, table in zip(parts, tables, strict=True)
        ]
        if len({part.worded for part, own in zip(parts, cells, strict=True) if own.count()}) > 1:
            raise InputError(
                f"The column {parts[0].name!r} has words in some files and numbers in others. Correct it, "
                f"name it with {option('text')}, or pick one file with {option('split')}."
            )
        joined = pd.concat(cells, ignore_index=True)
        if all(part.dtype == "category" for part in parts):
            joined = joined.astype("category")
        gap = next((f"{c.gap} of {t.name}" for c, t in zip(parts, tables, strict=True) if c.gap), "")
        values[:, j], column = encoded(joined, str)
        columns.append(replace(column, gap=gap))
    return values, tuple(columns)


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
