"""The `Value`: a tensor as an affine function of the layers so far. Readers run a model on these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._errors import option
from elbowroom._models.graph.activations import Activation, Identity, ReLU, Sigmoid
from elbowroom._models.graph.graph import Layer, Unreadable

# Roundings in a product with a constant that the model may itself have computed. Batch norm has the most: the
# variance plus epsilon, its root, its inverse, the gain, the product, and folding that into a convolution.
_SCALING = 6


@dataclass(frozen=True, eq=False)
class Value:
    """Entries are sum of terms[layer] @ a[layer] + bias, shaped like `bias`.

    Where a model takes only a fixed batch, the other rows' entries are NaN, which shows if they mix in.
    """

    terms: dict[Layer, Any]
    bias: FloatArray
    bias_size: FloatArray
    roundings: float = 0
    spare: float = np.inf  # how many more weights fit in memory
    softmax: bool = False  # the model holds the softmax of these entries, which ranks them alike

    __array_ufunc__ = None  # so that an array on the left leaves the arithmetic to this class

    @staticmethod
    def constant(values: Any) -> "Value":
        values = np.asarray(values, np.float64)
        return Value({}, values, np.abs(values))

    @staticmethod
    def of(layer: Layer, spare: float) -> "Value":
        zeros = np.zeros(len(layer))
        return Value({layer: sparse.eye_array(len(layer), format="csr")}, zeros, zeros, spare=spare)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bias.shape

    @property
    def places(self) -> IntArray:
        return np.arange(self.bias.size).reshape(self.shape)

    def take(self, places: IntArray) -> "Value":
        """The entries at these flat places."""
        if places.size == self.bias.size and np.array_equal(places.ravel(), self.places.ravel()):
            return self.reshape(*places.shape)
        terms = {layer: matrix[places.ravel()] for layer, matrix in self.terms.items()}
        bias = np.asarray(self.bias.ravel()[places])
        size = np.asarray(self.bias_size.ravel()[places])
        return replace(self, terms=terms, bias=bias, bias_size=size)

    def reshape(self, *shape: int) -> "Value":
        return replace(self, bias=self.bias.reshape(shape), bias_size=self.bias_size.reshape(shape))

    def __add__(self, other: Any) -> "Value":
        other = other if isinstance(other, Value) else Value.constant(other)
        left, right = (v.take(p) for v, p in zip((self, other), _broadcast(self, other), strict=True))
        if any(left.terms[k].multiply(right.terms[k]).nnz for k in left.terms if k in right.terms):
            right = right.activated(Identity())  # or weights would cancel, and hide their terms' rounding
        terms = dict(left.terms)
        for layer, matrix in right.terms.items():
            terms[layer] = terms[layer] + matrix if layer in terms else matrix
        return Value(
            terms,
            left.bias + right.bias,
            left.bias_size + right.bias_size,
            max(left.roundings, right.roundings) + 1,
            min(left.spare, right.spare),
        )

    def __mul__(self, other: Any) -> "Value":
        if isinstance(other, Value):
            raise Unreadable("it multiplies two values that depend on the input")
        places, gain = np.broadcast_arrays(_broadcast(self)[0], np.asarray(other, np.float64))
        value = self.take(places)
        diagonal = sparse.diags_array(gain.ravel(), format="csr")
        terms = {layer: diagonal @ matrix for layer, matrix in value.terms.items()}
        size = value.bias_size * np.abs(gain)
        return Value(terms, value.bias * gain, size, self.roundings + _SCALING, self.spare)

    def __truediv__(self, other: Any) -> "Value":
        if isinstance(other, Value):
            raise Unreadable("it divides by a value that depends on the input")
        return self * (1 / np.asarray(other, np.float64))

    def __rtruediv__(self, other: Any) -> "Value":
        return Value.constant(other) / self

    def __sub__(self, other: Any) -> "Value":
        return self + other * -1

    def __rsub__(self, other: Any) -> "Value":
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, weights: Any) -> "Value":
        if isinstance(weights, Value) or np.ndim(weights) > 2:
            raise Unreadable("it has a matrix product that is not a dense layer")
        self.afford(weights.size)
        mixed = self.mix(sparse.csr_array(np.atleast_2d(weights.T), dtype=np.float64))
        return mixed.reshape(*self.shape[:-1], *weights.shape[1:])

    def afford(self, n_weights: float) -> None:
        if n_weights > self.spare:
            raise Unreadable(f"the network is too large for a proof within {option('memory')}")

    def mix(self, matrix: Any) -> "Value":
        """(runs, outputs): a CSR matrix applied to each run of as many entries as it has columns."""
        _broadcast(self)
        value = self
        # The allowance for rounding needs the size of every term, so no two terms may merge into one weight.
        if not all(map(_is_one_to_one, self.terms.values())):
            value = self.activated(Identity())
        value = value.reshape(-1, matrix.shape[1])
        known = np.asarray(~np.isnan(value.bias).all(axis=1))
        n_weights = matrix.nnz * known.sum()
        value.afford(n_weights)
        runs = sparse.csr_array(sparse.diags_array(known.astype(float)))
        whole = matrix if len(known) == 1 else sparse.kron(runs, matrix, format="csr")
        return Value(
            {layer: whole @ terms for layer, terms in value.terms.items()},
            np.where(known[:, None], (matrix @ value.bias.T).T, np.nan),
            (abs(matrix) @ value.bias_size.T).T,
            value.roundings + np.diff(matrix.indptr).max(),
            value.spare - n_weights,
        )

    def layer(self, activation: Activation) -> Layer:
        """These entries as the z of a new layer."""
        return Layer(self.terms, self.bias.ravel(), self.bias_size.ravel(), self.roundings, activation)

    def activated(self, activation: Activation) -> "Value":
        """The outputs of a new layer, which has a unit for each entry that is not of another row."""
        known = ~np.isnan(self.bias)
        layer = self.take(_broadcast(self)[0][known]).layer(activation)
        units = replace(Value.of(layer, self.spare), roundings=1)
        places = np.where(known, np.cumsum(known).reshape(self.shape) - 1, known.sum())
        return rearranged(lambda a, b: np.concatenate([a, b])[places], [units, np.array([np.nan])])

    def leaky(self, slope: Any) -> "Value":
        """max(z, 0) + slope min(z, 0), which is slope z + (1 - slope) max(z, 0)."""
        z = self.activated(Identity())
        slope = np.asarray(slope, np.float64)
        return (z * slope + z.activated(ReLU()) * (1 - slope)).activated(Identity())

    def maximum(self, other: Any) -> "Value":
        return (self - other).activated(ReLU()) + other

    def clip(self, low: Any, high: Any) -> "Value":
        value = self
        if low is not None and np.any(low != -np.inf):
            value = value.maximum(low)
        if high is not None and np.any(high != np.inf):
            value = high - (high - value).activated(ReLU())
        return value

    def softmaxed(self, axis: int, log: bool = False) -> "Value":
        if self.shape[axis] != np.prod(self.shape[1:]):
            raise Unreadable("it has a softmax that is not over the classes")
        if self.shape[axis] == 2 and not log:  # as sigmoids, so that one column may be taken from it
            first, second = (self.take(np.take(self.places, [k], axis)) for k in (0, 1))
            p = (second - first).activated(Sigmoid())
            return rearranged(lambda *both: np.concatenate(both, axis), [1 - p, p])
        return replace(self.take(_broadcast(self)[0]), softmax=True)

    def monotone(self, name: str) -> "Value":
        """The logarithm of a softmax, or its exponential again."""
        if not self.softmax:
            raise Unreadable.layer(name)
        return self


def rearranged(move: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """Apply a function that only moves the entries of its arrays, and may add zeros, to `Value`s.

    It is run on the entries' numbers. A list of arrays from it gives a list of values.
    """
    values = [Value.constant([0.0]), *(v if isinstance(v, Value) else Value.constant(v) for v in inputs)]
    sizes = [v.bias.size for v in values]
    starts = np.cumsum(sizes) - sizes
    if len(inputs) > 1:
        _broadcast(*(v.take(np.zeros(1, int)) for v in values if v.softmax))
    terms = {
        layer: sparse.vstack(
            [v.terms.get(layer, sparse.csr_array((v.bias.size, len(layer)))) for v in values], format="csr"
        )
        for layer in dict.fromkeys(layer for v in values for layer in v.terms)
    }
    joined = Value(
        terms,
        np.concatenate([v.bias.ravel() for v in values]),
        np.concatenate([v.bias_size.ravel() for v in values]),
        max(v.roundings for v in values),
        min(v.spare for v in values),
        values[1].softmax,
    )
    moved = move(*((start + v.places).astype(float) for start, v in zip(starts[1:], values[1:], strict=True)))
    if isinstance(moved, list):
        return [joined.take(np.asarray(part).astype(np.int64)) for part in moved]
    return joined.take(np.asarray(moved).astype(np.int64))


def _is_one_to_one(matrix: Any) -> bool:
    """Whether each entry comes from at most one unit, and each unit goes to at most one entry."""
    return np.diff(matrix.indptr).max(initial=0) <= 1 and np.bincount(matrix.indices).max(initial=0) <= 1


def _broadcast(*values: Value) -> Sequence[IntArray]:
    """The places of the operands of arithmetic, in their common shape."""
    if any(value.softmax for value in values):
        raise Unreadable("it has a softmax that is not its last layer")
    return np.broadcast_arrays(*(value.places for value in values))
