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
    r"(?i:id|idx|index|row|row[ _.]?(id|names?|no|num|number)|uuid|name|file ?_?(name|path)?|path"
    r"|unnamed: ?\d+(\.\d+)?|.*[ _.-]id|#)"
    rf"|{SAVED_INDEX}|.*[a-z]I[dD]|"
)
_ALPHABET_PAIRS = 5  # so many pairs such as "a" and "A" are the classes of handwritten letters
_EMBEDDING = 32  # so many columns of fractions are taken to be in one unit, if a quarter are alike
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
        if not alike:
            alike = [j for j, name in enumerate(names) if folded(name) == folded(key)]
        if len(alike) == 1:
            return alike[0]
        if key.isdecimal() and not any(name.isdecimal() for name in names):
            key = int(key)
    is_index = isinstance(key, Integral) and not isinstance(key, bool)
    if is_index and -data.n_features <= int(key) < data.n_features:
        return int(key) % data.n_features
    raise InputError(
        f"{option(argument)} names {key!r}, but {data.name} has no such feature. {_hint(data, key)}"
    )


def _hint(data: Dataset, key: Any) -> str:
    for column in data.left_out:
        if column.name == key:
            return f"That column is left out, as it is {column.role.value}."
    numbered = f"Its features are numbered 0 to {data.n_features - 1:,}"
    if not data.feature_names:
        return f"{numbered}, and have no names."
    near = difflib.get_close_matches(str(key), data.feature_names)
    return f"Did you mean {near[0]!r}?" if near else f"{numbered}: {enumerated(data.feature_names, 20)}."


def check_spellings(data: Dataset) -> None:
    """Refuse classes that differ only in case, spacing or a final full stop, unless they are an alphabet."""
    if data.classes.dtype.kind != "U":
        return
    first: dict[str, str] = {}
    pairs = []
    for name in data.classes.tolist():
        other = first.setdefault(folded(name), name)
        if other != name:
            pairs.append((other, name))
    alphabet = len(pairs) >= _ALPHABET_PAIRS and all(len(one) == len(two) == 1 for one, two in pairs)
    if pairs and not alphabet:
        raise InputError(
            f"{data.name} has the labels {pairs[0][0]!r} and {pairs[0][1]!r}, which differ only in how they "
            "are typed. Spell them alike if they are one class; if they are two, give them other names or "
            "numbers."
        )


def warn_of_step(data: Dataset, budgets: Iterable[float]) -> tuple[str, ...]:
    """Warn of a budget below the step between whole-numbered values, such as 0.1 on pixels of 0 to 255."""
    step = 1 / data.divisor
    small = [budget for budget in budgets if 0 < budget < step * (1 - 1e-6)]
    if not small:
        return ()
    largest = 0.0
    for rows in data.slices():
        block = data.stored(rows)
        if block.dtype.kind == "f" and (block != np.rint(block)).any():
            return ()
        largest = max(largest, float(block.max()), -float(block.min()))
    if largest == 0:
        return ()
    message = (
        f"A budget of {max(small):g} is below the data's step of {step:g}, so it cannot move one value to "
        "the next."
    )
    if step == 1 and largest > 1:
        message += f" If they run from 0 to 255, divide by 255, as {option('scale', 255)} does for a file."
    return (warn(message),)


def unlike_units(values: NDArray[Any], names: Sequence[str] | None, columns: Sequence[Column] | None) -> str:
    """Words on the columns, if their ranges differ widely. A few nearly constant ones may differ."""
    ranges = values.max(axis=0).astype(np.float64) - values.min(axis=0)
    for j, column in enumerate(columns or ()):
        if column.coded or column.fixed:
            ranges[j] = 0
        elif column.gap:
            numbers = values[values[:, j] != EMPTY, j]
            ranges[j] = np.ptp(numbers) if len(numbers) else 0
    varied = [j for j in np.argsort(ranges) if 0 < ranges[j] < np.inf]
    if not varied or ranges[varied[-1]] < _UNLIKE * ranges[varied[len(varied) // 10]]:
        return ""
    if _is_embedding(ranges[varied]):
        return ""

    def span(j: int) -> str:
        name = repr(names[j]) if names else f"column {j}"
        return f"{name} spans {figure(ranges[j])}"

    return f"{span(varied[-1])} and {span(varied[0])}"


def _is_embedding(ranges: NDArray[Any]) -> bool:
    """Whether the narrow columns are just dead dimensions among many that are alike. `ranges` ascend."""
    if len(ranges) < _EMBEDDING or (ranges == np.rint(ranges)).any():
        return False
    return bool(10 * np.quantile(ranges, 0.75) >= ranges[-1])
