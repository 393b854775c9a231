"""From `Features` and a dataset to `Rules`: names become positions, and sizes become scaled units."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arguments import number, positive
from elbowroom._arrays import BoolArray, FloatArray, to_numpy
from elbowroom._data import EMPTY, Dataset, Kind
from elbowroom._data.columns import position
from elbowroom._errors import InputError, option
from elbowroom._spec.categories import Groups, groups_of, options_of
from elbowroom._spec.features import Features, FeaturesLike, as_features
from elbowroom._spec.inferred import coded_truths, declared, infer
from elbowroom._spec.rules import Choice, Rules
from elbowroom._spec.units import standard_deviations
from elbowroom._spec.wording import in_words
from elbowroom._style import enumerated

_ALL = "*"  # among sizes by name, the one for every feature that has none
_SPREAD = -1.0  # stands for a standard deviation, until it is known


def rules_of(features: FeaturesLike, data: Dataset) -> Rules | None:
    """The rules for this data, checked; None if every feature moves freely."""
    if isinstance(features, Rules):
        if len(features.frozen) != data.n_features:
            raise InputError(
                f"The rules are for {len(features.frozen):,} features, but {data.name} has "
                f"{data.n_features:,}."
            )
        return features
    asked = Features() if features is None else as_features(features)
    follows_types = features is None or not asked._is_bare
    steps = _steps(asked, data, follows_types)
    unit, in_spreads = _units(asked.unit, data)
    frozen = _frozen(asked.frozen, steps.groups, data) | data.fixed | (unit == 0)
    spread = np.ones(data.n_features) if data.spread is None else np.ravel(data.spread)
    scaled_unit = np.where(unit > 0, unit / spread, 1)

    # A switch is a category of two, so that no step takes it past 1. Its price is that of the step.
    prices: dict[tuple[int, ...], float] = {
        (j,): 1 / (spread[j] * scaled_unit[j]) for j in np.flatnonzero(steps.switches).tolist()
    }
    prices |= _prices(asked.swap, steps.groups, data)
    choices = _choices(prices, frozen, steps.switches, data)
    still = frozen | data.coded | _among([*steps.groups.values(), *prices], data)
    if still.all() and not choices:
        raise InputError(
            f"No feature of {data.name} may change: each is frozen, constant, a date or a category, as a "
            f"one-hot group is. Price a change of category with {option('swap')}, or free one in "
            f"{option('features')}."
        )
    step = np.where(still, 0, steps.step)
    has_gaps = any(column.gap for column in data.columns or ())
    if not (still.any() or step.any() or has_gaps or asked.auto) and np.isnan(unit).all():
        return None
    rules = Rules(
        frozen=still & ~_among([choice.columns for choice in choices], data),
        step=step / spread,
        unit=np.where(still, 1, scaled_unit),
        choices=choices,
        empty=EMPTY if has_gaps else None,
        in_spreads=in_spreads,
    )
    return replace(rules, words=in_words(rules, data, frozen, step, unit, steps.groups, asked.auto))


class _Steps(NamedTuple):
    step: FloatArray  # in the data's own units, and 0 where a feature is continuous
    switches: BoolArray  # the columns that flip between two values
    groups: Groups  # one-hot


def _steps(asked: Features, data: Dataset, follows_types: bool) -> _Steps:
    """What was asked; and for the other columns, what the values show or else what the types declare."""
    groups, step = groups_of(asked.one_hot, data), _sizes("step", asked.step, data)
    truths = np.array([column.dtype.startswith("bool") for column in data.columns or ()] or False)
    switches, freed, unsaid = truths & (step > 0), step == 0, np.isnan(step)
    step = np.nan_to_num(step)
    sources = []
    if asked.auto:
        sources.append(infer(data))
    if follows_types:
        sources.append(declared(data))
    for found in sources:
        taken = _among(groups.values(), data) | freed
        groups |= groups_of([group for group in found.groups if not taken[group].any()], data)
        switches |= found.switches & unsaid
        step = np.where(unsaid & (step == 0), found.step, step)
    return _Steps(step, switches & ~_among(groups.values(), data), groups)


def _units(units: Any, data: Dataset) -> tuple[FloatArray, bool]:
    """A unit for each feature, or NaN; and whether any is a spread, which is 0 in a constant column."""
    unit = _sizes("unit", units, data)
    by_spread = unit == _SPREAD
    if not by_spread.any():
        return unit, False
    # A truth value is stored as a code, but flips as a number does.
    by_spread |= coded_truths(data) & np.isnan(unit)
    return np.where(by_spread, standard_deviations(data), unit), True


def _choices(
    prices: dict[tuple[int, ...], float], frozen: BoolArray, switches: BoolArray, data: Dataset
) -> tuple[Choice, ...]:
    choices = tuple(
        Choice(np.array(columns), options_of(columns, data, switches[columns[0]]), float(price))
        for columns, price in prices.items()
        if not frozen[list(columns)].any()
    )
    alone = [data.feature_name(choice.columns[0]) for choice in choices if len(choice.options) < 2]
    if alone:
        raise InputError(
            f"The rows show only one value of {enumerated(alone, 4)}, so {option('swap')} has no other to "
            "try there. Measure more rows, give the column a categorical type that lists every value, or "
            "freeze it."
        )
    return choices


def _among(groups: Iterable[Any], data: Dataset) -> BoolArray:
    """The mask of the features that are in any of these groups of columns."""
    return np.isin(np.arange(data.n_features), [j for group in groups for j in group])


def marked(data: Dataset, rules: Rules | None) -> Dataset:
    """The data, marked where the rules keep a column whole, so that a model gets it in its own type."""
    if rules is None or not data.columns:
        return data
    step = rules.step * (1 if data.spread is None else np.ravel(data.spread))
    kept = ~rules.movable | ((step > 0.5) & np.isclose(step, np.rint(step), rtol=1e-12, atol=0))
    pairs = zip(data.columns, kept.tolist(), strict=True)
    return replace(data, columns=tuple(replace(c, rounded=k and c.kind is Kind.WHOLE) for c, k in pairs))


def _frozen(frozen: Any, groups: Groups, data: Dataset) -> BoolArray:
    mask = np.zeros(data.n_features, bool)
    if frozen is None:
        return mask
    if getattr(frozen, "dtype", None) == np.dtype(bool) and hasattr(frozen, "items"):  # a pandas mask
        frozen = [name for name, held in frozen.items() if held]
    if not hasattr(frozen, "shape"):
        frozen = list(frozen) if isinstance(frozen, Iterable) and not isinstance(frozen, str) else [frozen]
    values = _array("frozen", frozen)
    if values.dtype == bool or values.ndim > 1:
        if not np.isin(values, (0, 1)).all():
            raise InputError(
                f"{option('frozen')} has shape {values.shape}, but is no mask of True and False."
            )
        return _per_feature("frozen", values, data).astype(bool)
    if len(values) == data.n_features > 2 and values.dtype.kind in "iuf" and np.isin(values, (0, 1)).all():
        raise InputError(
            f"{option('frozen')} is {len(values):,} zeros and ones, which could be indices or a mask. Give a "
            "mask as True and False."
        )
    for key in frozen if isinstance(frozen, list) else np.atleast_1d(values).tolist():
        mask[(isinstance(key, str) and groups.get(key)) or position(data, key, "frozen")] = True
    return mask


def _sizes(name: str, sizes: Any, data: Dataset) -> FloatArray:
    """A step or a unit for each feature, and NaN where none is given. A step of 0 is none."""

    def checked(size: Any) -> float:
        if name == "unit" and size == "spread":
            return _SPREAD
        return 0.0 if name == "step" and number(name, size) == 0 else positive(name, size)

    result = np.full(data.n_features, np.nan)
    if hasattr(sizes, "items"):  # a mapping, or a pandas series
        if _ALL in sizes:
            result = _sizes(name, sizes[_ALL], data)
        for key, size in (pair for pair in sizes.items() if pair[0] != _ALL):
            result[j := position(data, key, name)] = checked(size)
            if data.columns and data.coded[j] and data.columns[j].kind is not Kind.BOOLEAN:
                raise InputError(
                    f"{option(name)} names {key!r}, whose cells are no numbers. Price a change to another of "
                    f"its values with {option('swap')}, or give the model a column of numbers, such as days."
                )
    elif sizes is not None:
        values, where = np.unique(_per_feature(name, _array(name, sizes), data), return_inverse=True)
        result = np.where(data.coded, np.nan, np.array([checked(v) for v in values.tolist()])[where])
    return result


def _prices(swap: Any, groups: Groups, data: Dataset) -> dict[tuple[int, ...], float]:
    """By the columns of each category."""
    if swap is None:
        return {}
    if not isinstance(swap, Mapping):
        words = [[j] for j, c in enumerate(data.columns or ()) if c.coded and c.kind is not Kind.DATE]
        if not (categories := [*words, *groups.values()]):
            raise InputError(
                f"{option('swap')} prices every category, but {data.name} has no words or "
                f"{option('one_hot')} groups. For a column of codes, give its name with the price."
            )
        return dict.fromkeys(map(tuple, categories), positive("swap", swap))
    prices = _prices(swap.get(_ALL), groups, data)
    for key, price in (pair for pair in swap.items() if pair[0] != _ALL):
        named = groups.get(key) or [position(data, key, "swap")]
        columns = next((group for group in groups.values() if named[0] in group), named)
        prices[tuple(columns)] = positive("swap", price)
    return prices


def _array(name: str, values: Any) -> Any:
    try:
        return to_numpy(values)
    except ValueError as error:
        raise InputError(f"{option(name)} is not an array of one shape: {error}") from error


def _per_feature(name: str, values: Any, data: Dataset) -> Any:
    """An array shaped like a row, or like an image without its channels, as one value for each feature."""
    shape = data.sample_shape
    if values.shape == shape[:2] != shape[1:] and len(shape) == 3:
        values = values[..., None]
    try:
        flat = values.shape == (data.n_features,) or (len(shape) == 1 and values.size == shape[0])
        return values.ravel() if flat else np.broadcast_to(values, shape).ravel()
    except ValueError as error:
        raise InputError(
            f"{option(name)} has shape {values.shape}, but must fit a row of shape {shape}."
        ) from error
