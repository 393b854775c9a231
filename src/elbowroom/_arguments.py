"""Checks of the scalar arguments that several measurements share."""

import math
import re
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, TypeAlias

from elbowroom._errors import InputError, option

Numbers: TypeAlias = float | str | Iterable[float | str]

_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def number(name: str, value: Any) -> float:
    """Read a number, also from text such as `8/255` or `inf`.

    >>> number("budget", "1/4")
    0.25
    """
    try:
        if isinstance(value, str):
            above, slash, below = value.partition("/")
            result = float(above) / float(below) if slash else float(above)
        else:
            result = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        result = math.nan
    if math.isnan(result):
        raise InputError(f"{option(name)} is {value!r}, but must be a number, such as 0.1 or 8/255.")
    return result


def numbers(name: str, values: Any) -> list[float]:
    """Read one number or several."""
    result = [number(name, value) for value in listed(values)]
    if not result:
        raise InputError(f"{option(name)} is empty. Give at least one value.")
    return result


def listed(values: Any) -> list[Any]:
    """One value or several, as a list."""
    several = not isinstance(values, str | Real) and getattr(values, "ndim", 1) > 0
    return list(values) if several and hasattr(values, "__iter__") else [values]


def probability(name: str, value: Any) -> float:
    result = number(name, value)
    if not 0 < result < 1:
        hint = f" For {result:g}%, write {result / 100:g}." if 1 <= result < 100 else ""
        raise InputError(f"{option(name)} is {result:g}, but must lie strictly between 0 and 1.{hint}")
    return result


def positive(name: str, value: Any) -> float:
    result = number(name, value)
    if not 0 < result < math.inf:
        raise InputError(f"{option(name)} is {result:g}, but must be positive and finite.")
    return result


def budgets(values: Any) -> list[float]:
    result = numbers("budget", values)
    for budget in result:
        if not 0 <= budget < math.inf:
            raise InputError(f"{option('budget')} is {budget:g}, but must be finite and at least 0.")
    return result


def budget_names(values: Any) -> tuple[str, ...]:
    """The budgets as their user wrote them.

    >>> budget_names(["8/255", 0.5])
    ('8/255', '0.5')
    """
    return tuple(v.strip() if isinstance(v, str) else f"{float(v):g}" for v in listed(values))


def whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option(name)} is {value!r}, but must be a whole number, at least {least}.")
    return int(value)


def choice(name: str, value: str, options: Collection[str]) -> str:
    if value not in options:
        raise InputError(f"{option(name)} is {value!r}, but must be one of: {', '.join(options)}.")
    return value


def byte_count(name: str, value: int | float | str) -> int:
    """Read a size in bytes, also from text.

    >>> byte_count("memory", "1.5 GB"), byte_count("memory", "1KiB")
    (1500000000, 1024)
    """
    if not isinstance(value, str):
        return int(positive(name, value))
    match = re.fullmatch(r"\s*([\d.]+)\s*([kmgt]?)(i?)b?\s*", value.lower())
    if not match:
        raise InputError(f"{option(name)} is {value!r}, but must be a size, such as 500MB or 2GB.")
    amount, prefix, binary = match.groups()
    unit = 1024 ** list(_BYTES).index(prefix) if binary else _BYTES[prefix]
    return int(positive(name, amount) * unit)
