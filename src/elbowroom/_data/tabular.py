"""A table's typed columns as a `Dataset`. A frame and a file both end here, and so give the same one."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from elbowroom._data.checks import checked_labels
from elbowroom._data.columns import SAVED_INDEX, unlike_units
from elbowroom._data.dataset import Dataset
from elbowroom._data.frames import as_pandas, as_text, encoded, encoded_table
from elbowroom._data.roles import copies_of_label, named_label, unused_columns
from elbowroom._data.table import LeftOut, Originals, Role
from elbowroom._errors import InputError, option
from elbowroom._style import enumerated

_NOTES = {
    Role.DROPPED: "Dropped columns",
    Role.ID: "Left out as an index or id",
    Role.REMARKS: "Left out as remarks",
    Role.COPY: "Left out as a copy of the label",
}


def frame_dataset(frame: Any, labels: Any) -> Dataset:
    """A pandas or polars frame. `labels` are given, or are the names of one or more columns, or None."""
    names = list(frame.columns)
    if len(set(map(str, names))) < len(names):
        raise InputError("The frame has several columns of one name. Rename or drop them.")
    if not names or not len(frame):
        raise InputError(f"The frame has shape {frame.shape}, but needs a row and a feature at least.")
    if isinstance(labels, str) and labels not in names:
        raise InputError(f"labels is {labels!r}, but the frame's columns are {names[:20]}.")
    given = {str(name): frame[name] for name in names}
    typed = {name: as_pandas(cells) for name, cells in given.items()}
    roles = {}
    if isinstance(labels, str):
        roles[labels] = Role.LABEL
        labels = frame[labels]
    elif _are_column_names(labels, frame):
        roles = dict.fromkeys(labels, Role.LABEL)
        labels = np.stack([frame[name].to_numpy() for name in labels], axis=1)
    refuse_nested(without(typed, roles), "the frame")
    roles |= unused_columns(without(typed, roles))
    if labels is None and (name := named_label(without(typed, roles), "the frame", "labels")):
        roles[name] = Role.ASSUMED_LABEL
        labels = given[name]
    if labels is not None:
        label_name = getattr(labels, "name", None)
        labels = checked_labels(labels, len(frame), "data")
        roles |= dict.fromkeys(copies_of_label(without(typed, roles), labels, label_name), Role.COPY)
    for cells in without(typed, roles).values():
        _refuse_typos(cells)
    data = table_dataset(given, roles, labels, "data", _place_in_frame, label_option="labels")
    named = all(isinstance(name, str) for name in names)
    return replace(
        data,
        feature_names=data.feature_names if named else None,
        left_out=tuple(replace(column, in_frame=True) for column in data.left_out),
        index=getattr(frame, "index", None),
        unlike_units=unlike_units(data.features, data.feature_names, data.columns),
    )


def _are_column_names(labels: Any, frame: Any) -> bool:
    """A list with an item for each row is the labels themselves."""
    if not isinstance(labels, list | tuple) or len(labels) in (0, len(frame)):
        return False
    return all(isinstance(name, str) and name in frame.columns for name in labels)


def table_dataset(
    table: Mapping[str, Any],
    roles: Mapping[str, Role],
    labels: Any,
    name: str,
    place: Callable[[Any, int], str],
    *,
    label_option: str,
    has_words: bool = False,
) -> Dataset:
    """Every column without a role is a feature. `place` says where a cell is, given its column and row."""
    features = without(table, roles)
    notes = _role_notes(roles, label_option)
    if not features:
        raise InputError(
            f"{name} has no features beside its label, ids and dropped columns. {' '.join(notes)}"
        )
    values, columns = encoded_table(list(features.values()), place, has_words)
    left_out = [LeftOut(key, roles[key], j, table[key]) for j, key in enumerate(table) if key in roles]
    return Dataset(
        values,
        labels,
        feature_names=tuple(features),
        columns=columns,
        left_out=tuple(left_out),
        row_names=_row_names(left_out),
        name=name,
        notes=tuple(notes),
    )


def without(table: Mapping[str, Any], names: Any) -> dict[str, Any]:
    return {name: cells for name, cells in table.items() if name not in names}


def refuse_nested(table: Mapping[str, Any], source: object) -> None:
    for name, cells in table.items():
        if cells.dtype != object or pd.api.types.infer_dtype(cells) == "string":
            continue
        for cell in cells:
            if not pd.api.types.is_scalar(cell):
                raise InputError(
                    f"The column {name!r} of {source} holds cells of type {type(cell).__name__}, but each "
                    "must be one number, word or date. Spread it over several columns, or drop it."
                )


def restored(data: Dataset, wanted: list[LeftOut]) -> Dataset:
    """The data with left-out columns back in their places, for a model that was fitted with them.

    They are marked as `fixed`. A column that only its name made the label is a plain feature again.
    """
    values = data.stored()
    columns = list(data.columns or ())
    absent = [column for column in data.left_out if column not in wanted]
    places = []
    for column in sorted(wanted, key=lambda column: column.position):
        at = column.position - sum(other.position < column.position for other in absent)
        cells, described = encoded(column.cells, partial(_place_in_frame, column.name))
        values = np.insert(values.astype(np.float64), at, cells * data.divisor, axis=1)
        columns.insert(at, replace(described, fixed=column.role is not Role.ASSUMED_LABEL))
        places.append(at)
    changes: dict[str, Any] = {}
    if data.offset is not None and data.spread is not None:
        kept = np.delete(np.arange(len(columns)), places)
        offset, spread, raw = np.zeros(len(columns)), np.ones(len(columns)), values.copy()
        offset[kept] = data.offset
        spread[kept] = data.spread
        raw[:, kept] = data.unscaled(data.read())
        changes = {"offset": offset, "spread": spread, "originals": Originals(raw, values)}
    if any(column.role is Role.ASSUMED_LABEL for column in wanted):
        changes |= {"labels": None, "all_labels": None}
    names = None if data.feature_names is None else tuple(str(column.name) for column in columns)
    return replace(
        data, features=values, columns=tuple(columns), feature_names=names, left_out=tuple(absent), **changes
    )


def _role_notes(roles: Mapping[str, Role], label_option: str) -> list[str]:
    notes = []
    chosen = [repr(name) for name, role in roles.items() if role is Role.LABEL]
    if len(chosen) == 1:
        notes.append(f"The label is the column {chosen[0]}.")
    elif chosen:
        notes.append(f"The labels are the columns {enumerated(chosen)}.")
    for name, role in roles.items():
        if role is Role.ASSUMED_LABEL:
            notes.append(f"The label is the column {name!r}; {option(label_option)} picks another.")
    for role, reason in _NOTES.items():
        if names := [name for name in roles if roles[name] is role]:
            notes.append(f"{reason}: {', '.join(names)}.")
    return notes


def _row_names(left_out: list[LeftOut]) -> tuple[str, ...] | None:
    """Such as "patient_id 17", from the last id: a saved index comes before the table's own."""
    ids = [column for column in left_out if column.role is Role.ID]
    if not ids:
        return None
    title = re.sub(SAVED_INDEX, "", ids[-1].name)
    return tuple(f"{title} {as_text(cell)}".lstrip() for cell in ids[-1].cells)


def _place_in_frame(name: Any, row: int) -> str:
    return f"row {row}, column {name!r} (counting from 0)"


def _refuse_typos(cells: "pd.Series[Any]") -> None:
    """Text that is mostly numbers is a column of numbers with a slip in it."""
    kind = pd.api.types.infer_dtype(cells)
    if kind != "string" and not kind.startswith("mixed"):
        return
    distinct = cells.dropna().drop_duplicates()
    stray = cells.isin(distinct[pd.to_numeric(distinct, errors="coerce").isna()]).to_numpy()
    if 0 < 2 * stray.sum() <= cells.count():
        raise InputError(
            f"The column {cells.name!r} is mostly numbers, but has {cells.iloc[stray.argmax()]!r} in row "
            f"{stray.argmax()} (counting from 0). Correct it or, if its cells are words, give it a "
            "categorical type."
        )
