"""Matrices that are held dense or sparse, whichever multiplies faster."""

import copy
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse

from elbowroom._arrays import Array

# A sparse product costs about as much as a dense one with this many times as many weights.
_SPARSE_COST = 5
# Below this many entries, making a sparse copy takes longer than it saves.
_WORTH_A_COPY = 2**17


class LayerMatrix:
    """A layer's weights on one source, from a SciPy CSR array.

    Attributes:
        weights, sizes, transposed: The matrix, its absolute values and its transpose.
        entries, columns: Each row's nonzero weights and their places, padded with zeros.
        cost: Of a product with one vector, in multiply-adds.
    """

    def __init__(self, matrix: Any, like: Array) -> None:
        n_rows, self._width = matrix.shape
        self._is_sparse = _SPARSE_COST * matrix.nnz < n_rows * self._width
        self.cost = min(_SPARSE_COST * matrix.nnz, n_rows * self._width)
        if not self._is_sparse:
            self.weights = torch.as_tensor(matrix.toarray()).to(like)
            self.sizes = self.weights.abs()
            self.transposed = self.weights.T
            self.entries = self.weights
            self.columns: Any = slice(None)
            return
        self.weights = _csr(matrix, like)
        self.sizes = _csr(abs(matrix), like)
        self.transposed = _csr(matrix.T, like)
        counts = np.diff(matrix.indptr)
        filled = np.arange(counts.max(initial=1)) < counts[:, None]
        entries = np.zeros(filled.shape)
        entries[filled] = matrix.data
        columns = np.zeros(filled.shape, np.int64)
        columns[filled] = matrix.indices
        self.entries = torch.as_tensor(entries).to(like)
        self.columns = torch.as_tensor(columns, device=like.device)

    def by_place(self, rows: Array) -> Array:
        """Some rows, in an order in which neighbours use the same columns, as a convolution's channels do."""
        return rows[self.columns[rows, 0].argsort(stable=True)] if self._is_sparse else rows

    def rows_as_columns(self, which: Array) -> Array:
        """Some rows, as the columns of a dense matrix: the layout in which sparse products are fast."""
        entries = self.entries[which].T
        if not self._is_sparse:
            return entries.contiguous()
        return entries.new_zeros(self._width, len(which)).scatter_add_(0, self.columns[which].T, entries)


class Product:
    """Both products of (..., n) arrays with a dense matrix, which is mostly zeros after a convolution.

    Attributes:
        columns: The span of those that are not all zero. The rest are left out of both products.
        cost: Of a product with one vector, in multiply-adds.
    """

    def __init__(self, matrix: Array) -> None:
        is_nonzero = matrix.bool()
        used = is_nonzero.view(torch.uint8).amax(dim=0).nonzero()[:, 0]
        self.columns = slice(int(used[0]), int(used[-1]) + 1) if len(used) else slice(0, 1)
        self._dense = matrix[:, self.columns]
        self._sparse = None
        self.cost = self._dense.numel()
        if matrix.device.type != "cpu" or self.cost < _WORTH_A_COPY:
            return
        places = np.flatnonzero(is_nonzero.numpy()[:, self.columns])
        if _SPARSE_COST * len(places) < self.cost:
            n_rows, width = self._dense.shape
            starts = np.searchsorted(places, np.arange(n_rows + 1) * width)
            rows, columns = np.divmod(places, width)
            held = sparse.csr_array((self._dense.numpy()[rows, columns], columns, starts), (n_rows, width))
            self._sparse = _csr(held, matrix), _csr(held.T, matrix)
            self.cost = _SPARSE_COST * len(places)

    @property
    def is_sparse(self) -> bool:
        return self._sparse is not None

    def forward(self, values: Array) -> Array:
        """values @ matrix.T"""
        values = values[..., self.columns]
        if self._sparse is None:
            return values @ self._dense.T
        product = self._sparse[0] @ values.flatten(0, -2).T.contiguous()
        return product.T.reshape(*values.shape[:-1], -1)

    def times(self, other: Array) -> Array:
        """matrix @ other"""
        return (self._dense if self._sparse is None else self._sparse[0]) @ other[self.columns]

    @cached_property
    def sizes(self) -> "Product":
        """That of the entries' absolute values."""
        sizes = copy.copy(self)
        if self._sparse is None:
            sizes._dense = self._dense.abs()
        else:
            sizes._sparse = self._sparse[0].abs(), self._sparse[1].abs()
        return sizes

    def add_backward(self, total: Array, weights: Array) -> None:
        """total += weights @ matrix"""
        part = total.view(-1, total.shape[-1])[:, self.columns]
        weights = weights.flatten(0, -2)
        if self._sparse is None:
            part.addmm_(weights, self._dense)
        else:
            part += (self._sparse[1] @ weights.T.contiguous()).T


def _csr(matrix: Any, like: Array) -> Array:
    matrix = matrix.tocsr().sorted_indices()
    parts = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
    with warnings.catch_warnings(action="ignore"):  # torch calls its sparse tensors a beta
        return torch.sparse_csr_tensor(*parts, matrix.shape, dtype=like.dtype, device=like.device)
