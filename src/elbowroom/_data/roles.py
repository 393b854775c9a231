"""Which of a table's columns is the label, and which are no features. Frames and files share these rules."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from elbowroom._data.columns import SAVED_INDEX, is_id_name, is_label_name
from elbowroom._data.frames import ISO_DATE
from elbowroom._data.table import Role
from elbowroom._errors import InputError, option
from elbowroom._style import enumerated

Cells: TypeAlias = "pd.Series[Any]"
Table: TypeAlias = Mapping[str, Cells]

_SERIAL = re.compile(r"(?i)(s|sr|sl|serial)?[ _.]*(no|nr)\.?")
_REMARKS = re.compile(r"(?i)(remark|note|comment|description)s?")


@dataclass(frozen=True)
class Evidence:
    """How much the values must show before a column's role is read from them."""

    counter_rows: int = 10  # a shorter run of 1, 2, 3... is more likely an example typed by hand
    telling_rows: int = 20  # in fewer, a column is distinct, or follows the label, by chance
    rows_of_class: int = 5  # with fewer, a rare flag follows a rare class by chance
    distinct_share: float = 0.9  # an id's values are distinct, but for some repeated rows
    repeated_id_share: float = 0.1  # a patient may have ten visits, but a store has many more rows
    few_words: int = 20  # so few are classes or categories, in a table of any size
    most_classes: int = 100


_EVIDENCE = Evidence()


def unused_columns(table: Table) -> dict[str, Role]:
    """The ids, row counters and remarks. What only its values mark stays, if nothing else would."""
    roles = {}
    for place, (name, cells) in enumerate(table.items()):
        named_as_id = is_id_name(name) or (_SERIAL.fullmatch(name) and cells.dtype.kind in "iuf")
        by_values = len(table) > 1 and not is_label_name(name)
        if named_as_id and _fits_id_name(name, cells):
            roles[name] = Role.ID
        elif _REMARKS.fullmatch(name) and (_is_text(cells) or cells.isna().all()):
            roles[name] = Role.REMARKS
        elif by_values and (_counts_rows(cells, first=place == 0) or _is_distinct_text(cells)):
            roles[name] = Role.ID
    return roles


def _fits_id_name(name: str, cells: Cells) -> bool:
    """An id is whole numbers or text, with many values. A `store_id` with five is a category."""
    if name.endswith("__"):  # Parquet's name for an index of any kind
        return True
    if cells.dtype.kind == "f" and (cells.dropna() % 1 != 0).any():
        return False
    if name.lower() == "id" or re.fullmatch(SAVED_INDEX, name):
        return True
    n_values = cells.nunique()
    if name.lower().endswith("id") and n_values > _EVIDENCE.few_words:
        return n_values > _EVIDENCE.repeated_id_share * len(cells)
    return n_values > _EVIDENCE.distinct_share * len(cells)


def _counts_rows(cells: Cells, first: bool) -> bool:
    """Integers that count from 0 or 1, in any order; or a first column of any numbers that rise by 1."""
    if cells.dtype.kind not in "iuf" or len(cells) < _EVIDENCE.counter_rows:
        return False
    values = cells.to_numpy(np.float64, na_value=np.nan)
    if first and values[0] % 1 == 0 and (np.diff(values) == 1).all():
        return True
    if cells.dtype.kind == "f" or values.min() not in (0, 1):
        return False
    return bool(np.ptp(values) == len(values) - 1 and cells.is_unique)


def _is_text(cells: Cells) -> bool:
    return pd.api.types.infer_dtype(cells) == "string"


def _is_distinct_text(cells: Cells) -> bool:
    """Such as names or e-mail addresses, but not dates, or numbers that are typed as text."""
    if len(cells) < _EVIDENCE.telling_rows or not _is_text(cells):
        return False
    if cells.nunique() <= _EVIDENCE.distinct_share * len(cells):
        return False
    some = cells.dropna().head(_EVIDENCE.telling_rows)
    if pd.to_numeric(some, errors="coerce").notna().any():
        return False
    return not any(ISO_DATE.match(cell) for cell in some) and any(c.isalpha() for c in "".join(some))


def copies_of_label(table: Table, labels: Any, label_name: Any = None) -> list[str]:
    """The columns that repeat the labels, under any names for the classes.

    `label_name` is what the labels' own series is called, if they came in one.
    """
    if labels.ndim > 1:
        return []
    classes = pd.factorize(labels)[0]
    telling = len(classes) >= _EVIDENCE.telling_rows and len(table) > 1 and _has_two_classes(classes)
    copies = []
    for name, cells in table.items():
        if not _parts_rows_as(cells, classes):
            continue
        named_as_label = name == label_name or is_label_name(name)
        if named_as_label or telling:
            copies.append(name)
    return copies


def _has_two_classes(values: Any) -> bool:
    sizes = np.unique(values, return_counts=True)[1]
    return bool((sizes >= _EVIDENCE.rows_of_class).sum() >= 2)


def _parts_rows_as(cells: Cells, classes: Any) -> bool:
    """Whether each value goes with one class, and each class with one value."""
    for rows in (slice(100), slice(None)):  # most columns differ at once
        # Both are numbered in the order of their first rows.
        if not np.array_equal(pd.factorize(cells.array[rows])[0], classes[rows]):
            return False
    return True


def named_label(table: Table, source: object, argument: str) -> str | None:
    """The column that is named as a label. `argument` is the option that would choose one."""
    lowered = [name.lower() for name in table]
    coordinates = "x" in lowered or "z" in lowered
    found = [name for name in table if is_label_name(name) and not (coordinates and name.lower() == "y")]
    found = _without_copies(table, found)
    if len(found) > 1:
        raise InputError(
            f"In {source}, each of {_quoted(found)} could be the label. Name it with {option(argument)}."
        )
    # A passenger has a class too, so amid the columns that name alone does not decide.
    if found and found[0].lower() == "class" and found[0] not in _ends(table):
        rivals = [
            name for name in _ends(table) if _holds_class_numbers(table[name]) or _holds_classes(table[name])
        ]
        if len(_without_copies(table, found + rivals)) > 1:
            return None
    return found[0] if found else None


def unnamed_label(table: Table, source: object) -> str | None:
    """A file's one column of words, if it stands first or last and no other column could be the label."""
    words = [name for name, cells in table.items() if _holds_classes(cells)]
    at_ends = [name for name in _ends(table) if _holds_class_numbers(table[name])]
    if not words and not at_ends:
        return None
    numbered = [name for name, cells in table.items() if _holds_class_numbers(cells)]
    if words:
        two_valued = [name for name in numbered if table[name].nunique() == 2]
        found = _without_copies(table, list(dict.fromkeys(words + at_ends + two_valued)))
        if len(found) == 1 and found[0] in _ends(table):
            return found[0]
    else:
        cells = table[at_ends[0]].dropna()
        telling = len(cells) >= _EVIDENCE.telling_rows and _has_two_classes(cells)
        # In a table of switches or ratings, no column stands out.
        if not telling or len(numbered) > len(table) / 2:
            return None
        found = at_ends
    which = f"each of {_quoted(found)}" if len(found) > 1 else _quoted(found)
    raise InputError(
        f"In {source}, {which} could be the label, or a feature. Name the label with {option('label')}, or "
        f"pass {option('label', 'none')} if the table has none."
    )


def _ends(table: Table) -> list[str]:
    names = list(table)
    return list(dict.fromkeys(names[-1:] + names[:1]))


def _without_copies(table: Table, names: list[str]) -> list[str]:
    """The first of the columns, and the others that do not repeat it."""
    if len(names) < 2 or table[names[0]].isna().any():
        return names
    copies = copies_of_label({name: table[name] for name in names}, table[names[0]])
    return names[:1] + [name for name in names[1:] if name not in copies]


def _holds_classes(cells: Cells) -> bool:
    """Whether a column is the names of classes, rather than dates, prices or ids."""
    if cells.dtype.kind != "O":
        return False
    values = cells.dropna().unique()
    if not 0 < len(values) <= max(_EVIDENCE.few_words, len(cells) // 2):
        return False
    return all(isinstance(value, str) and value[:1].isalpha() for value in values)


def _holds_class_numbers(cells: Cells) -> bool:
    """Whether a column is a few whole numbers with hardly a gap between them, such as 0 to 9 or -1 and 1."""
    if cells.dtype.kind not in "biuf":
        return False
    values = cells.dropna().unique().astype(np.float64)
    if not 2 <= len(values) <= min(_EVIDENCE.most_classes, len(cells) // 2):
        return False
    return bool((values % 1 == 0).all() and np.ptp(values) <= max(2, len(values)))


def _quoted(names: list[str]) -> str:
    return enumerated([repr(name) for name in names])
