"""What columns seem to be: a label, an id, misspelt classes, or features in units that mislead."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._data.dataset import Dataset
from elbowroom._data.table import EMPTY, Column
from elbowroom._errors import InputError, option, warn
from elbowroom._style import enumerated, figure

_LABEL = re.compile(r"(?i)(true|class|target)?[ _]?(labels?|class|target)([ _]?(id|name))?|y|y_true")
SAVED_INDEX = r"Unnamed: 0|__index_level_\d+__|__null_dask_index__"  # as pandas and Dask name one
_ID = re.compile(
    r"(?i:id|idx|index|row|uuid|name|file ?_?(name|path)?|path|unnamed: ?\d+(\.\d+)?|.*[ _.-]id|#)"
    rf"|{SAVED_INDEX}|.*[a-z]I[dD]|"
)
_UNLIKE = 100  # the ratio of ranges at which one budget stops meaning much


def is_label_name(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))


def is_id_name(name: str) -> bool:
    """Whether a name, or the lack of one, marks a saved index or an id.

    >>> [is_id_name(name) for name in ("PassengerId", "Unnamed: 0", "", "lipid")]
    [True, True, True, False]
    """
    return bool(_ID.fullmatch(name)) and not is_label_name(name)


def folded(name: str) -> str:
    """A name without the differences that typing it twice may bring.

    >>> folded(" Benign. ")
    'benign'
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def position(data: Dataset, key: Any, argument: str) -> int:
    """The feature that a name or an index from 0 stands for, where `argument` gives it."""
    names = data.feature_names or ()
    if isinstance(key, str):
        alike = [j for j, name in enumerate(names) if name == key]
        if len(alike := alike or [j for j, name in enumerate(names) if folded(name) == folded(key)]) == 1:
            return alike[0]
        key = int(key) if key.isdecimal() and not any(name.isdecimal() for name in names) else key
    if (
        isinstance(key, Integral)
        and not isinstance(key, bool)
        and -data.n_features <= int(key) < data.n_features
    ):
        return int(key) % data.n_features
    known = f"Its features are numbered 0 to {data.n_features - 1:,}"
    if names:
        near = difflib.get_close_matches(str(key), names)
        known = f"Did you mean {near[0]!r}?" if near else f"{known}: {enumerated(names, 20)}."
    raise InputError(
        f"{option(argument)} names {key!r}, but {data.name} has no such feature. "
        + (known if names else f"{known}, and have no names.")
    )


def warn_of_spellings(labels: NDArray[Any] | None) -> tuple[str, ...]:
    """Warn of classes that may be one. They stay apart, since "a" and "A" can be two."""
    first: dict[str, str] = {}
    for name in np.unique(labels).tolist() if labels is not None and labels.dtype.kind == "U" else ():
        if (other := first.setdefault(folded(name), name)) != name:
            return (
                warn(f"The labels {other!r} and {name!r} count as two classes. If they are one, mend them."),
            )
    return ()


def warn_of_step(data: Dataset, budgets: Iterable[float]) -> tuple[str, ...]:
    """Warn of a budget below the step between whole-numbered values, such as 0.1 on pixels of 0 to 255."""
    step, top = 1 / data.divisor, 0.0
    small = [budget for budget in budgets if 0 < budget < step * (1 - 1e-6)]
    for rows in data.slices() if small else ():
        block = data.stored(rows)
        if block.dtype.kind == "f" and (block != np.rint(block)).any():
            return ()
        top = max(top, float(block.max()), -float(block.min()))
    if top == 0:
        return ()
    hint = f" If they are on a scale of 0 to 255, pass {option('scale', 255)}."
    return (
        warn(
            f"A budget of {max(small):g} is below the data's step of {step:g}, so it cannot move one "
            f"value to the next.{hint if step == 1 and top > 1 else ''}"
        ),
    )


def warn_of_units(
    values: NDArray[Any], names: Sequence[str] | None, columns: Sequence[Column] | None
) -> tuple[str, ...]:
    """Warn if the columns' ranges differ widely. A few nearly constant ones, like corner pixels, may."""
    ranges = values.max(axis=0).astype(np.float64) - values.min(axis=0)
    for j, column in enumerate(columns or ()):
        if column.coded or column.gap:
            numbers = values[values[:, j] != EMPTY, j]
            ranges[j] = 0 if column.coded or not len(numbers) else np.ptp(numbers)
    varied = [i for i in np.argsort(ranges) if 0 < ranges[i] < np.inf]
    if not varied or ranges[varied[-1]] < _UNLIKE * ranges[varied[len(varied) // 10]]:
        return ()
    wide, narrow = (
        f"{repr(names[i]) if names else f'column {i + 1}'} spans {figure(ranges[i])}"
        for i in (varied[-1], varied[0])
    )
    return (
        warn(
            f"The features' units differ widely ({wide} and {narrow}), so one budget means little unless "
            f"feature rules give them units. Otherwise pass {option('rescale', 'standard')} or "
            f"{option('rescale', 'minmax')} to put them on one scale."
        ),
    )
