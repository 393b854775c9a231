"""What a table's columns seem to be: a label, an id, or features in unlike units."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._errors import warn
from elbowroom._style import figure

_LABEL = re.compile(r"(?i)(true|class|target)?[ _]?(labels?|class|target)([ _]?(id|name))?|y|y_true")
_ID = re.compile(
    r"(?i:id|idx|index|row|uuid|name|file ?_?(name|path)?|path|unnamed: ?\d+(\.\d+)?|.*[ _.-]id|#)"
    r"|.*[a-z]I[dD]|"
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


def warn_of_units(values: NDArray[Any], names: Sequence[str] | None) -> tuple[str, ...]:
    """Warn if the columns' ranges differ widely. A few nearly constant ones, like corner pixels, may."""
    ranges = values.max(axis=0).astype(np.float64) - values.min(axis=0)
    varied = [i for i in np.argsort(ranges) if 0 < ranges[i] < np.inf]
    if not varied or ranges[varied[-1]] < _UNLIKE * ranges[varied[len(varied) // 10]]:
        return ()
    wide, narrow = (
        f"{repr(names[i]) if names else f'column {i + 1}'} spans {figure(ranges[i])}"
        for i in (varied[-1], varied[0])
    )
    return (
        warn(
            f"The features' units differ widely ({wide} and {narrow}), so one budget means little. "
            "Pass --rescale standard or --rescale minmax to put them on one scale."
        ),
    )
