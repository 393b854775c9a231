"""The `Question`: what is asked of every row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arguments import positive
from elbowroom._arrays import FloatArray, LabelArray, to_numpy
from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._parallel import Run
from elbowroom._spec import Threat

# Rows and values kept as starting points: enough to hold every class, and cheap to send to workers.
_OTHER_ROWS, _OTHER_VALUES = 256, 2_000_000


@dataclass(frozen=True)
class Question:
    threat: Threat
    run: Run
    shape: tuple[int, ...]  # of a row
    others: FloatArray  # starting points: rows of the data, their mean, and a blank row
    budgets: tuple[float, ...] | None = None  # the only lengths that matter; None asks for the distance
    certify: bool = False  # whether proofs that take time are wanted
    time_limit: float | None = None  # seconds for a row's proof; without it, effort fixes the work

    @staticmethod
    def of(
        data: Dataset, threat: Threat, run: Run, certify: bool = False, time_limit: float | None = None
    ) -> "Question":
        """Check a public function's arguments."""
        if time_limit is not None and not certify:
            raise InputError(f"{option('time_limit')} limits a proof, so it needs {option('certify', True)}.")
        seconds = None if time_limit is None else positive("time_limit", time_limit)
        n_others = min(len(data), _OTHER_ROWS, max(2, _OTHER_VALUES // data.n_features))
        others = data.read(np.linspace(0, len(data) - 1, n_others).astype(np.int64))
        others = np.vstack([others, others.mean(axis=0), np.zeros(data.n_features)])
        return Question(threat, run, data.sample_shape, others, None, bool(certify), seconds)


def targets_of(target: Any, data: Dataset) -> LabelArray | None:
    """One label for each row, from one for all or one for each."""
    if target is None:
        return None
    labels = np.array(to_numpy(target).tolist())
    if labels.shape not in ((), (1,), (len(data),)):
        raise InputError(
            f"{option('target')} has shape {labels.shape}, but must be one class, or one for each of the "
            f"{len(data):,} rows."
        )
    return np.resize(labels, len(data))
