"""The rules as sentences, in the data's own names and units."""

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import Dataset
from elbowroom._spec.categories import Groups
from elbowroom._spec.rules import Rules
from elbowroom._style import count, enumerated

_NAMED = 12
_SIZES = 6  # more distinct steps or units than this are given as a range


def said(rules: Rules | None) -> list[str]:
    """What a result's summary says of its rules."""
    return [rules.words] if rules is not None and rules.words else []


def in_words(
    rules: Rules,
    data: Dataset,
    frozen: BoolArray,
    step: FloatArray,
    unit: FloatArray,
    groups: Groups,
    auto: bool,
) -> str:
    """`frozen`, `step` and `unit` are as the user gave them: unscaled, and NaN where no unit is given."""

    def named(mask: BoolArray) -> str:
        if mask.all() and len(mask) > 1:
            return "every feature"
        if len(data.sample_shape) > 1:
            return f"{mask.sum():,} of {count(len(mask), 'feature')}"
        return enumerated([data.feature_name(j) for j in np.flatnonzero(mask)], _NAMED)

    def sized(title: str, sizes: FloatArray) -> list[str]:
        given = rules.movable & (sizes > 0)
        if len(distinct := np.unique(sizes[given])) > _SIZES:
            return [f"{title}s from {_size(distinct[0])} to {_size(distinct[-1])}: {named(given)}."]
        return [f"{title} of {_size(size)}: {named(given & (sizes == size))}." for size in distinct]

    sentences = [f"Frozen: {named(frozen)}."] if frozen.any() else []
    sentences += sized("Step", step)
    if rules.in_spreads:
        sentences.append("A number's unit is its column's standard deviation, unless it was given another.")
    else:
        sentences += sized("Unit", unit)
    called = {tuple(columns): f"the one-hot group {name}" for name, columns in groups.items()}
    swaps = [
        f"{called.pop(tuple(c.columns), None) or data.feature_name(c.columns[0])} "
        f"({count(len(c.options), 'value')}, counts as {c.price:.3g})"
        for c in rules.choices
    ]
    if swaps:
        sentences.append(f"May be swapped: {enumerated(swaps, _NAMED)}.")
    kept = [data.feature_name(j) for j in np.flatnonzero(data.coded & rules.frozen & ~frozen)]
    kept += [name for columns, name in called.items() if not frozen[list(columns)].all()]
    if rules.empty is not None:
        kept.append("empty cells")
    if kept:
        sentences.append(f"Left as they are: {enumerated(kept, _NAMED)}.")
    if auto:
        found = step.any() or groups or rules.choices
        sentences.append(
            "Steps and groups were read from the data." if found else "The data shows no steps or groups."
        )
    return " ".join(sentences)


def _size(value: float) -> str:
    return "1/255" if np.isclose(value, 1 / 255) else f"{value:,.6g}"
