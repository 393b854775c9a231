"""A `Network` as torch tensors."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from elbowroom._arrays import Array, Device
from elbowroom._models import Network

# A sparse product costs about as much as a dense one with this many times as many weights.
_SPARSE_COST = 6
# Up to this many weights, float64 costs no more than the calls themselves.
_SMALL = 20_000


class Matrix:
    """Dense or sparse, whichever multiplies faster."""

    def __init__(self, matrix: Any, like: Array) -> None:
        self.cost = min(_SPARSE_COST * matrix.nnz, matrix.shape[0] * matrix.shape[1])
        self.width, self._sparse = matrix.shape[1], self.cost == _SPARSE_COST * matrix.nnz
        counts = np.diff(matrix.indptr)
        self.fan_in, self.fan_out = int(counts.max()), int(np.bincount(matrix.indices, minlength=1).max())
        self.columns: Any = slice(None)  # of `entries`, which has a row for each of the matrix's
        if not self._sparse:
            self.entries = torch.as_tensor(matrix.toarray()).to(like)
            return
        filled = np.arange(self.fan_in) < counts[:, None]
        columns, entries = np.zeros(filled.shape, np.int64), np.zeros(filled.shape)
        columns[filled], entries[filled] = matrix.indices, matrix.data
        self.columns, self.entries = (
            torch.as_tensor(columns, device=like.device),
            torch.as_tensor(entries).to(like),
        )
        flipped = matrix.T.tocsr()
        parts = (flipped.indptr.astype(np.int32), flipped.indices.astype(np.int32), flipped.data)
        with warnings.catch_warnings(action="ignore"):  # torch calls its sparse tensors a beta
            self._flipped = torch.sparse_csr_tensor(
                *parts, flipped.shape, dtype=like.dtype, device=like.device
            )

    def rows(self, which: Array) -> Array:
        entries = self.entries[which]
        if not self._sparse:
            return entries
        return entries.new_zeros(len(which), self.width).scatter_add_(1, self.columns[which], entries)

    def times(self, vector: Array, sizes: bool = False) -> Array:
        """The product with a vector, of the matrix or of its entries' sizes."""
        entries = self.entries.abs() if sizes else self.entries
        return torch.linalg.vecdot(entries, vector.take(self.columns)) if self._sparse else entries @ vector

    def pull(self, rows: Array) -> Array:
        """rows @ matrix."""
        return (self._flipped @ rows.T).T if self._sparse else rows @ self.entries


@dataclass(frozen=True)
class Stage:
    """A `Layer`, with its sources by their positions."""

    weights: dict[int, Matrix]
    bias: Array
    bias_size: Array
    leak: Array | None
    rounding: float  # the error of z as a share of the size of its terms, the model's and ours together


def stages_of(network: Network, device: Device) -> list[Stage]:
    # Elsewhere a float32 product may keep only 10 bits, which the allowance for rounding does not cover.
    plain = device.name in (None, "cpu") and torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")
    dtype = torch.float32 if plain and network.n_weights > _SMALL else torch.float64
    like = torch.zeros(0, dtype=dtype, device=device.name)
    positions, stages = {layer: k for k, layer in enumerate(network.layers)}, []
    for layer in network.layers:
        weights = {positions[source]: Matrix(matrix, like) for source, matrix in layer.weights.items()}
        ours = 8 + sum(max(matrix.fan_in, matrix.fan_out) + 1 for matrix in weights.values())
        share = layer.roundings * network.roundoff + ours * torch.finfo(dtype).eps / 2
        bias, size, leak = (
            None if v is None else torch.tensor(v).to(like) for v in (layer.bias, layer.bias_size, layer.leak)
        )
        stages.append(Stage(weights, bias, size, leak, share / (1 - share)))
    return stages
