"""Matrices that are held dense or sparse, whichever multiplies faster."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse

from elbowroom._arrays import Array

# A sparse product costs about as much as a dense one with this many times as many weights.
_SPARSE_COST = 8
# Below this many entries, making a sparse copy takes longer than it saves.
_WORTH_A_COPY = 2**17


class Matrix:
    """A layer's weights on one source, from a SciPy CSR array. `entries` and `columns` list each row's."""

    def __init__(self, matrix: Any, like: Array) -> None:
        self.cost = min(_SPARSE_COST * matrix.nnz, matrix.shape[0] * matrix.shape[1])
        self.width, self._sparse = matrix.shape[1], self.cost == _SPARSE_COST * matrix.nnz
        counts = np.diff(matrix.indptr)
        self.longest_sum = int(max(counts.max(), np.bincount(matrix.indices, minlength=1).max()))
        self.columns: Any = slice(None)
        if not self._sparse:
            self.entries = self.weights = torch.as_tensor(matrix.toarray()).to(like)
            self.sizes, self.flipped = self.weights.abs(), self.weights.T
            return
        filled = np.arange(counts.max()) < counts[:, None]
        columns, entries = np.zeros(filled.shape, np.int64), np.zeros(filled.shape)
        columns[filled], entries[filled] = matrix.indices, matrix.data
        self.columns = torch.as_tensor(columns, device=like.device)
        self.entries = torch.as_tensor(entries).to(like)
        self.weights, self.sizes, self.flipped = (_csr(m, like) for m in (matrix, abs(matrix), matrix.T))

    def rows_upright(self, which: Array) -> Array:
        """Some rows, as the columns of a dense matrix: the layout in which sparse products are fast."""
        entries = self.entries[which].T
        if not self._sparse:
            return entries.contiguous()
        return entries.new_zeros(self.width, len(which)).scatter_add_(0, self.columns[which].T, entries)


class Product:
    """Both products of a batch of rows with a dense matrix, which is mostly zeros after a convolution."""

    def __init__(self, matrix: Array) -> None:
        self._matrix, self._sparse, self.cost = matrix, None, matrix.numel()
        if matrix.device.type == "cpu" and matrix.numel() >= _WORTH_A_COPY:
            values = matrix.numpy().ravel()
            if _SPARSE_COST * np.count_nonzero(kept := values != 0) < matrix.numel():
                places, (n, width) = np.flatnonzero(kept), matrix.shape
                starts = np.searchsorted(places, np.arange(n + 1) * width)
                held = sparse.csr_array((values[places], places % width, starts), (n, width))
                self._sparse, self.cost = (
                    (_csr(held, matrix), _csr(held.T, matrix)),
                    _SPARSE_COST * len(places),
                )

    def forward(self, rows: Array) -> Array:
        return rows @ self._matrix.T if self._sparse is None else (self._sparse[0] @ rows.T.contiguous()).T

    def add_backward(self, total: Array, rows: Array) -> None:
        if self._sparse is None:
            total.addmm_(rows, self._matrix)
        else:
            total += (self._sparse[1] @ rows.T.contiguous()).T


def _csr(matrix: Any, like: Array) -> Array:
    matrix = matrix.tocsr().sorted_indices()
    parts = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
    with warnings.catch_warnings(action="ignore"):  # torch calls its sparse tensors a beta
        return torch.sparse_csr_tensor(*parts, matrix.shape, dtype=like.dtype, device=like.device)
