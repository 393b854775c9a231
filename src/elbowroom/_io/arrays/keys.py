"""Choosing the features and the labels among a file's named arrays."""

import math
from pathlib import Path

import numpy as np

from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._io.arrays.containers import Entry
from elbowroom._io.names import chosen_splits, names_features, names_labels, split_of, splits_among
from elbowroom._io.pool import pooled, with_classes_of
from elbowroom._io.reading import Options


def read_entries(path: Path, entries: dict[str, Entry], options: Options) -> Dataset:
    if len(options.label) > 1:
        raise InputError(f"{option('label')} names several arrays, but the labels of {path} must be in one.")
    if options.key is not None:
        key = _known(path, entries, "key", options.key)
        chosen_splits(f"the array {key!r}", splits_among([key]), options.split)
        return _split_dataset(path, entries, split_of(key), options)
    chosen = chosen_splits(path, splits_among(entries), options.split)
    if len(chosen) > 1 and options.label:
        raise InputError(
            f"{option('label')} names one array, but {path} has splits. Pick one with {option('split')}."
        )
    if not chosen:
        return _split_dataset(path, entries, None, options)
    data = pooled([(split, _split_dataset(path, entries, split, options)) for split in chosen], path.name)
    if "train" in chosen or options.label:
        return data
    trained_on = [name for name in entries if names_labels(name) and split_of(name) == "train"]
    return with_classes_of(data, [np.asarray(entries[name].read()) for name in trained_on])


def _split_dataset(path: Path, entries: dict[str, Entry], split: str | None, options: Options) -> Dataset:
    shapes = {name: entry.shape for name, entry in entries.items() if split_of(name) == split}
    label = _known(path, entries, "label", options.label[0]) if options.label else None
    if options.key is not None:
        key = _known(path, entries, "key", options.key)
    else:
        found = _feature_arrays({name: shape for name, shape in shapes.items() if name != label})
        if len(found) != 1:
            raise InputError(
                f"{_contents(path, entries)} Name the one with the features with {option('key')}."
            )
        key = found[0]
    n_rows = entries[key].shape[0] if entries[key].shape else 0
    if label is None:
        found = _label_arrays({name: shape for name, shape in shapes.items() if name != key}, n_rows)
        if len(found) > 1:
            raise InputError(
                f"{_contents(path, entries)} Name the one with the labels with {option('label')}."
            )
        label = found[0] if found else None
    notes = [f"Features are the array {key!r}" + (f", and labels {label!r}." if label else ".")]
    if unused := [name for name in shapes if name not in (key, label)]:
        notes.append(
            f"Arrays not used: {', '.join(unused[:8])}. Choose others with {option('key')} and "
            f"{option('label')}."
        )
    labels = None
    if label is not None:
        labels = np.asarray(entries[label].read())
        if labels.shape == (1, n_rows):  # MATLAB has no vectors
            labels = labels[0]
        elif labels.ndim == 2 and labels.shape[1] > 1 and _one_hot(labels):
            labels = labels.argmax(axis=1)
            notes.append("One-hot labels are read as class numbers.")
    return Dataset(entries[key].read(), labels, name=path.name, notes=tuple(notes))


def _feature_arrays(shapes: dict[str, tuple[int, ...]]) -> list[str]:
    """The candidates: those with several columns if there are any, and of them those named as features."""
    others = [name for name in shapes if not names_labels(name)]
    wide = [name for name in others if math.prod(shapes[name]) > max(shapes[name], default=1)]
    candidates = wide or others
    return [name for name in candidates if names_features(name)] or candidates


def _label_arrays(shapes: dict[str, tuple[int, ...]], n_rows: int) -> list[str]:
    """The candidates: those named as labels, and of them those with one value for each row."""
    vectors = [name for name, shape in shapes.items() if shape in ((n_rows,), (n_rows, 1), (1, n_rows))]
    named = [name for name in shapes if names_labels(name)]
    if not named:
        return [name for name in vectors if name == "arr_1"]  # as np.savez(path, x, y) calls the second
    return [name for name in named if name in vectors] or named


def _one_hot(labels: np.ndarray) -> bool:
    return bool(labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def _known(path: Path, entries: dict[str, Entry], argument: str, name: str) -> str:
    if name.lstrip("/") not in entries:
        raise InputError(
            f"{option(argument)} is {name!r}, but there is no such array. {_contents(path, entries)}"
        )
    return name.lstrip("/")


def _contents(path: Path, entries: dict[str, Entry]) -> str:
    listed = ", ".join(f"{name} {entry.shape}" for name, entry in list(entries.items())[:20])
    return f"{path} holds: {listed or 'no arrays'}."
