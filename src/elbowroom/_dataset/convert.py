"""Whatever holds rows in Python, as a `Dataset`."""

import os
from dataclasses import replace
from typing import Any

from elbowroom._dataset.dataset import Dataset
from elbowroom._errors import InputError


def as_dataset(x: Any, labels: Any = None) -> Dataset:
    """`x` as a Dataset. `labels`, if given, replace its own."""
    if isinstance(x, str | os.PathLike):
        raise InputError(f"Rows were expected, but got the path {str(x)!r}. Read it with load_data first.")
    if isinstance(x, Dataset):
        return x if labels is None else replace(x, labels=labels)
    return Dataset(x, labels)
