"""Calling a backend on any number of flat rows: batches, padding, memory and failures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import Array, like, namespace, to_numpy
from elbowroom._errors import ModelError
from elbowroom._models.adapters.torch_state import own_mode
from elbowroom._models.backend import Backend
from elbowroom._models.probing.layout import Layout
from elbowroom._parallel import is_saving, report_failure


@dataclass
class Runner:
    backend: Backend
    layout: Layout
    fixed: int | None = None  # the only batch size that the model takes
    limit: int | None = None  # lowered when memory runs out
    random: bool = False  # whether the model answers at random

    def outputs(self, x: Array) -> Array:
        """The model's answers as (n, outputs). Labels from a model on the host stay NumPy arrays."""

        def step(rows: Array) -> tuple[Array]:
            return (_by_row(self.backend.forward(self._input(rows)), len(rows)),)

        (outputs,) = self._batched(step, x)
        return _watched(outputs)

    def gradient(self, x: Array, weigh: Callable[..., Array], *per_row: Array) -> tuple[Array, Array]:
        """The outputs, and the gradient of their sum weighted by `weigh(outputs, *per_row)`."""

        def step(rows: Array, *extra: Array) -> tuple[Array, Array]:
            raw, pull = self.backend.pullback(self._input(rows))
            outputs = beside(_by_row(raw, len(rows)), rows)
            gradient = beside(pull(weigh(outputs, *extra).reshape(raw.shape)), rows)
            return outputs, self.layout.to_data(namespace(rows).astype(gradient, rows.dtype, copy=False))

        outputs, gradient = self._batched(step, x, *per_row)
        return _watched(outputs), gradient

    def batches(self, x: Array) -> list[Array]:
        """A few rows as the backend takes them."""
        found = []

        def step(rows: Array) -> tuple[Array]:
            found.append(self._input(rows))
            return (rows,)

        self._batched(step, x)
        return found

    def _input(self, rows: Array) -> Array:
        return self.layout.to_input(rows, self.backend)

    def _batch_size(self, n_features: int) -> int:
        if self.fixed is not None:
            return self.fixed
        return max(1, self.backend.batch_values // n_features) if self.limit is None else self.limit

    def _batched(self, step: Callable[..., tuple[Array, ...]], *arrays: Array) -> tuple[Array, ...]:
        """Join `step` over batches of the arrays' rows, halving the batch when memory runs out."""
        x = arrays[0]
        if len(x) == 0:  # one blank row gives the answers' shapes
            blank = [namespace(a).zeros((1, *a.shape[1:]), dtype=a.dtype, device=a.device) for a in arrays]
            return tuple(part[:0] for part in self._batched(step, *blank))
        least, most = self.backend.batch_range
        parts, start = [], 0
        while start < len(x):
            used = min(self._batch_size(x.shape[1]), len(x) - start, most)
            size = max(used, least) if self.fixed is None else self.fixed
            try:
                with own_mode(self.random):
                    answers = step(*(_padded(a[start : start + used], size) for a in arrays))
            except Exception as error:
                if not _out_of_memory(error) or used <= least or self.fixed:
                    report_failure()
                    cause = (str(error).strip().splitlines() or [""])[-1][:300]
                    raise ModelError(f"The model raised {type(error).__name__}: {cause}") from error
                self.limit = used // 2
                continue
            parts.append([answer[:used] for answer in answers])
            start += used
        if len(parts) == 1:
            return tuple(parts[0])
        return tuple(namespace(column[0]).concat(column) for column in zip(*parts, strict=True))


def beside(values: Array, x: Array) -> Array:
    """Numbers from the model as the same kind of array as x, on its device."""
    if isinstance(x, np.ndarray):
        return to_numpy(values)
    return like(values, x) if isinstance(values, np.ndarray) else values.to(x.device)


def _watched(outputs: Array) -> Array:
    if is_saving() and (outputs != outputs).any():  # NaN, in any kind of array
        report_failure()
    return outputs


def _by_row(raw: Any, n: int) -> Array:
    shape = tuple(raw.shape)
    of_one_row = shape[1:] if n > 1 else shape  # a batch of one may have lost its axis
    is_flat = len([size for size in of_one_row if size > 1]) <= 1
    if (n > 1 and shape[:1] != (n,)) or not is_flat or 0 in shape:
        raise ValueError(f"it returned shape {shape} for {n} rows, not a label or a row of scores for each")
    if raw.dtype == object and not all(np.isscalar(v) or v is None for v in raw.ravel()[:1]):
        raise ValueError(f"it returned a {type(raw.ravel()[0]).__name__}, not a label or a row of scores")
    return raw.reshape(n, -1)


def _padded(rows: Array, size: int) -> Array:
    return rows if len(rows) == size else namespace(rows).concat([rows] + [rows[-1:]] * (size - len(rows)))


def _out_of_memory(error: Exception) -> bool:
    # Each framework reports it with a general exception, in its own words.
    signs = ("out of memory", "allocate memory", "bad_alloc", "resource_exhausted")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
