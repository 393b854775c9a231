"""A digest of what an estimator has learnt, or of the estimators and arrays that a function uses.

Nearest neighbours, trees and kernels can change in one small region, which no probe of their answers need
meet. A pickle's bytes would not do: they hold timings, counters and padding, which differ between equal fits.
"""

import hashlib
import inspect
from contextlib import suppress
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from elbowroom._arrays import to_numpy

# Attributes that differ between fits with the same answers.
_INCIDENTAL = {"n_jobs", "verbose", "memory", "cv_results_", "refit_time_"}


def fitted_digest(model: Any) -> str:
    digest = hashlib.sha256()
    pending = [model]
    seen: dict[int, Any] = {}  # the objects are kept alive, so that no other takes one's id
    while pending:
        value = pending.pop()
        if value is None or isinstance(value, str | Number | np.generic):
            digest.update(repr(value).encode())
        elif isinstance(value, bytes | bytearray):
            digest.update(value)
        elif isinstance(value, np.ndarray) and value.dtype.names is None and not value.dtype.hasobject:
            digest.update(value.tobytes())
        elif id(value) not in seen:
            seen[id(value)] = value
            digest.update(type(value).__name__.encode())
            with suppress(Exception):  # an object that does not show its state is known by its answers
                pending += _parts(value)
    return digest.hexdigest()


def _parts(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return [value[name] for name in value.dtype.names] if value.dtype.names else value.ravel().tolist()
    if isinstance(value, dict):
        return [part for key in sorted(value.keys() - _INCIDENTAL, key=str) for part in (key, value[key])]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, np.random.RandomState | np.random.Generator | type) or inspect.ismodule(value):
        return []
    if hasattr(value, "__array__"):
        return [to_numpy(value)]
    if _is_wrapper(value):
        return [part for part in _used_by(value) if _is_learnt(part)]
    # A state that is not a dictionary, as a k-d tree's, is an index of data that is held elsewhere too.
    state = value.__getstate__()
    return [state] if isinstance(state, dict) else []


def _is_wrapper(value: Any) -> bool:
    """Whether it gives answers without having learnt them, so that its numbers may be flags and counters."""
    from_library = type(value).__module__.partition(".")[0] in ("sklearn", "xgboost", "lightgbm", "catboost")
    return (callable(value) or hasattr(value, "predict")) and not (from_library or hasattr(value, "fit"))


def _used_by(wrapper: Any) -> list[Any]:
    """What a function closes over, or an object holds."""
    if isinstance(wrapper, partial):
        return [wrapper.func, *wrapper.args, *wrapper.keywords.values()]
    if inspect.ismethod(wrapper):
        return [wrapper.__self__]
    if not inspect.isfunction(wrapper):
        return list(vars(wrapper).values())
    variables = inspect.getclosurevars(wrapper)
    named = {**variables.nonlocals, **variables.globals}
    used = [*(named[name] for name in sorted(named)), *(wrapper.__defaults__ or ())]
    # The functions of libraries hold no model, and there is no end to them.
    return [
        value for value in used if not inspect.isfunction(value) or value.__module__ == wrapper.__module__
    ]


def _is_learnt(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size > 1
    return callable(value) or hasattr(value, "predict") or hasattr(value, "fit")
