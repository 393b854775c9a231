"""Choosing the features and the labels among a file's named arrays."""

import math
from pathlib import Path

import numpy as np

from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._io.arrays.containers import Entry
from elbowroom._io.names import chosen_splits, names_features, names_labels, split_of, splits_among
from elbowroom._io.options import Options
from elbowroom._io.pool import pooled


def read_entries(path: Path, entries: dict[str, Entry], options: Options) -> Dataset:
    if options.key is not None:
        key = _known(path, entries, "key", options.key)
        chosen_splits(f"the array {key!r}", splits_among([key]), options.split)
        return _pair(path, entries, split_of(key), options)
    chosen = chosen_splits(path, splits_among(entries), options.split)
    if len(chosen) > 1 and options.label is not None:
        raise InputError(
            f"{option('label')} names one array, but {path} has splits. Pick one with {option('split')}."
        )
    if not chosen:
        return _pair(path, entries, None, options)
    return pooled([(split, _pair(path, entries, split, options)) for split in chosen], path.name)


def _pair(path: Path, entries: dict[str, Entry], split: str | None, options: Options) -> Dataset:
    own = {name: entry for name, entry in entries.items() if split_of(name) == split}
    label = None if options.label is None else _known(path, entries, "label", options.label)
    if options.key is not None:
        key = _known(path, entries, "key", options.key)
    else:
        others = [name for name in own if name != label and not names_labels(name)]
        wide = [name for name in others if math.prod(own[name].shape) > max(own[name].shape, default=1)]
        found = [name for name in wide or others if names_features(name)] or wide or others
        if len(found) != 1:
            raise InputError(
                f"{_contents(path, entries)} Name the one with the features with {option('key')}."
            )
        key = found[0]
    n = entries[key].shape[0] if entries[key].shape else 0
    if label is None:
        columns = [name for name in own if name != key and own[name].shape in ((n,), (n, 1), (1, n))]
        named = [name for name in own if name != key and names_labels(name)]
        # np.savez(path, x, y) names its arrays arr_0 and arr_1.
        found = [c for c in columns if c in named] or named or [c for c in columns if c == "arr_1"]
        if len(found) > 1:
            raise InputError(
                f"{_contents(path, entries)} Name the one with the labels with {option('label')}."
            )
        label = found[0] if found else None
    notes = [f"Features are the array {key!r}" + (f", and labels {label!r}." if label else ".")]
    if unused := [name for name in own if name not in (key, label)]:
        notes.append(
            f"Arrays not used: {', '.join(unused[:8])}. Choose others with {option('key')} and "
            f"{option('label')}."
        )
    labels = None if label is None else np.asarray(entries[label].read())
    if labels is not None and labels.shape == (1, n):
        labels = labels[0]
    elif labels is not None and labels.ndim == 2 and labels.shape[1] > 1 and _one_hot(labels):
        labels = labels.argmax(axis=1)
        notes.append("One-hot labels are read as class numbers.")
    return Dataset(entries[key].read(), labels, name=path.name, notes=tuple(notes))


def _one_hot(labels: np.ndarray) -> bool:
    return bool(labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def _known(path: Path, entries: dict[str, Entry], option: str, name: str) -> str:
    if name.lstrip("/") not in entries:
        raise InputError(f"{option} is {name!r}, but there is no such array. {_contents(path, entries)}")
    return name.lstrip("/")


def _contents(path: Path, entries: dict[str, Entry]) -> str:
    listed = ", ".join(f"{name} {entry.shape}" for name, entry in list(entries.items())[:20])
    return f"{path} holds: {listed or 'no arrays'}."
