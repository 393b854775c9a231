"""What a command does when something goes wrong late, and what it lets reach the terminal."""

import inspect
import io
import sys
from pathlib import Path

import numpy as np
import pytest

import elbowroom as er

BAD = {
    "memory": "2GiBB",
    "effort": 0,
    "seed": -1,
    "confidence": 95,
    "norm": 0.5,
    "bounds": (1, 0),
    "client": "x",
}
BAD |= {"flip_probability": 2, "risk": 5, "sample": 0, "budget": "much", "device": "abacus", "time_limit": -1}
BAD |= {"features": "nowhere.toml", "noise": "loud", "check_rows": -1, "gamma": 2, "checkpoint": __file__}
NEEDED = {"flip_probability": {"radius": 1}, "flatness": {"eta": 1}, "smoothed_radius": {"noise_sd": 1}}
MEASUREMENTS = [
    name
    for name in er.__all__
    if inspect.isfunction(getattr(er, name))
    and [*inspect.signature(getattr(er, name)).parameters][:2] == ["model", "x"]
]


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_every_argument_is_checked_before_the_model_is_asked(name):
    measure, asked = getattr(er, name), []
    data = er.Dataset(np.random.default_rng(0).random((40, 2)), np.arange(40) % 2)
    for argument in BAD.keys() & inspect.signature(measure).parameters.keys():
        with pytest.raises(er.InputError):
            measure(lambda x: asked.append(x) or x, data, **NEEDED.get(name, {}), **{argument: BAD[argument]})
        assert not asked, argument


def test_a_file_that_cannot_be_written_loses_neither_the_result_nor_the_other_files(run, monkeypatch):
    def measure_then_block(*arguments, measure=er.adversarial_distance, **options):
        Path("saved.json").mkdir()
        return measure(*arguments, **options)

    monkeypatch.setattr(er, "adversarial_distance", measure_then_block)
    done = run("distance line.npz data.npz --save saved.json --csv rows.csv")
    assert done.status == 2 and "Cannot write" in done.err
    assert "median l2 distance" in done.out and Path("rows.csv").exists()


@pytest.mark.parametrize("error", [ZeroDivisionError("a fault"), SystemExit(1)])
def test_a_crash_is_no_failed_gate(run, monkeypatch, error):
    def crash(*arguments, **options):
        raise error

    monkeypatch.setattr(er, "audit", crash)
    done = run("audit line.npz data.npz --budget 0.1 --min-robust-accuracy 0.5")
    assert done.status == 3 and "Error" in done.err


def test_labels_cannot_steer_the_terminal_or_outrun_its_encoding(run, monkeypatch):
    np.savez("odd.npz", x=[[0.1], [0.2]] * 2, y=["\x1b]0;title\x07caf\u00e9", "two\nlines\x9b2J"] * 2)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "ascii", write_through=True))
    assert run("ceiling odd.npz --budget 0.5").status == 0
    assert rb"\x1b]0;title\x07caf\xe9" in shown.getvalue() and rb"two\nlines\x9b2J" in shown.getvalue()
    assert "\x1b" not in repr(er.accuracy_ceiling(er.load_data("odd.npz"), budget=0.5))


@pytest.mark.parametrize("flags", ["--features r.toml --csv ./r.toml", "--csv=r.toml --features=r.toml"])
def test_no_input_is_written_over(run, flags):
    Path("r.toml").write_text("frozen = [0]")
    done = run(f"distance line.npz data.npz {flags}")
    assert done.status == 2 and "given twice" in done.err and Path("r.toml").read_text() == "frozen = [0]"
