from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("measure data.npz", "measure"),
        ("concentration data.npz", "--budget"),
        ("concentration data.npz --budget 8/0", "8/0"),
        ("concentration data.npz --budget -1", "at least 0"),
        ("concentration data.npz --budget 1 --risk 5", "write 0.05"),
        ("concentration data.npz --budget 1 --norm 0.5", "p >= 1"),
        ("concentration data.npz --budget 1 --method best", "half-space"),
        ("concentration data.npz --budget 1 --soft-labels data.npz", "--soft-labels needs a .npy"),
        ("concentration data.npz --budget 1 --curve --min-uncertainty 0.1", "--curve"),
        ("concentration missing.npy --budget 1", "missing.npy"),
        ("ceiling data.npz --budget 1 --memory lots", "500MB"),
        ("ceiling data.npz --budget 1 --workers 2 --scheduler x", "only one"),
        ("ceiling data.npz --budget 1 --rows 0", "--rows"),
        ("distance missing.onnx data.npz", "missing.onnx"),
        ("distance line.npz data.npz --bounds 0 0.5", "outside the bounds"),
        ("distance line.npz data.npz --bounds 0", "--bounds"),
        ("distance line.npz data.npz --seed -1", "seed"),
        ("distance line.npz data.npz --plot a.doc", ".png"),
        ("distance missing.onnx data.npz --save nowhere/a.json", "Cannot write nowhere/a.json"),
        ("noise line.npz data.npz --norm inf", "--noise uniform"),
        ("noise line.npz data.npz --noise signal", "--signal-threshold"),
        ("noise line.npz data.npz --noise shot --covariance a.npy", "--noise gaussian"),
        ("noise line.npz data.npz --radius 1 --flip-probability 0.1", "--radius"),
        ("audit line.npz data.npz --min-robust-accuracy 0.5", "--budget"),
        ("audit line.npz data.npz --budget 1 --min-robust-accuracy 50", "0 to 1"),
        ("audit line.npz data.npz --clip", "--bounds"),
        ("audit missing.onnx data.npz --report nowhere/r.html", "Cannot write nowhere/r.html"),
        ("report data.npz", "saved by elbowroom"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(run, line, cause):
    finished = run(line)
    assert (finished.status, finished.out) == (2, "")
    assert cause in finished.err.splitlines()[-1]


def test_an_input_is_never_overwritten(run):
    before = Path("data.npz").read_bytes()
    assert run("distance line.npz data.npz --csv ./data.npz").status == 2
    assert Path("data.npz").read_bytes() == before


def test_a_report_needs_audits(run):
    run("ceiling data.npz --budget 0.1 --save c.json")
    assert "what `audit` or `compare` saved" in run("report c.json --report r.html").err
