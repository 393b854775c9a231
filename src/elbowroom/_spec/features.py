"""`Features`: the user's rules for what may change, before they meet any data."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Any, TypeAlias

from elbowroom._errors import InputError, option
from elbowroom._files import PathLike, remember_input
from elbowroom._spec.rules import Rules

FeaturesLike: TypeAlias = "Features | Rules | Mapping[str, Any] | PathLike | None"


@dataclass(frozen=True, eq=False)
class Features:
    """length(s) = ||(s_j / unit_j for each number, then the price of each swap)||_p, over the allowed s.

    A feature is given by its name or its index. Steps and units are in the data's own units, before any
    rescaling; 8-bit images count as value / 255. Words, dates and empty cells stay as they are by default.
    Where nothing else is said of a column, it follows its declared type: an integer moves by whole steps, a
    truth value flips, and a one-hot group stays as it is. A bare `Features()` frees every number.

    Attributes:
        frozen: Features held at each row's own value, or a mask that is True on them. It overrides the rest.
            A mask of height by width covers every channel.
        step: A feature moves by whole multiples of this. One number for all, an array, or {feature: step},
            where "*" stands for the rest. A step of 0 frees a column from its type.
        unit: The change that counts as 1, in the same forms. "spread" is the column's standard deviation
            over the rows given, and holds a constant column still.
        one_hot: Groups of 0/1 columns that each stand for one category: lists of features, the prefixes
            of their names, or {name: features}.
        swap: What a change of category counts as. One number for all, or {column or group: price}. It makes
            a column of numbers a category too. Without it, categories stay. The one number leaves out
            dates. Under a norm of 0, a swap counts as one feature.
        auto: Also read rules from the values, as `features="auto"` does; the other arguments take precedence.
            Whole numbers get a step of 1, and multiples of 1/255 a step of that. Neighbouring 0/1 columns
            are a one-hot group if each row has exactly one 1, or at most one where they share a prefix.
            Up to 64 other 0/1 columns may flip. Those last two rules need 20 rows.

    >>> from elbowroom import LinearModel, adversarial_distance
    >>> rules = Features(frozen=[0], unit={1: 0.5})
    >>> found = adversarial_distance(LinearModel([3.0, -4.0]), [[2.0, -1.0]], features=rules)
    >>> found.distance.round(6).tolist(), found.point.round(6).tolist()
    ([5.0], [[2.0, 1.5]])
    """

    frozen: Any = None
    step: Any = None
    unit: Any = None
    one_hot: Any = None
    swap: Any = None
    _: KW_ONLY
    auto: bool = False

    @property
    def _is_bare(self) -> bool:
        settings = (self.frozen, self.step, self.unit, self.one_hot, self.swap)
        return not self.auto and all(setting is None for setting in settings)


def as_features(features: Any) -> Features:
    """From "auto", the path of a TOML file, or a mapping of `Features`' arguments."""
    if isinstance(features, Features):
        return features
    if isinstance(features, str) and features == "auto":
        return Features(auto=True)
    settings = read_toml(features) if isinstance(features, str | os.PathLike) else features
    if not isinstance(settings, Mapping):
        raise InputError(
            f'features has type {type(features).__name__}, but must be Features(...), "auto" or the path of '
            "a TOML file. To hold some features fixed, pass Features(frozen=[...])."
        )
    known = [field.name for field in fields(Features)]
    if strays := [key for key in settings if key not in known]:
        hint = f" Pass {option(strays[0])} on its own." if strays[0] in ("bounds", "target") else ""
        raise InputError(f"The feature rules have {strays[0]!r}, which is none of: {', '.join(known)}.{hint}")
    if not isinstance(settings.get("auto", False), bool):
        raise InputError(f"In the feature rules, auto is {settings['auto']!r}, but must be true or false.")
    return Features(**settings)


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        rules = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{option('features')} must be auto or a TOML file, but {path} cannot be read as one: {error}"
        ) from error
    remember_input(path)
    return rules
