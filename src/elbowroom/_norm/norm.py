"""The lp norm: its dual, lengths and steepest directions, and what a change to one coordinate costs."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from elbowroom._arguments import number
from elbowroom._arrays import Array, FloatArray, IntArray, namespace
from elbowroom._errors import InputError, option

NormLike: TypeAlias = "float | str | Norm | None"


@dataclass(frozen=True)
class Norm:
    """The lp norm for p in [1, inf]. Methods work along the last axis, on NumPy arrays and tensors.

    With p = 0 it counts the entries that are not zero. That is no norm, so it has a `length` and no dual.
    """

    p: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", float(self.p))

    @staticmethod
    def of(value: NormLike, sparse: bool = False) -> "Norm":
        """Read 2, math.inf, "inf", "l2" or "linf"; and 0, for a caller that takes `sparse` changes."""
        if isinstance(value, Norm):
            value = value.p
        text = value.lower().removeprefix("l").lstrip("_") if isinstance(value, str) else value
        try:
            p = number("norm", "inf" if value == "l-inf" else text)
        except InputError:
            p = math.nan
        if p == 0 and not sparse:
            raise InputError(
                f"{option('norm', 0)} counts the features changed, but this measurement needs p >= 1. "
                "Distance, robust accuracy, their comparison and the ceiling take it."
            )
        if not (p >= 1 or p == 0):
            raise InputError(
                f"{option('norm')} is {value!r}, but must be a number p >= 1, such as 1, 2 or inf, or else 0."
            )
        return Norm(p)

    def __str__(self) -> str:
        return "l-inf" if self.p == math.inf else f"l{self.p:g}"

    @property
    def sparse(self) -> bool:
        return self.p == 0

    @property
    def q(self) -> float:
        """The dual exponent, p / (p - 1)."""
        return math.inf if self.p == 1 else 1.0 if self.p == math.inf else self.p / (self.p - 1)

    @property
    def dual(self) -> "Norm":
        return Norm(self.q)

    def length(self, x: Array) -> Array:
        """||x||_p, without overflow or underflow at any p or scale.

        >>> import numpy as np
        >>> float(Norm(2).length(np.array([3e200, -4e200])) / 1e200)
        5.0
        """
        xp = namespace(x)
        size = xp.abs(x)
        if self.sparse:
            return xp.sum(xp.sign(size), axis=-1)
        if self.p == 1:
            return xp.sum(size, axis=-1)
        top = xp.max(size, axis=-1)
        if self.p == math.inf:
            return top
        size = size / xp.where(top > 0, top, 1)[..., None]
        return top * xp.sum(size**self.p, axis=-1) ** (1 / self.p)

    def steepest(self, w: Array) -> Array:
        """The u with ||u||_p = 1 that makes w.u largest, namely ||w||_q. Zero where w is zero.

        u_j = sign(w_j) (|w_j| / ||w||_q)^(q - 1); for p = 1, the first largest coordinate alone.
        """
        xp = namespace(w)
        if self.p == math.inf:
            return xp.sign(w)
        size = xp.abs(w)
        if self.p == 1:
            first = xp.argmax(size, axis=-1, keepdims=True)
            return xp.sign(w) * (xp.arange(w.shape[-1], device=w.device) == first)
        top = xp.max(size, axis=-1, keepdims=True)
        u = xp.sign(w) * (size / xp.where(top > 0, top, 1)) ** (1 / (self.p - 1))
        length = self.length(u)[..., None]
        return u / xp.where(length > 0, length, 1)


def coordinate_cost(norm: Norm, change: FloatArray) -> FloatArray:
    """|change|^p, whose sum orders steps as the norm does. Past p = 6 all but the largest change would
    look free, so the power stops there."""
    return np.abs(change) ** min(norm.p, 6)


def lengths_after(norm: Norm, step: FloatArray, columns: IntArray, changes: FloatArray) -> FloatArray:
    """For each i, the length of `step` with its entry at columns[i] replaced by changes[i].

    >>> lengths_after(Norm(1), np.array([1.0, 0.0, -2.0]), np.array([0, 1]), np.array([0.0, 5.0])).tolist()
    [2.0, 8.0]
    """
    support = np.flatnonzero(step)
    rest = np.where(support == columns[:, None], 0, step[support])
    return norm.length(np.column_stack([rest, changes]))
