"""Convolutions, pooling, resizing and means of `Value`s shaped (batch, channels, *space)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models.graph.activations import Identity
from elbowroom._models.graph.value import Value, rearranged

_PADDING, _OVERHANG = -1, -2
_PROBED_VALUES = 2**22  # in one call that reads a resizing's weights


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
            last_start = size + after - dilation * (kernel - 1) - 1
            if self.ceil:
                last_start = min(last_start + stride - 1, size - 1)
            at = np.arange(-before, last_start + 1, stride)[:, None] + dilation * np.arange(kernel)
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
        matrix, space = self._convolution(x, x.shape[2:], weights, groups)
        z = x.mix(matrix).reshape(-1, len(weights), *space)
        return z if bias is None else z + per_channel(bias, z)

    def convolve_transposed(
        self, x: Value, weights: FloatArray, bias: FloatArray | None, groups: int, extra: Sequence[int]
    ) -> Value:
        """The transpose of the convolution that gives x's shape. Its input is `extra` longer than needed."""
        reach = (np.array(self.kernel) - 1) * self.dilation + 1
        space = (np.array(x.shape[2:]) - 1) * self.stride + reach + extra - self.before - self.after
        matrix, _ = self._convolution(x, tuple(space.tolist()), weights, groups)
        z = x.mix(sparse.csr_array(matrix.T)).reshape(-1, weights.shape[1] * groups, *space)
        return z if bias is None else z + per_channel(bias, z)

    def _convolution(
        self, x: Value, space: tuple[int, ...], weights: FloatArray, groups: int
    ) -> tuple[sparse.csr_array, tuple[int, ...]]:
        """The matrix of a convolution over `space`, and the space of its outputs."""
        n_out, n_in = weights.shape[:2]
        area = math.prod(space)
        places = self.places(space)
        out_space = places.shape[:-1]
        x.afford(n_out * n_in * places.size)
        channels = (np.arange(n_out) // (n_out // groups) * n_in)[:, None] + np.arange(n_in)
        places = places.reshape(1, -1, 1, places.shape[-1])
        columns = np.where(places >= 0, channels[:, None, :, None] * area + places, _PADDING)
        columns, entries = np.broadcast_arrays(columns, weights.reshape(n_out, 1, n_in, -1))
        rows = n_out * math.prod(out_space)
        return _matrix(columns.reshape(rows, -1), entries.reshape(rows, -1), n_in * groups * area), out_space

    def average(self, x: Value, count_padding: bool) -> Value:
        places = self.places(x.shape[2:])
        columns = places.reshape(-1, places.shape[-1])
        counts = (columns >= (_PADDING if count_padding else 0)).sum(axis=1, keepdims=True)
        matrix = _matrix(columns, np.broadcast_to(1 / counts, columns.shape), math.prod(x.shape[2:]))
        return x.mix(matrix).reshape(*x.shape[:2], *places.shape[:-1])

    def maximum(self, x: Value) -> Value:
        return _greatest(x, self.places(x.shape[2:]))


def _greatest(x: Value, places: IntArray) -> Value:
    """Each channel's greatest entry among the places along the last axis. Negative ones do not count.

    It is a tournament of max(a, b) = relu(a - b) + b, so that branching on ReLUs covers pooling too.
    """
    places = np.where(places >= 0, places, places.max(axis=-1, keepdims=True))
    x = x.activated(Identity())  # each entry then costs one weight, however often it is used
    x = x.take(x.places.reshape(*x.shape[:2], -1)[:, :, places])
    while x.shape[-1] > 1:
        half = x.shape[-1] // 2
        a, b, rest = map(x.take, np.split(x.places, [half, 2 * half], axis=-1))
        x = rearranged(lambda *parts: np.concatenate(parts, axis=-1), [a.maximum(b), rest])
    return x.reshape(*x.shape[:-1])


def adaptive_average(x: Value, space: Sequence[int]) -> Value:
    members = _adaptive_windows(x, space)
    matrix = sparse.csr_array(members / members.sum(axis=1)[:, None])
    return x.mix(matrix).reshape(*x.shape[:2], *space)


def adaptive_maximum(x: Value, space: Sequence[int]) -> Value:
    members = _adaptive_windows(x, space)
    counts = np.diff(members.indptr)
    places = np.full((len(counts), counts.max()), _PADDING)
    places[np.arange(counts.max()) < counts[:, None]] = members.indices
    return _greatest(x, places.reshape(*space, -1))


def _adaptive_windows(x: Value, space: Sequence[int]) -> sparse.csr_array:
    """A row for each window, with 1 at the places that it covers."""
    members = sparse.csr_array([[1.0]])
    for size, n_parts in zip(x.shape[2:], space, strict=True):
        part = np.arange(n_parts)[:, None]
        at = np.arange(size)
        inside = (at >= part * size // n_parts) & (at < np.ceil((part + 1) * size / n_parts))
        members = sparse.kron(members, sparse.csr_array(inside.astype(float)), format="csr")
    members.eliminate_zeros()
    return members


def resized(x: Value, resize: Callable[[FloatArray], FloatArray]) -> Value:
    """Upsampling, or any other linear map of each channel alone, from what it makes of single pixels.

    `resize` takes a batch of images with one channel. Asking the library itself covers all its conventions.
    """
    area = math.prod(x.shape[2:])
    chunk = max(1, _PROBED_VALUES // area)
    columns = []
    for start in range(0, area, chunk):
        pixels = np.eye(min(chunk, area - start), area, start)
        images = resize(pixels.reshape(-1, 1, *x.shape[2:]))
        columns.append(sparse.csr_array(images.reshape(len(pixels), -1), dtype=np.float64))
    z = x.mix(sparse.csr_array(sparse.vstack(columns).T)).reshape(*x.shape[:2], *images.shape[2:])
    return z * 1  # which counts the roundings of weights that the library multiplies in another order


def total(x: Value, axes: Sequence[int] | None, keep: bool, mean: bool) -> Value:
    """The sum or the mean along some axes; along all of them if none is given."""
    axes = tuple(axes or range(len(x.shape)))
    n = math.prod(x.shape[axis] for axis in axes)
    shape = x.places.sum(axis=axes, keepdims=keep).shape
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
