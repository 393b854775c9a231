"""How figures and numbers look, in plots, tables and sentences alike."""

import math
import re
from collections.abc import Sequence
from typing import Any

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#555555"
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last two reorder text


def axes(ax: Any = None) -> Any:
    """`ax`, or new Matplotlib axes, in the common style."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    ax.set_axisbelow(True)
    return ax


def share_axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    """`axes` whose height runs from none of the rows to all of them."""
    ax = axes(ax)
    ax.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(lambda share, position: f"{share:.0%}")
    return ax


def percent(fraction: float, digits: int = 1) -> str:
    """A share, with more digits where rounding would make it read as none or all.

    >>> percent(0.25), percent(1e-6), percent(0.99991)
    ('25.0%', '0.0001%', '99.99%')
    """
    if 0 < fraction < 1:
        digits = max(digits, -math.floor(math.log10(199 * min(fraction, 1 - fraction))))
    return f"{100 * fraction:.{digits}f}%"


def bracket(lower: float, upper: float, digits: int = 1) -> str:
    """A share that lies between two ends. A lower end of 0 says nothing, and is left out.

    >>> bracket(0.25, 0.25), bracket(0.25, 0.5), bracket(0, 0.5)
    ('25.0%', '25.0% to 50.0%', 'at most 50.0%')
    """
    if lower == upper:
        return percent(upper, digits)
    return (
        f"{percent(lower, digits)} to {percent(upper, digits)}"
        if lower
        else f"at most {percent(upper, digits)}"
    )


def points(difference: float) -> str:
    """A difference of two shares, in percentage points.

    >>> points(0.05), points(0.01), points(0.0123)
    ('5 points', '1 point', '1.23 points')
    """
    return f"{figure(100 * difference)} point{'' if figure(100 * difference) == '1' else 's'}"


def figure(value: float) -> str:
    """Three significant digits, without an exponent for ordinary sizes.

    >>> figure(0.031372), figure(1234.5), figure(float("inf"))
    ('0.0314', '1,234', 'inf')
    """
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e6 else f"{value:.3g}"


def enumerated(names: Sequence[Any], most: int = 8) -> str:
    """
    >>> enumerated(["a"]), enumerated(["a", "b", "c"]), enumerated(range(9), 2)
    ('a', 'a, b and c', '0, 1 and 7 more')
    """
    *first, last = (
        map(str, names)
        if len(names) <= most + 1
        else [*map(str, names[:most]), f"{len(names) - most:,} more"]
    )
    return f"{', '.join(first)} and {last}" if first else last


def count(n: int, noun: str) -> str:
    """A number with its regular noun.

    >>> count(1, "row"), count(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def escaped(text: str, keep: str = "") -> str:
    r"""Users' text with its control characters spelt out, so that it cannot steer a terminal.

    >>> print(escaped("a\x1b[2J\u202eb"))
    a\x1b[2J\u202eb
    """
    return _CONTROLS.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)
