"""Which of a model's several outputs holds its scores."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._errors import InputError, ModelError, option
from elbowroom._models.adapters.saturation import is_squashing
from elbowroom._models.backend import OutputKey, SeveralOutputs
from elbowroom._models.probing.runner import Runner

_SCORES = ("logits", "logit", "scores", "probabilities", "probs", "proba")
_OTHERS = re.compile(r"feat|emb|hidden|latent|attention|attn|pool|loss|aux|recon", re.IGNORECASE)


def position(name: str, wanted: OutputKey, names: Sequence[Any], what: str) -> int:
    """Where the option `name` points: at a name, or at a position, which the command line gives as text."""
    if isinstance(wanted, str) and wanted in names:
        return names.index(wanted)
    with suppress(ValueError, IndexError):
        return range(len(names))[int(wanted)]
    listed = ", ".join(map(str, names[:10]))
    if len(names) > 10:
        listed += ", ..."
    raise InputError(f"{option(name)} is {wanted!r}, but the model's {what} are: {listed}.")


def with_one_output(runner: Runner, rows: FloatArray, wanted: OutputKey | None, n_classes: int) -> Runner:
    """The runner for the model's scores alone, once it has answered for `rows`."""
    try:
        runner.outputs(rows)
    except ModelError as error:
        if not isinstance(several := error.__cause__, SeveralOutputs):
            raise
    else:
        if wanted not in (None, 0, "0"):
            raise InputError(
                f"{option('model_output')} is {wanted!r}, but {runner.backend.name} has one output. To "
                f"measure one of its scores, use {option('column')} and {option('threshold')}."
            )
        return runner
    keys = several.keys
    if wanted is not None:
        keys = [keys[position("model_output", wanted, keys, "outputs")]]
    elif several.scores is not None:
        keys = [several.scores]
    runners, outputs = {}, {}
    failure = ModelError("The model returned nothing.")
    for key in keys:
        runners[key] = replace(runner, backend=runner.backend.choosing(key))
        try:
            outputs[key] = to_numpy(runners[key].outputs(rows))
        except ModelError as error:  # a feature map, a loss or None
            failure = error
    if not outputs:
        raise failure
    key = _plainly_scores(outputs, n_classes, runner.backend.name)
    if len(keys) > 1:
        note = f"Of the model's {len(keys)} outputs, {key!r} was read as its scores."
        runners[key].backend.notes = (*runner.backend.notes, note)
    return runners[key]


def _plainly_scores(outputs: dict[OutputKey, NDArray[Any]], n_classes: int, name: str) -> OutputKey:
    """The output that is left once the others are ruled out."""
    named = [key for word in _SCORES for key in outputs if str(key).lower() == word]
    if named:
        return named[0]
    keys = [key for key in outputs if not _OTHERS.search(str(key))]
    if not keys:
        keys = list(outputs)
    for key in keys[::-1]:
        if any(_follows(outputs[key], outputs[other]) for other in keys if other != key):
            keys.remove(key)
    if len(keys) == 1:
        return keys[0]
    widths = {key: outputs[key].shape[1] for key in keys}
    fitting = [key for key in keys if widths[key] == n_classes > 1]
    if len(fitting) == 1:
        return fitting[0]
    listed = ", ".join(f"{key!r} with {width}" for key, width in widths.items())
    narrowest = min(keys, key=widths.__getitem__)
    raise InputError(
        f"{name} has several outputs that could be its scores ({listed} values a row). Say which, such as "
        f"{option('model_output', narrowest)}."
    )


def _follows(values: NDArray[Any], scores: NDArray[Any]) -> bool:
    """Whether an output only restates some scores: as probabilities, their logs, or the winning class."""
    if scores.dtype.kind != "f" or values.dtype.kind not in "fiub":
        return False
    if values.dtype.kind != "f":
        return scores.shape[1] > 1 and np.array_equal(values, scores.argmax(axis=1)[:, None])
    logs = scores.shape[1] > 1 and values.shape == scores.shape
    return is_squashing(scores, values) or (
        logs and np.allclose(values, special.log_softmax(scores, 1), atol=1e-4)
    )
