"""Convolutions, pooling and means of `Value`s shaped (batch, channels, *space)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models.graph.value import Value, rearranged

_PADDING, _OVERHANG = -1, -2


@dataclass(frozen=True)
class Windows:
    """Each field has an entry for each axis of space. `before` and `after` are the padding."""

    kernel: Sequence[int]
    stride: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]
    dilation: Sequence[int]
    ceil: bool = False  # whether a last window may hang over the padding

    def places(self, space: tuple[int, ...]) -> IntArray:
        """(*output space, kernel entries): each entry's flat place in `space`, or a negative mark."""
        axes = []
        fields = zip(space, self.kernel, self.stride, self.before, self.after, self.dilation, strict=True)
        for axis, (size, kernel, stride, before, after, dilation) in enumerate(fields):
            slack = size + before + after - dilation * (kernel - 1) - 1 + self.ceil * (stride - 1)
            starts = np.arange(-before, slack + 1 - before, stride)
            at = (starts[starts < size] if self.ceil else starts)[:, None] + dilation * np.arange(kernel)
            shape = [1] * (2 * len(space))
            shape[axis], shape[len(space) + axis] = at.shape
            axes.append((at.reshape(shape), size, after))
        flat = reduce(lambda total, axis: total * axis[1] + axis[0], axes, np.zeros((), np.int64))
        for at, size, _ in axes:
            flat = np.where((at < 0) | (at >= size), _PADDING, flat)
        for at, size, after in axes:
            flat = np.where(at >= size + after, _OVERHANG, flat)
        return flat.reshape(*flat.shape[: len(space)], -1)

    def convolve(self, x: Value, weights: FloatArray, bias: FloatArray | None, groups: int) -> Value:
        places, area = self.places(x.shape[2:]), math.prod(x.shape[2:])
        space, (n_out, n_in) = places.shape[:-1], weights.shape[:2]
        x.afford(n_out * n_in * places.size)
        channels = (np.arange(n_out) // (n_out // groups) * n_in)[:, None] + np.arange(n_in)
        places = places.reshape(1, -1, 1, places.shape[-1])
        columns = np.where(places >= 0, channels[:, None, :, None] * area + places, _PADDING)
        columns, entries = np.broadcast_arrays(columns, weights.reshape(n_out, 1, n_in, -1))
        rows = n_out * math.prod(space)
        matrix = _matrix(columns.reshape(rows, -1), entries.reshape(rows, -1), x.shape[1] * area)
        z = x.mix(matrix).reshape(-1, n_out, *space)
        return z if bias is None else z + per_channel(bias, z)

    def average(self, x: Value, count_padding: bool) -> Value:
        places = self.places(x.shape[2:])
        columns = places.reshape(-1, places.shape[-1])
        counts = (columns >= (_PADDING if count_padding else 0)).sum(axis=1, keepdims=True)
        matrix = _matrix(columns, np.broadcast_to(1 / counts, columns.shape), math.prod(x.shape[2:]))
        return x.mix(matrix).reshape(*x.shape[:2], *places.shape[:-1])

    def maximum(self, x: Value) -> Value:
        """A tournament of max(a, b) = relu(a - b) + b, so that branching on ReLUs covers pooling too."""
        places = self.places(x.shape[2:])
        places = np.where(places >= 0, places, places.max(axis=-1, keepdims=True))
        x = x.activated(1)  # each entry then costs one weight, however often it is used
        x = x.take(x.places.reshape(*x.shape[:2], -1)[:, :, places])
        while (half := x.shape[-1] // 2) > 0:
            a, b, rest = map(x.take, np.split(x.places, [half, 2 * half], axis=-1))
            x = rearranged(lambda *parts: np.concatenate(parts, axis=-1), [a.maximum(b), rest])
        return x.reshape(*x.shape[:-1])


def adaptive_average(x: Value, space: Sequence[int]) -> Value:
    matrix = sparse.csr_array([[1.0]])
    for size, parts in zip(x.shape[2:], space, strict=True):
        part, at = np.arange(parts)[:, None], np.arange(size)
        inside = (at >= part * size // parts) & (at < -(-(part + 1) * size // parts))
        matrix = sparse.kron(matrix, sparse.csr_array(inside / inside.sum(axis=1)[:, None]), format="csr")
    return x.mix(matrix).reshape(*x.shape[:2], *space)


def total(x: Value, axes: Sequence[int] | None, keep: bool, mean: bool) -> Value:
    """The sum or the mean along some axes; along all of them if none is given."""
    axes = tuple(axes or range(len(x.shape)))
    n, shape = math.prod(x.shape[axis] for axis in axes), x.places.sum(axis=axes, keepdims=keep).shape
    last = x.take(np.moveaxis(x.places, axes, range(-len(axes), 0)))
    return last.mix(sparse.csr_array(np.full((1, n), 1 / n if mean else 1.0))).reshape(*shape)


def batch_norm(x: Value, mean: FloatArray, variance: FloatArray, gain: object, shift: object) -> Value:
    """`variance` includes the layer's epsilon."""
    return (x - per_channel(mean, x)) * per_channel(gain / np.sqrt(variance), x) + per_channel(shift, x)


def per_channel(values: object, x: Value) -> FloatArray:
    return np.asarray(values, np.float64).reshape(-1, *[1] * (len(x.shape) - 2))


def _matrix(columns: IntArray, entries: FloatArray, width: int) -> sparse.csr_array:
    """From a row of columns and entries for each output, less those in the padding."""
    inside = columns >= 0
    starts = np.concatenate([[0], np.cumsum(inside.sum(axis=1))])
    return sparse.csr_array(
        (entries[inside].astype(np.float64), columns[inside], starts), (len(columns), width)
    )
