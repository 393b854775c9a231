"""A model that the command line can name, and that misbehaves on request."""

import os
import signal
from pathlib import Path

import numpy as np

WEIGHTS = np.random.default_rng(0).standard_normal((5, 3))


def scores(x):
    # A run that sees this variable kills itself once it has saved its first piece.
    if (folder := os.environ.get("DIE_AFTER_SAVING")) and any(Path(folder).rglob("*.npz")):
        os.kill(os.getpid(), int(os.environ.get("DIE_BY", signal.SIGKILL)))
    return np.tanh(x) @ WEIGHTS
