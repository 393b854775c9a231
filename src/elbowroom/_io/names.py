"""What the customary names of files, folders and arrays say: which split, and features or labels."""

import re
from collections.abc import Iterable

from elbowroom._errors import InputError, option

# In the order of pooling.
_SPLITS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val"),
    "test": ("test", "testing", "t10k"),
    "extra": ("extra",),
}
_LABELS = {"y", "label", "labels", "target", "targets", "idx1"}
_FEATURES = {"x", "data", "image", "images", "features", "inputs", "idx3"}


def _words(name: str) -> set[str]:
    return set(re.split(r"[\W_]+", name.lower()))


def split_of(name: str) -> str | None:
    """The split that a name speaks of.

    >>> split_of("t10k-images-idx3-ubyte.gz"), split_of("data_batch_1"), split_of("contest.csv")
    ('test', 'train', None)
    """
    if name.startswith("data_batch"):
        return "train"
    found = [split for split, words in _SPLITS.items() if _words(name) & set(words)]
    return found[0] if len(found) == 1 else None


def splits_among(names: Iterable[str]) -> tuple[str, ...]:
    found = set(map(split_of, names))
    return tuple(split for split in _SPLITS if split in found)


def chosen_splits(source: object, available: tuple[str, ...], split: str | None) -> tuple[str, ...]:
    """The split asked for, or all that are pooled by default."""
    if split is None:
        return tuple(s for s in available if s != "extra") or available
    if (known := split_of(split)) in available:
        return (str(known),)
    if not available:
        raise InputError(f"split is {split!r}, but {source} has no splits. Leave out {option('split')}.")
    raise InputError(f"split is {split!r}, but {source} has only: {', '.join(available)}.")


def names_labels(name: str) -> bool:
    return bool(_words(name) & _LABELS) and not _words(name) & {"name", "names"}


def names_features(name: str) -> bool:
    return bool(_words(name) & _FEATURES) and not names_labels(name)


def natural_order(name: object) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    return [(int(p), "") if p.isdecimal() else (-1, p) for p in re.split(r"(\d+)", str(name))]
