import csv
import subprocess
import sys

import numpy as np
import pytest

import elbowroom as er

X = np.random.default_rng(0).normal(size=(400, 2))


def test_results_and_regions_load_in_a_fresh_process(tmp_path):
    region = er.concentration(X, risk=0.2, budget=0.1, norm=2, method="half-space").estimates[0].region
    region.save(tmp_path / "region.json")
    er.accuracy_ceiling([[0.5], [1.0]], [0, 1], budget=[0.1, 1], norm=2).save(tmp_path / "ceiling.json")
    code = (
        "from elbowroom import load_result as r; print(r('region.json').threshold, r('ceiling.json').ceiling)"
    )
    shown = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert shown.stdout.split() == [str(region.threshold), "[1.", "0.5]"]


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 1, "type": "Unknown"}'])
def test_other_json_is_refused(tmp_path, content):
    (tmp_path / "other.json").write_text(content)
    with pytest.raises(er.InputError, match=r"other\.json"):
        er.load_result(tmp_path / "other.json")


def test_text_cannot_become_a_formula(tmp_path):
    names = np.array(["=1+1", "@SUM(A1)", " -2", "caf\xe9,\r=3"])
    result = er.adversarial_distance(
        lambda x: names[(x[:, 0] > 0) + 2 * (x[:, 1] > 0)], X[:12], norm=2, effort=0.05
    )
    er.write_csv(result, tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["predicted"] for row in rows} == {"'=1+1", "'@SUM(A1)", "' -2", "caf\xe9,\r=3"}
    assert [(int(row["row"]), float(row["distance"])) for row in rows] == list(enumerate(result.distance))
