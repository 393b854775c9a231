"""One code path for NumPy on the host and torch on a device.

Methods are written against the array API (`namespace`). This file adds what that standard lacks.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_torch_array
from numpy.typing import NDArray

from elbowroom._errors import InputError, option, require

Array: TypeAlias = Any  # a NumPy array or a torch tensor
FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
TextArray: TypeAlias = NDArray[np.str_]
LabelArray: TypeAlias = NDArray[Any]  # numbers or text; None where there is no label


def namespace(x: Array) -> Any:
    """The array API of `x`. NumPy implements it itself, without the wrapper's cost."""
    return array_namespace(x) if is_torch_array(x) else np


def to_numpy(x: Any) -> NDArray[Any]:
    if not is_torch_array(x):
        return np.asarray(x)
    x = x.detach().cpu()
    return (x.float() if str(x.dtype) == "torch.bfloat16" else x).numpy()


def like(values: Any, other: Array, dtype: Any = None) -> Array:
    """`values` as an array beside `other`, of `other`'s dtype unless one is given."""
    if isinstance(values, np.ndarray) and is_torch_array(other):
        values = np.require(values, requirements=["C", "W"])
    return namespace(other).asarray(values, dtype=dtype or other.dtype, device=other.device)


def clip_in_place(x: Array, lower: Any, upper: Any) -> Array:
    return x.clamp_(lower, upper) if is_torch_array(x) else x.clip(lower, upper, out=x)


def unit(vectors: Array) -> Array:
    """Scaled to l2 length 1 along the last axis, at any scale; zero stays zero."""
    xp = namespace(vectors)
    top = xp.max(xp.abs(vectors), axis=-1, keepdims=True)
    vectors = vectors / xp.where(top > 0, top, 1)
    return vectors / xp.sqrt(xp.clip(xp.vecdot(vectors, vectors), 1, None))[..., None]


def kth_smallest(x: Array, k: int) -> Array:
    """The k-th smallest value along the last axis, counting from 1, by selection."""
    if is_torch_array(x):
        return x.kthvalue(k, dim=-1).values
    return np.partition(x, k - 1, axis=-1)[..., k - 1]


def largest_places(x: Array, k: int) -> Array:
    """The places of the k largest values along the last axis, the largest first."""
    if is_torch_array(x):
        return x.topk(k, dim=-1).indices
    some = np.argpartition(-x, k - 1, axis=-1)[..., :k]
    return np.take_along_axis(some, np.argsort(-np.take_along_axis(x, some, axis=-1), axis=-1), axis=-1)


def ranked_values(x: Array, ranks: set[int]) -> dict[int, Array]:
    """`kth_smallest` of a matrix at several ranks."""
    xp, n = namespace(x), x.shape[-1]
    if n <= 4096 and len(ranks - {1, n}) > 1 and xp is np:  # one short sort beats two selections
        ordered = np.sort(x)
        return {k: ordered[:, k - 1] for k in ranks}
    ends = {1: xp.min, n: xp.max}
    return {k: ends[k](x, axis=-1) if k in ends else kth_smallest(x, k) for k in ranks}


@dataclass(frozen=True)
class Device:
    """Where arrays live: NumPy when `name` is None, else the torch device of that name."""

    name: str | None = None

    @staticmethod
    def of(name: Any) -> "Device":
        if name is None or isinstance(name, Device):
            return name or Device()
        torch = require("torch", "torch", f"device {str(name)!r}")
        try:
            torch.zeros(1, dtype=torch.float64, device=name)
        except (RuntimeError, AssertionError, TypeError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(
                f"{option('device', str(name))} cannot be used: {cause} Leave it out to run on the CPU."
            ) from error
        return Device(str(name))

    @property
    def batch_scale(self) -> int:
        """How many times larger batches should be than on a CPU."""
        return 1 if self.name in (None, "cpu") else 8

    def put(self, x: Any) -> Array:
        """Move an array here, keeping its dtype."""
        if self.name is None:
            return to_numpy(x)
        import torch

        if not is_torch_array(x):
            x = np.require(x, requirements=["C", "W"])
        return torch.as_tensor(x, device=self.name)
