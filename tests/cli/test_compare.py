from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _worse(run):
    np.savez("worse.npz", coef=[[3.0, -4.0]], intercept=[1.2])


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("line.npz worse.npz data.npz --budget 0.1", 0, "The new model is worse"),
        ("line.npz worse.npz data.npz --budget 0.1 --max-drop 0.02", 1, "The gate fails: the rows show"),
        ("worse.npz line.npz data.npz --max-drop 0.02", 0, "The gate passes"),
        ("line.npz line.npz data.npz --max-drop 0.02 --rows 50", 1, "about 190 like these"),
    ],
)
def test_the_gate_sets_the_exit_status(run, line, status, words):
    finished = run(f"compare {line}")
    assert finished.status == status and words in finished.out.splitlines()[0]


def test_a_failed_gate_is_on_the_page_which_can_be_rebuilt(run):
    flags = "--budget 0.1 --snr-db 10 --max-drop 0.02 --save c.json --report a.html"
    assert run(f"compare line.npz worse.npz data.npz {flags}").status == 1
    assert "Gate failed" in Path("a.html").read_text(encoding="utf-8")
    assert run("report c.json --report b.html").status == 0
    assert Path("b.html").read_bytes() == Path("a.html").read_bytes()


def test_many_figures_fit_in_twenty_lines_of_a_terminal(run, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    flags = "--budget 1/255 0.02 0.05 0.1 0.2 --snr-db 30 20 10 0 --norm 2 --bounds 0 1 --max-drop 0.1"
    lines = run(f"compare line.npz worse.npz data.npz {flags}").out.splitlines()
    assert 15 < len(lines) <= 20


def test_accuracy_is_shown_by_a_column_and_balanced(run, margin):
    data = np.load("data.npz")
    region = np.resize(["north", "south"], 600)
    pd.DataFrame(data["x"], columns=["a", "b"]).assign(region=region, label=data["y"]).to_csv(
        "d.csv", index=False
    )
    kept = ((data["x"] @ [3, -4] > -0.5) == data["y"]) & (margin / 5 > 0.1)
    south = np.mean([kept[(region == "south") & (data["y"] == k)].mean() for k in (0, 1)])
    finished = run("accuracy line.npz d.csv --drop region --budget 0.1 --noise-sd 0.1 --by region --balanced")
    robust, noisy = (line.split() for line in finished.out.splitlines() if line.startswith(" south"))
    assert robust[4] == f"{south:.1%}" and noisy[1:4] == ["sd", "0.1", "300"]
    assert "has no column 'area'" in run("accuracy line.npz d.csv --drop region --by area").err
