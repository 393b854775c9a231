"""Several files, or a file's splits, as one Dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._dataset import Dataset, Source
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
    return replace(
        first,
        features=features,
        labels=np.concatenate(labels) if len(labels) == len(sets) else None,
        row_names=tuple(r for d in sets for r in d.row_names or ())
        if all(d.row_names for d in sets)
        else None,
        name=name,
        notes=tuple(notes),
    )


def split_notes(sizes: Counter[str]) -> list[str]:
    if len(sizes) > 1:
        listed = ", then ".join(f"{split} ({n:,} rows)" for split, n in sizes.items())
        return [f"The splits are pooled: {listed}. Pick one with {option('split')}."]
    return [f"Only the {split} split is used." for split in sizes]


def _check_alike(first: Dataset, other: Dataset) -> None:
    for what, one, two in (
        ("rows of shape", first.sample_shape, other.sample_shape),
        ("values divided by", first.divisor, other.divisor),
        ("the columns", first.feature_names, other.feature_names),
    ):
        if one != two:
            raise InputError(
                f"{first.name} has {what} {str(one)[:200]}, but {other.name} has {str(two)[:200]}, so they "
                f"cannot be pooled. Pick one with {option('split')}, or give one file."
            )
