"""A booster's file with a bad index is refused before its library can follow it."""

import json
import re

import numpy as np
import pytest

import elbowroom as er
from elbowroom._models.adapters.booster_files import check_indices

X = np.random.default_rng(0).standard_normal((90, 3))
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 1)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize(
    "options",
    [
        {"tree_method": "exact", "gamma": 5},  # which leaves pruned nodes behind
        {"booster": "dart"},
        {"booster": "gblinear"},
        {"multi_strategy": "multi_output_tree"},
    ],
)
def test_what_xgboost_writes_passes(options, suffix, tmp_path):
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=2, n_jobs=1, **options).fit(X, Y)
    model.save_model(path := tmp_path / f"m.{suffix}")
    check_indices(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(er.InputError, match="Cannot load"):
        er.load_model(path)


@pytest.mark.parametrize(
    ("field", "value"), [("left_children", 2**30), ("right_children", 0), ("split_indices", 3)]
)
def test_a_bad_xgboost_tree(field, value, tmp_path):
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=1, n_jobs=1).fit(X, Y).get_booster()
    saved = json.loads(booster.save_raw("json"))
    saved["learner"]["gradient_booster"]["model"]["trees"][0][field][0] = value
    (tmp_path / "m.json").write_text(json.dumps(saved))
    binary = booster.save_raw("ubj")
    first = binary.index(field.encode()) + len(field) + len("[$l#L") + 8
    binary[first : first + 4] = value.to_bytes(4, "big")
    (tmp_path / "m.ubj").write_bytes(binary)
    for name in ("m.json", "m.ubj"):
        with pytest.raises(er.InputError, match=f"a tree .* {value},"):
            er.load_model(tmp_path / name)


@pytest.mark.parametrize("line", ["left_child=900000", "right_child=-900000", "split_feature=3"])
def test_a_bad_lightgbm_tree(line, tmp_path):
    model = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=1, n_jobs=1, verbose=-1).fit(X, Y)
    text = model.booster_.model_to_string()
    (tmp_path / "m.txt").write_text(re.sub(line.partition("=")[0] + r"=\S+", line, text, count=1))
    with pytest.raises(er.InputError, match="a tree"):
        er.load_model(tmp_path / "m.txt")
