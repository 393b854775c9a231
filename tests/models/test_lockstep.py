import threading

import numpy as np
import pandas as pd
import pytest

import elbowroom as er
from elbowroom._models import lockstep

FRAME = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (6, 2)), columns=["a", "b"])


def radii(refuse=lambda rows: False):
    """The noise radii of the frame's rows, and the calls that they took."""
    calls = []

    def model(rows):
        calls.append(threading.current_thread())
        rows = np.asarray(rows)
        if refuse(rows):
            raise ValueError("out of range")
        return 1 * (rows[:, 0] > rows[:, 1] ** 2)

    return er.noise_radius(model, FRAME, effort=0.1), calls


@pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
@pytest.mark.parametrize("limit", [np.inf, 1.6], ids=["answers all", "refuses some"])
def test_joined_calls_change_no_figure(monkeypatch, limit):
    n_threads = threading.active_count()
    together, few = radii(lambda rows: np.abs(rows).max() > limit)
    monkeypatch.setattr(lockstep, "_MOST_ROWS", 1)
    alone, many = radii(lambda rows: np.abs(rows).max() > limit)
    pd.testing.assert_frame_equal(together.to_frame(), alone.to_frame())
    assert set(few) == {threading.current_thread()} and threading.active_count() == n_threads
    assert len(few) < len(many) / 2 or limit < np.inf


def test_an_interruption_leaves_no_thread_behind():
    def interrupt(rows):
        if len(rows) > 200:
            raise KeyboardInterrupt

    n_threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        radii(interrupt)
    assert threading.active_count() == n_threads
