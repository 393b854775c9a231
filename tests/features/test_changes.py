"""Points in the data's own terms."""

import numpy as np
import pandas as pd
import pytest

import elbowroom as er
from elbowroom._data import as_dataset
from elbowroom._measure.changes import Given
from elbowroom._spec import marked

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")

LOANS = pd.DataFrame(
    {
        "Income": [120, 90, 200],
        "Debt": [1.5, np.nan, 0.25],
        "Job": pd.Categorical(["fixed", "temp", "fixed"]),
    },
    index=[7, 3, 5],
)


def with_points(data, points, features):
    """A result for the rows, with these points in place of its own."""
    found = er.adversarial_distance(lambda x: np.zeros((len(x), 2)), data, features=features, effort=0.01)
    points = np.array(points, float)
    data = marked(data, found.rules)
    return type(found)(**vars(found) | {"point": points, "given": Given.of(data, points, None)})


def test_changes_are_told_in_the_tables_terms(tmp_path):
    data = as_dataset(LOANS)
    points = data.read() + np.array([[23, 0, 1], [-4, 0, 0], [np.nan] * 3])
    found = with_points(data, points, er.Features(step={"Income": 1}, unit={"Income": 46}, swap=1))
    expected = LOANS.assign(Income=[143, 86, 200], Job=pd.Categorical(["temp", "temp", "fixed"]))
    pd.testing.assert_frame_equal(found.changed_rows(), expected)
    found.save(tmp_path / "r.json", points=True)
    loaded = er.load_result(tmp_path / "r.json")
    pd.testing.assert_frame_equal(loaded.changed_rows(), expected.reset_index(drop=True))
    assert loaded.to_frame()["changes"].tolist() == [
        "Job fixed to temp; Income 120 to 143",
        "Income 90 to 86",
        "",
    ]
    # Squared lengths: the first row has 0.25 from Income and 1 from Job, and the second Income alone.
    assert loaded.feature_ranking().to_dict("index") == {
        "Income": pytest.approx({"share": 0.6, "changed": 1, "raised": 0.5, "lowered": 0.5}),
        "Job": pytest.approx({"share": 0.4, "changed": 0.5, "raised": 0, "lowered": 0}),
    }
    assert "use Income and Job most" in loaded.summary() and "Unit of 46: Income" in loaded.summary()


def test_images_come_back_as_bytes_where_they_fit():
    x = np.random.default_rng(0).integers(0, 250, (3, 2, 2), np.uint8)
    stepped = with_points(as_dataset(x), (x + 3) / 255, er.Features(step=1 / 255)).changed_rows()
    assert stepped.dtype == np.uint8 and np.array_equal(stepped, x + 3)
    assert with_points(as_dataset(x), (x + 0.5) / 255, None).changed_rows() == pytest.approx(x + 0.5)


def test_the_points_of_a_measurement_come_back_as_bytes():
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 256, (6, 3, 4, 4), np.uint8), rng.standard_normal(48)
    options = {"norm": "inf", "bounds": (0, 1), "features": er.Features(step=1 / 255)}
    changed = er.adversarial_distance(er.LinearModel(w, -w.sum() / 2), x, **options).changed_rows()
    before, after = ((v.reshape(6, -1) / 255 - 0.5) @ w for v in (x, changed))
    assert changed.dtype == np.uint8 and (before * after < 0).all()


def test_rescaled_steps_come_back_as_integers(tmp_path):
    LOANS.assign(label=0).to_csv(tmp_path / "t.csv", index=False)
    data = er.load_data(tmp_path / "t.csv", rescale="standard")
    rows = with_points(data, data.read() + np.array([23, 0, 0]) / data.spread, "auto").changed_rows()
    assert rows["Income"].dtype == np.int64 and rows["Income"].tolist() == [143, 113, 223]
    assert np.array_equal(rows["Debt"], LOANS["Debt"], equal_nan=True)


@pytest.mark.parametrize(
    ("features", "dtype"), [(er.Features(), float), (None, int), ("auto", int), (er.Features("Income"), int)]
)
def test_integers_are_widened_only_where_they_move_freely(features, dtype):
    seen = []
    found = er.adversarial_distance(
        lambda rows: (
            seen.append(rows["Income"].dtype) or (rows["Debt"].fillna(0) + rows["Income"] > 130).to_numpy()
        ),
        LOANS,
        features=features,
        effort=0.05,
    )
    assert seen[-1] == found.changed_rows()["Income"].dtype == dtype


def test_frozen_features_and_units_of_a_linear_model():
    w, x = np.array([3.0, -4.0, 2.0]), np.array([[2.0, -1.0, 0.5]])
    features = er.Features(frozen=[1], unit={2: 5})
    found = er.adversarial_distance(er.LinearModel(w), x, features=features)
    assert found.distance == pytest.approx(11 / np.hypot(3, 10))
    assert found.changed_rows()[0, 1] == -1 and found.changed_rows() @ w <= 0
    accuracy = er.robust_accuracy(er.LinearModel(w), x, [1], budget=[1.05, 1.06], features=features)
    assert accuracy.upper.tolist() == [1, 0] and "Frozen: column 1." in accuracy.summary()
