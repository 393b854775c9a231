"""Categories that are spelt in numbers: one-hot groups and columns of codes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._data import EMPTY, Dataset
from elbowroom._data.columns import position
from elbowroom._errors import InputError, option
from elbowroom._spec.inferred import first_not_one_hot, stem

Groups: TypeAlias = dict[Any, list[int]]  # each group's columns, by its name


def groups_of(one_hot: Any, data: Dataset) -> Groups:
    if one_hot is None:
        return {}
    if not isinstance(one_hot, Iterable) or isinstance(one_hot, str):
        one_hot = [one_hot]
    groups: Groups = {}
    for name, members in one_hot.items() if isinstance(one_hot, Mapping) else (("", m) for m in one_hot):
        columns = _members(members, data)
        names = [data.feature_name(j) for j in columns]
        name = name or (data.feature_names and stem(names))
        groups[name if name and name not in groups else f"{names[0]} to {names[-1]}"] = columns
        _check(columns, data)
    if twice := [j for j, n in Counter(j for group in groups.values() for j in group).items() if n > 1]:
        raise InputError(f"{option('one_hot')} has {data.feature_name(twice[0])} twice. List it once.")
    return groups


def _members(members: Any, data: Dataset) -> list[int]:
    if isinstance(members, str):
        names, prefix = data.feature_names or (), members.rstrip("_")
        columns = [
            j for j, n in enumerate(names) if n.startswith(prefix) and not n[len(prefix) :][:1].isalnum()
        ]
    else:
        columns = [position(data, key, "one_hot") for key in members] if isinstance(members, Iterable) else []
    if len(columns) < 2:
        raise InputError(
            f"{option('one_hot')} has the group {members!r}, but a group needs two columns or more. Give a "
            "list of them for each group, or the prefix that their names share."
        )
    return columns


def _check(columns: list[int], data: Dataset) -> None:
    row = first_not_one_hot(columns, data)
    if row is not None:
        values = data.unscaled(data.read([row]))[0, columns].round(6).tolist()
        raise InputError(
            f"{option('one_hot')} groups {', '.join(map(data.feature_name, columns))}, but row {row} "
            f"(counting from 0) has {values} there. A group has a single 1 at most, and 0 elsewhere."
        )


def options_of(columns: tuple[int, ...], data: Dataset, switch: bool) -> FloatArray:
    """(categories, columns): the scaled values that each category gives its columns."""
    at = list(columns)
    if len(at) == 1 and data.columns and data.coded[at[0]]:
        return np.arange(len(data.columns[at[0]].levels), dtype=np.float64)[:, None]
    seen = np.unique(np.concatenate([np.unique(block[:, at], axis=0) for _, block in data.blocks()]), axis=0)
    seen = seen[(seen != EMPTY).all(axis=1)]
    if len(at) == 1 and not switch:
        return seen
    options = np.vstack([np.eye(len(at)), np.zeros(len(at))])
    if data.offset is not None and data.spread is not None:
        options = (options - np.ravel(data.offset)[at]) / np.ravel(data.spread)[at]
    # All zeros is a category where one column was dropped, as the rows then show.
    return options if len(at) == 1 or np.isclose(seen, options[-1]).all(axis=1).any() else options[:-1]
