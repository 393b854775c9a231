"""Points from outside, and the points that a result gives back."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import elbowroom as er
from elbowroom._cli import main

RNG = np.random.default_rng(0)
X, LABELS = 0.3 + 0.4 * RNG.random((6, 5)), np.zeros(6, int)
NEEDLES = X + 0.1 * RNG.choice([-1, 1], X.shape)
OPTIONS = {"norm": "inf", "bounds": (0, 1), "effort": 0.01}


def haystack(x):
    """Class 1 only at a needle beside each row, which no search can find; and far away."""
    x = np.asarray(x)
    return ((np.abs(x[:, None] - NEEDLES).max(axis=2).min(axis=1) < 1e-3) | (x[:, 0] > 0.99)).astype(int)


def test_candidates_are_checked_and_then_counted():
    candidates = NEEDLES.copy()
    candidates[1] = np.nan  # none
    candidates[2] += 0.01  # a miss
    candidates[3] = X[3] + 3 * (NEEDLES[3] - X[3]) / 2  # too long, but it passes the needle
    candidates[4, 0] = 7  # it succeeds, but far outside the bounds and the budget
    plain = er.robust_accuracy(haystack, X, LABELS, budget=[0.09, 0.1], **OPTIONS)
    found = er.robust_accuracy(haystack, X, LABELS, budget=[0.09, 0.1], candidates=candidates, **OPTIONS)
    assert plain.upper.tolist() == [1, 1] and not found.broken[:, 0].any()
    assert found.broken[:, 1].tolist() == [True, False, False, True, False, True]
    assert set(found.found_by[found.broken[:, 1]]) == {"candidate"}
    assert "broke 3 rows" in found.notes[-1] and "allowed point: 1." in found.notes[-1]
    x_adv = found.changed_rows()
    assert np.abs(x_adv - X).max() <= 0.1 and (haystack(x_adv) == found.broken[:, 1]).all()
    assert (found.changed_rows(budget=0.09) == X).all()


def test_a_candidate_cannot_change_a_frozen_feature():
    rules = er.Features(frozen=[0])
    found = er.robust_accuracy(haystack, X, LABELS, budget=0.1, candidates=NEEDLES, features=rules, **OPTIONS)
    assert found.upper[0] == 1


def test_candidates_may_be_a_frame_with_other_columns_too():
    frame = pd.DataFrame(X, columns=list("abcde")).assign(label=LABELS)
    candidates = pd.DataFrame(NEEDLES, columns=list("abcde")).assign(label=LABELS).iloc[:, ::-1]
    assert (
        er.robust_accuracy(haystack, frame, "label", budget=0.1, candidates=candidates, **OPTIONS).upper == 0
    )


@pytest.mark.parametrize("white", [1, 255])
def test_the_candidates_of_8_bit_images_may_be_levels_or_shares(white):
    images = RNG.integers(50, 200, (3, 4, 4), np.uint8)
    needles = (images + 8 * RNG.choice([-1, 1], images.shape)) / 255

    def model(x):
        x = x.reshape(len(x), 1, 16)
        return ((np.abs(x - needles.reshape(3, 16)).max(axis=2).min(axis=1) < 1e-3) | (x[:, 0, 0] > 0.99)) * 1

    found = er.robust_accuracy(
        model, images, [0, 0, 0], budget="8/255", candidates=needles * white, **OPTIONS
    )
    assert found.upper[0] == 0


def test_candidates_need_the_shape_of_the_rows_and_a_budget():
    with pytest.raises(er.InputError, match=r"shape \(5, 5\).*\(6, 5\)"):
        er.robust_accuracy(haystack, X, LABELS, budget=0.1, candidates=NEEDLES[1:])
    with pytest.raises(er.InputError, match="budget"):
        er.robust_accuracy(haystack, X, LABELS, candidates=NEEDLES)


def test_the_command_takes_a_file_of_candidates(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("rows.npz", x=X, y=LABELS)
    np.save("points.npy", NEEDLES)
    flags = ["--norm", "inf", "--budget", "0.1", "--effort", "0.01", "--candidates", "points.npy"]
    monkeypatch.setattr("sys.argv", ["elbowroom", "accuracy", f"{__name__}:haystack", "rows.npz", *flags])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "broke 6 rows" in " ".join("".join(capsys.readouterr()).split())


@pytest.mark.parametrize("labelled", [False, True])
def test_a_table_of_candidates_may_lack_the_label(tmp_path, monkeypatch, capsys, labelled):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=list("abcde")).assign(kind=LABELS).to_csv("rows.csv", index=False)
    points = pd.DataFrame(NEEDLES, columns=list("abcde"))
    if labelled:
        points["kind"] = LABELS
    points.to_csv("points.csv", index=False)
    flags = ["--label=kind", "--norm=inf", "--budget=0.1", "--effort=0.01", "--candidates=points.csv"]
    monkeypatch.setattr("sys.argv", ["elbowroom", "accuracy", f"{__name__}:haystack", "rows.csv", *flags])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "broke 6 rows" in " ".join("".join(capsys.readouterr()).split())


def test_a_tensor_comes_back_as_a_tensor_that_fits_the_model():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(5, 8), torch.nn.Dropout(), torch.nn.ReLU(), torch.nn.Linear(8, 3)
    )
    x = torch.randn(12, 5)
    labels = network.eval()(x).argmax(1)
    found = er.robust_accuracy(network.train(), x, labels, budget=[0.5, 1], effort=0.1)
    assert "is in training mode" in " ".join(found.notes) and network.training
    assert 0 < found.upper[1] < found.upper[0] and f"elbowroom {er.__version__}" in found.protocol
    for budget, broken in zip(found.budget, found.broken.T, strict=True):
        x_adv = found.changed_rows(budget=budget)
        assert x_adv.dtype == x.dtype and (x_adv - x).norm(dim=1).max() <= budget
        assert (network.eval()(x_adv).argmax(1) != labels).tolist() == broken.tolist()
    assert "training" not in " ".join(er.robust_accuracy(network, x, labels).notes)


def test_points_that_do_not_fit_in_memory_go_to_disk():
    images = RNG.integers(0, 256, (20, 4, 4), np.uint8)
    old, new = (er.LinearModel(w, -w.sum() / 2) for w in RNG.standard_normal(16) + RNG.random((2, 16)))
    labels = er.adversarial_distance(old, images).predicted
    held, spilled = (er.compare(old, new, images, labels, budget=0.2, memory=m).new for m in (None, 1000))
    assert isinstance(spilled.point, np.memmap) and not isinstance(held.point, np.memmap)
    assert 0 < held.upper[0] < held.accuracy < 1
    np.testing.assert_array_equal(spilled.point, held.point)
    np.testing.assert_array_equal(spilled.changed_rows(), held.changed_rows())


@pytest.mark.parametrize("question", ["distance", "candidates", "random", "rescaled"])
def test_every_question_gives_the_same_answer_from_disk(question, monkeypatch):
    monkeypatch.setattr(er.Dataset.slices, "__defaults__", (2**18, 8))
    monkeypatch.setattr(er.Dataset.blocks, "__defaults__", (2**18, np.float64))
    monkeypatch.setattr("elbowroom._measure.candidates.BLOCK_BYTES", 2**18)
    weights = RNG.standard_normal(128)
    x = RNG.standard_normal((300, 128))
    labels = (x @ weights > 0).astype(int)
    model, options = er.LinearModel(weights), {"labels": labels, "budget": 0.5}
    if question == "candidates":
        options["candidates"] = x + 0.01
    if question == "random":
        model, options["effort"] = er.load_model(lambda rows: rows @ weights > 0, random=True), 0.01
    if question == "rescaled":
        x = er.Dataset(x / 2, offset=np.zeros(128), spread=np.full(128, 2.0))
    measure = er.adversarial_distance if question == "distance" else partial(er.robust_accuracy, **options)
    held, spilled = (measure(model, x, memory=memory) for memory in (None, 1000))
    assert isinstance(spilled.point, np.memmap) and not isinstance(held.point, np.memmap)
    np.testing.assert_array_equal(spilled.distance, held.distance)
    np.testing.assert_array_equal(spilled.changed_rows(), held.changed_rows())
    if question == "distance":
        assert isinstance(spilled.normal, np.memmap)
        np.testing.assert_array_equal(spilled.normal, held.normal)
