"""The floor within an audit of a test split."""

import numpy as np
import pytest

import elbowroom as er
from elbowroom._cli import main


@pytest.fixture
def splits(tmp_path):
    """Two Gaussians in 30 dimensions. The first five test rows are training rows too."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=395)
    x = rng.normal(size=(395, 30)) + 0.3 * (2 * labels[:, None] - 1)
    np.savez(tmp_path / "rows.npz", x_train=x[:100], y_train=labels[:100], x_test=x[95:], y_test=labels[95:])
    return tmp_path / "rows.npz"


def test_it_trains_on_the_training_split_and_the_model_may_set_it(splits):
    test = er.load_data(splits, split="test")
    found = er.audit(er.LinearModel(np.ones(30)), test, budget=0.5, effort=0.5)
    assert found.floor.n_search == 100 and found.floor.rows.tolist() == list(range(5, 300))
    margins = (2 * test.labels - 1) * test.read().sum(axis=1) / np.sqrt(30)
    assert found.floor.floor[0] == np.mean(margins[5:] > 0.5) and found.floor.set_by == (found.model_name,)
    assert found.verdicts[0].lead.share < 0 and "sets the floor" in repr(found)
    pooled = er.audit(er.LinearModel(np.ones(30)), er.load_data(splits), budget=0.5, effort=0.1)
    assert pooled.floor.model_names == ()  # the model may have been fitted to these rows


def test_the_better_classifier_is_saved_as_the_answer_says(splits, tmp_path, capsys, monkeypatch):
    pytest.importorskip("onnxruntime")
    np.savez(tmp_path / "model.npz", weights=np.eye(30)[0], intercept=0.0)
    path = tmp_path / "better.onnx"
    words = ["audit", tmp_path / "model.npz", splits, "--budget", 0.5, "--effort", 0.5, "--save-floor", path]
    monkeypatch.setattr("sys.argv", ["elbowroom", *map(str, words)])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "--save-floor" in capsys.readouterr().out
    assert er.robust_accuracy(path, er.load_data(splits, split="test")).accuracy > 0.85
