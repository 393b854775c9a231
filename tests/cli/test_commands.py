import json
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import elbowroom as er
from elbowroom._cli import data_commands
from elbowroom._limits.concentration import METHODS

Z = stats.norm.isf(0.015)


@pytest.mark.parametrize(("norm", "dual"), [("1", 4), ("2", 5), ("inf", 7)])
def test_distance(run, margin, norm, dual):
    result = run(f"distance line.npz data.npz --norm {norm} --json").json
    np.testing.assert_allclose(result["distance"], margin / dual)
    assert set(result["status"]) == {"exact"}


def test_distance_shows_robust_accuracy(run, margin):
    data = np.load("data.npz")
    right = (data["x"] @ [3, -4] > -0.5) == data["y"]
    assert f"{np.mean(right & (margin / 5 > 0.1)):.1%}" in run("distance line.npz data.npz --budget 1/10").out


def test_bounds_may_be_negative_or_files(run):
    np.save("upper.npy", [1, 5])
    bounds = run("distance line.npz data.npz --bounds -inf upper.npy --json").json["bounds"]
    assert (bounds["lower"], bounds["upper"]) == (["-inf"], [1, 5])


def test_gaussian_noises(run, margin):
    x = np.load("data.npz")["x"][:5]
    np.save("variances.npy", [0.8, 0.2])
    np.save("factor.npy", [[1.0], [0.0]])
    bright = np.where(x >= 0.03, x, 0)
    for options, variances in {
        "": [0.5, 0.5],
        "--covariance variances.npy": [0.8, 0.2],
        "--factor factor.npy": [1, 0],
        "--noise shot": x / x.sum(axis=1, keepdims=True),
        "--noise signal --signal-threshold 0.03": bright / bright.sum(axis=1, keepdims=True),
    }.items():
        result = run(f"noise line.npz data.npz --rows 5 --json {options}").json
        np.testing.assert_allclose(result["radius"], margin[:5] / Z / np.sqrt(np.dot(variances, [9, 16])))
        assert (np.array(result["bound_lower"]) < result["radius"]).all()


def test_uniform_noise(run, margin):
    result = run("noise line.npz data.npz --rows 3 --noise uniform --norm inf --json").json
    # 3 u + 4 v has a triangular tail: P(> t) = (7 - t)^2 / 96.
    np.testing.assert_allclose(result["radius"], margin[:3] / (7 - np.sqrt(96 * 0.015)), rtol=0.02)


def test_flip_probability(run, margin):
    result = run("noise line.npz data.npz --rows 4 --radius 1/2 --json").json
    np.testing.assert_allclose(result["flip_probability"], stats.norm.sf(margin[:4] / 0.5 / 12.5**0.5))


def test_data_commands_give_the_library_results(run):
    data = er.load_data("data.npz")
    for line, expected in {
        "concentration --risk 0.1 --budget 8/255 0.1 --repeats 2": er.concentration(
            data, risk=0.1, budget=[8 / 255, 0.1], repeats=2
        ),
        "concentration --risk 0.1 --budget 0.1 --curve --method half-space": er.concentration_curve(
            data, risk=0.1, budget=0.1
        ),
        "concentration --risk 0.1 --budget 0.1 --bounds -9 9": er.concentration(
            data, risk=0.1, budget=0.1, bounds=(-9, 9)
        ),
        "ceiling --budget 0.05 0.1 --norm 1": er.accuracy_ceiling(data, budget=[0.05, 0.1], norm=1),
    }.items():
        command, options = line.split(" ", 1)
        assert run(f"{command} data.npz {options} --json").json == json.loads(expected.to_json())


def test_the_help_lists_every_method():
    assert set(get_args(data_commands.Method)) == set(METHODS)


@pytest.mark.parametrize(
    "line",
    [
        "concentration data.npz --budget 0.1",
        "ceiling data.npz --budget 0.1",
        "distance line.npz data.npz",
        "noise line.npz data.npz --rows 30",
        "noise line.npz data.npz --rows 30 --radius 0.1",
        "quantization line.npz data.npz --rows 9 --dither",
        "flatness line.npz data.npz --rows 2 --eta 1",
        "audit line.npz data.npz --sample 9",
        "audit data.npz",
    ],
)
def test_results_are_printed_saved_drawn_and_shown_again(run, line):
    first = run(f"{line} --save r.json --csv r.csv --plot r.png")
    assert first.status == 0, first.err
    result = er.load_result("r.json")
    assert first.out.startswith(result.answer())
    details = result.summary().removeprefix(result.answer()).strip().splitlines()
    assert all(line in first.out for line in details)
    assert first.out.index(result.table().header[-1], len(result.answer())) < first.out.rindex(details[-1])
    assert "600 rows" in first.err
    assert len(pd.read_csv("r.csv")) == len(result.to_frame())
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")
    assert run("report r.json").out == first.out
    assert run("report r.json --json").out.strip() == Path("r.json").read_text()


def test_models_use_the_test_split_and_data_is_pooled(run):
    x = np.load("data.npz")["x"]
    np.savez("split.npz", x_train=x[:500], y_train=np.arange(500) % 2, x_test=x[500:], y_test=np.ones(100))
    for options, rows in {"": 100, "--split train": 500, "--split all": 600}.items():
        assert len(run(f"distance line.npz split.npz --json {options}").json["distance"]) == rows
    assert run("ceiling split.npz --budget 0 --json").json["n_rows"] == 600


def test_what_a_model_prints_stays_out_of_the_json(run, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("chatty.py").write_text("def model(x):\n    print('thinking')\n    return x\n")
    assert len(run("distance chatty:model data.npz --rows 1 --effort 0.1 --json").json["distance"]) == 1


def test_users_text_is_not_markup(run):
    Path("t.csv").write_text("a,label\n0.1,[red]x\n0.2,[/b]:smile:\n")
    shown = run("ceiling t.csv --budget 1").out
    assert "[red]x" in shown and "[/b]:smile:" in shown


def test_accuracy_at_the_budgets_as_typed(run, margin):
    x, y = (np.load("data.npz")[name] for name in "xy")
    right = (x @ [3, -4] > -0.5) == y
    assert f"right on {right.mean():.1%} of 600 rows" in run("accuracy line.npz data.npz").out
    done = run("accuracy line.npz data.npz --norm inf --budget 8/255 0.1 --save a.json --csv a.csv")
    assert f"exactly {np.mean(right & (margin > 7 * 8 / 255)):.1%} at 8/255" in done.out
    assert er.load_result("a.json").point is None and "at 8/255" in Path("a.csv").read_text()
    assert (
        np.shape(run("accuracy line.npz data.npz --budget 0.1 --json --save-points").json["point"]) == x.shape
    )
