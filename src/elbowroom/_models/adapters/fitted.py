"""A digest of what an estimator has learnt, or of the estimators and arrays that a function uses.

Nearest neighbours, trees and kernels can change in one small region, which no probe of their answers need
meet. A pickle's bytes would not do: they hold timings, counters and padding, which differ between equal fits.
"""

import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from elbowroom._arrays import to_numpy

# Attributes that differ between fits with the same answers.
_INCIDENTAL = {"n_jobs", "verbose", "memory", "cv_results_", "refit_time_", "_name", "_mgr"}


def fitted_digest(value: Any) -> str:
    digest = hashlib.sha256()
    for chunk in _contents(value, {}):
        digest.update(chunk)
    return digest.hexdigest()


def _contents(value: Any, seen: dict[int, Any]) -> Iterator[bytes]:
    if value is None or isinstance(value, str | Number | np.generic):
        yield repr(value).encode()
        return
    if id(value) in seen:
        return
    seen[id(value)] = value  # kept alive, so that no other object takes its id
    if isinstance(value, bytes | bytearray):
        yield bytes(value)
    elif isinstance(value, np.ndarray) and value.dtype.names is None and not value.dtype.hasobject:
        yield value.tobytes()
    else:
        yield type(value).__name__.encode()
        for part in _parts(value):
            yield from _contents(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return [value[name] for name in value.dtype.names] if value.dtype.names else value.ravel().tolist()
    if isinstance(value, dict):
        return [
            item
            for item in sorted(value.items(), key=lambda item: str(item[0]))
            if item[0] not in _INCIDENTAL
        ]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, np.random.RandomState | np.random.Generator | type) or inspect.ismodule(value):
        return []
    if callable(value) and not hasattr(value, "predict"):
        return _used_by(value)
    with suppress(Exception):  # an object that does not show its state is known by its answers
        if hasattr(value, "__array__"):
            return [to_numpy(value)]
        # A state that is not a dictionary, as a k-d tree's, is an index of data that is held elsewhere too.
        state = value.__getstate__()
        return [state] if isinstance(state, dict) else []
    return []


def _used_by(function: Any) -> list[Any]:
    """What a function or a callable object holds, less its flags, counters and logs."""
    if isinstance(function, partial):
        used = [function.func, *function.args, *function.keywords.values()]
    elif inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        named = variables.nonlocals | variables.globals
        used = [*(named[name] for name in sorted(named)), *(function.__defaults__ or ())]
        # The functions of libraries hold no model, and there is no end to them.
        used = [v for v in used if not inspect.isfunction(v) or v.__module__ == function.__module__]
    else:
        owner = getattr(function, "__self__", function)
        used = [owner] if hasattr(owner, "fit") else list(getattr(owner, "__dict__", {}).values())
    return [value for value in used if _is_learnt(value)]


def _is_learnt(value: Any) -> bool:
    if isinstance(value, np.ndarray | partial) or inspect.isfunction(value) or inspect.ismethod(value):
        return True
    return hasattr(value, "predict") and not isinstance(value, type)
