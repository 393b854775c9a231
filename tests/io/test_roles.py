"""Which columns are features, in a frame and in its CSV file alike."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import elbowroom as er
from elbowroom._data import as_dataset

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")

RNG = np.random.default_rng(0)
N = 60
PLAIN = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])
LABELS = (PLAIN.a + RNG.normal(size=N) > 0).to_numpy().astype(int)
NO_FEATURES = {
    "id": np.arange(N) * 7,
    "patient_id": 500 + np.arange(N) // 2,
    "rownames": RNG.choice(9999, N, replace=False),
    "shuffled counter": RNG.permutation(N) + 1,
    "first counter": np.arange(N) + 1001,
    "counter in floats": np.arange(N) + 1.0,
    "email": [f"p{i}@example.org" for i in range(N)],
    "Notes": ["late", "paid"] * (N // 2),
    "outcome": np.where(LABELS, "left", "stayed"),
    "stayed": 1 - LABELS,
}


@pytest.fixture
def saved(tmp_path):
    def saved(frame, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return er.load_data(tmp_path / "t.csv", **options)

    return saved


@pytest.mark.parametrize("name", NO_FEATURES)
def test_ids_and_copies_of_the_label_are_left_out_but_kept_by_name(saved, name):
    frame = pd.DataFrame({name: NO_FEATURES[name]}).join(PLAIN)
    polars = pytest.importorskip("polars").DataFrame(frame.to_dict("list"))
    for data in (saved(frame.assign(label=LABELS)), as_dataset(frame, LABELS), as_dataset(polars, LABELS)):
        assert data.feature_names == ("a", "b") and name in data.notes[-1]
        assert data.take([9, 2]).column(name).tolist() == frame[name][[9, 2]].tolist()


def test_categories_and_measurements_that_resemble_ids_stay(saved):
    frame = PLAIN.assign(
        store_id=np.arange(N) % 5,
        index=RNG.normal(size=N),
        rank=np.arange(N, dtype=float),
        year=np.arange(N) + 1950,
        day=pd.date_range("2024-01-01", periods=N).astype(str),
    )
    assert saved(frame.assign(label=LABELS)).feature_names == tuple(frame)


@pytest.mark.parametrize("label", ["churn", None])
def test_frame_and_its_file_give_the_same_dataset(saved, label):
    frame = PLAIN.assign(
        id=np.arange(N),
        visits=RNG.integers(0, 9, N),
        pay=RNG.integers(0, 9, N).astype(float),
        gaps=pd.array([None, *RNG.integers(0, 9, N - 1)], "Int64"),
        member=RNG.random(N) < 0.5,
        job=RNG.choice(["clerk", "cook", None], N),
        **{label or "target": LABELS},
    )
    from_frame, from_file = as_dataset(frame, label), saved(frame, label=label)
    assert from_frame.fingerprint() == from_file.fingerprint()
    assert from_frame.row_names == from_file.row_names
    for data in (from_frame, from_file):
        assert data.labels.tolist() == LABELS.tolist()
        assert [column.name for column in data.columns if column.integer] == ["visits", "gaps"]
        assert pd.Series(data.column("job")).fillna("").tolist() == frame.job.fillna("").tolist()


@pytest.mark.parametrize(
    "content",
    [
        "n,pay,label\n1,2.0,0\n3,4.0,1\n",
        "n,pay,label\n1,2.0,0\n\n3,4.0,1\n",
        "n,pay,label\n1,2.0,0\n,,1\n3,4,1\n",
        "n,pay,label\n1,2.0,0\nNA,NA,1\n3,4,1\n",
        "n,pay,label\n1,2e3,0\n3,4e3,1\nSource: the bank\n",
        "n;pay;label\n1.000;1.000,0;0\n3;4,0;1\n",
    ],
)
def test_column_written_without_fractions_is_declared_an_integer(tmp_path, content):
    (tmp_path / "t.csv").write_text(content)
    assert [column.integer for column in er.load_data(tmp_path / "t.csv").columns] == [True, False]


@pytest.mark.parametrize(
    "columns", ["a sex b", "a sex b churn", "sex a b churn", "a churn b sex", "a b churn", "churn a class b"]
)
def test_ambiguous_label_is_refused(saved, columns):
    words = RNG.choice(["female", "male"], (2, N))
    frame = PLAIN.assign(sex=words[0], churn=LABELS, **{"class": words[1]})[columns.split()]
    with pytest.raises(er.InputError, match=r"could be the label.*label='none'"):
        saved(frame)
    assert saved(frame, label="none").feature_names == tuple(frame)


def test_labels_that_differ_in_case_are_refused_unless_they_are_an_alphabet(saved):
    labels = np.resize(["cat", "Cat.", "dog"], N)
    for read in (lambda: saved(PLAIN.assign(label=labels)), lambda: as_dataset(PLAIN.to_numpy(), labels)):
        with pytest.raises(er.InputError, match=r"'Cat\.' and 'cat'"):
            read()
    assert len(as_dataset(PLAIN, np.resize(list("abcdeABCDE"), N)).classes) == 10


@pytest.mark.parametrize("rescale", [None, "standard"])
@pytest.mark.parametrize("named", [True, False])
def test_model_that_was_fitted_with_an_id_gets_it_held_fixed(saved, named, rescale):
    frame = PLAIN.assign(id=np.arange(N))[["a", "id", "b"]]
    given = frame if named else frame.to_numpy()
    model = LogisticRegression().fit(given, LABELS)
    weights = model.coef_[0, [0, 2]] * (PLAIN.std(ddof=0) if rescale else 1)
    with pytest.warns(er.ElbowroomWarning, match="'id' .* unchanged"):
        found = er.adversarial_distance(model, saved(frame.assign(label=LABELS), rescale=rescale))
    assert found.distance == pytest.approx(abs(model.decision_function(given)) / np.linalg.norm(weights))


def test_id_that_a_model_needs_does_not_raise_the_ceiling():
    frame = pd.concat([PLAIN, PLAIN]).assign(id=np.arange(2 * N))
    labels = np.repeat([0, 1], N)
    found = er.audit(LogisticRegression().fit(frame, labels), frame, labels=labels, budget=0.1, effort=0.05)
    assert found.ceiling.ceiling.tolist() == [0.5]


def test_column_that_is_only_named_like_a_label_moves_if_the_model_takes_it():
    frame = PLAIN.rename(columns={"b": "target"})
    model = LogisticRegression().fit(frame, LABELS)
    expected = abs(model.decision_function(frame)) / np.linalg.norm(model.coef_)
    assert er.adversarial_distance(model, frame).distance == pytest.approx(expected)


def test_function_whose_columns_an_id_would_shift_is_refused():
    frame = PLAIN.assign(id=np.arange(N))[["id", "a", "b"]]
    with pytest.raises(er.InputError, match="both with and without 'id'"):
        er.adversarial_distance(lambda x: np.asarray(x)[:, 1] > 0, frame)


@pytest.mark.parametrize("dead", [0, 1e-12, 1e-4])
def test_dead_dimensions_of_an_embedding_are_no_codes_and_no_other_unit(tmp_path, dead):
    np.save(tmp_path / "x.npy", RNG.normal(size=(N, 40)) * np.repeat([1, dead], 20))
    with warnings.catch_warnings(action="error"):
        data = er.load_data(tmp_path / "x.npy")
        for features in (None, "auto"):
            found = er.adversarial_distance(er.LinearModel(np.ones(40)), data, features=features)
            assert found.distance == pytest.approx(abs(data.read().sum(axis=1)) / np.sqrt(40))


def test_several_columns_are_several_targets(saved):
    frame = PLAIN.assign(price=RNG.normal(size=N), rent=RNG.normal(size=N))
    names = ["rent", "price"]
    for data in (saved(frame, label=names), as_dataset(frame, names), as_dataset(PLAIN, frame[names])):
        assert data.feature_names == ("a", "b") and np.array_equal(data.labels, frame[names])
    with pytest.raises(er.InputError, match="no label in row 1"):
        as_dataset(PLAIN[:2], [[1.0, 2.0], [3.0, np.nan]])
