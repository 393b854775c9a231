"""Tables with words, dates and gaps reach the model as their user has them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from elbowroom import InputError, adversarial_distance, load_data
from elbowroom._data import as_dataset
from elbowroom._models import bind

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")

PLAIN = {
    "age": [31, 45, 27, 52, 38],
    "income": [1.5, np.nan, 3.25, 0.1, 2.0],
    "job": ["fixed", "freelance", np.nan, "fixed", "café"],
    "owner": [True, False, True, True, False],
    "opened": pd.to_datetime(["2024-01-31", "2023-05-01", None, "2024-01-31", "2020-02-29"]),
}


def received(data, accepts=lambda table: True):
    """What a function is called with, for the data's own rows."""
    calls = []

    def model(table):
        assert accepts(table)
        calls.append(table)
        return np.full((len(table), 2), 0.5)

    bind(model, data).predict(data.read())
    return calls[-1]


def test_pandas_frame_arrives_with_its_types():
    frame = pd.DataFrame(PLAIN).assign(
        grade=pd.Categorical(["b", "a", None, "b", "a"], ["c", "b", "a"], ordered=True),
        branch=pd.Categorical([30, 10, 10, 20, 30]),
        band=pd.cut(PLAIN["age"], [0, 30, 60]),
        postcode=["02134", "10001", "02134", "94110", "10001"],
        mark=pd.Series(["x", None, "y", "x", "x"], dtype=object),
        agreed=pd.array([True, None, False, True, True], "boolean"),
        rate=np.float32([0.1, 0.2, 0.3, 0.4, 0.5]),
        seen=pd.date_range("2024-03-30 01:02:03.000004", periods=5, tz="Europe/Paris"),
        children=pd.array([0, 2, None, 1, 1], "Int64"),
    )
    widened = frame.astype({"age": float, "children": float})
    pd.testing.assert_frame_equal(
        received(as_dataset(frame.set_axis([9, 3, 3, 1, 0]))), widened, check_exact=True
    )


def test_polars_frame_arrives_with_its_types():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(
        {
            "income": [1.5, None, 3.0],
            "job": ["b", None, "a"],
            "home": pl.Series(["rent", "own", None], dtype=pl.Categorical),
            "grade": pl.Series(["b", "a", "b"], dtype=pl.Enum(["c", "b", "a"])),
            "owner": [True, None, False],
            "day": pl.Series(["2024-01-31", None, "2020-02-29"]).str.to_date(),
            "time": pl.Series(["2024-01-31 10:00:01", None, "2020-02-29 00:00:00"]).str.to_datetime(),
        }
    )
    got = received(as_dataset(frame))
    assert got.schema == frame.schema and got.equals(frame)
    in_pandas = received(as_dataset(frame), lambda table: isinstance(table, pd.DataFrame))
    assert in_pandas["job"].tolist() == ["b", None, "a"] and in_pandas["grade"].dtype == "category"


@pytest.mark.parametrize("rescale", [None, "standard"])
@pytest.mark.parametrize(
    ("kind", "needs"), [("csv", "pandas"), ("parquet", "pyarrow"), ("excel", "openpyxl")]
)
def test_file_arrives_as_pandas_reads_it(tmp_path, kind, needs, rescale):
    pytest.importorskip(needs)
    path = tmp_path / f"t.{kind.replace('excel', 'xlsx')}"
    getattr(pd.DataFrame(PLAIN).assign(label=[0, 1, 0, 1, 1]), f"to_{kind}")(path, index=False)
    expected = getattr(pd, f"read_{kind}")(path).drop(columns="label").astype({"age": float})
    pd.testing.assert_frame_equal(received(load_data(path, rescale=rescale)), expected, check_exact=True)


def test_empty_rows_footers_and_grouped_digits_leave_the_types_alone(tmp_path):
    (tmp_path / "t.csv").write_text(
        'n,pay,rate,job,label\n1,"1,200",0.5,a,0\n\n2,900,1.5,b,1\n\nSource: the bank\n'
    )
    assert [column.dtype for column in load_data(tmp_path / "t.csv").columns][:3] == [
        "int64",
        "int64",
        "float64",
    ]


def test_cells_that_are_lists_are_refused(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"a": [1.5, 2.5], "tags": [[1, 2], [3]]})
    frame.assign(label=0).to_parquet(tmp_path / "t.parquet")
    for read in (lambda: as_dataset(frame), lambda: load_data(tmp_path / "t.parquet")):
        with pytest.raises(InputError, match=r"'tags'.* one number, word or date"):
            read()


def test_dates_in_text_are_parsed_for_a_model_that_needs_dates(tmp_path):
    pd.DataFrame(PLAIN).assign(label=0).to_csv(tmp_path / "t.csv", index=False)
    got = received(load_data(tmp_path / "t.csv"), lambda table: table["opened"].dt is not None)
    assert got["opened"].dt.year.tolist()[:2] == [2024, 2023]


def test_text_keeps_codes_as_words(tmp_path):
    (tmp_path / "t.csv").write_text("a,zip,kids,label\n1.5,02134,0,0\n2.5,10001,3+,1\n3.5,02134,1,1\n")
    with pytest.raises(InputError, match=r"'3\+' in line 3, column 'kids'.*text"):
        load_data(tmp_path / "t.csv")
    got = received(load_data(tmp_path / "t.csv", text=["zip", "kids"]))
    assert (got["zip"].tolist(), got["kids"].tolist()) == (["02134", "10001", "02134"], ["0", "3+", "1"])


def test_pooled_files_share_their_words(tmp_path):
    (tmp_path / "train.csv").write_text("a,job,label\n1.5,b,0\n2.5,c,1\n")
    (tmp_path / "test.csv").write_text("a,job,label\n,a,0\n4.5,b,1\n")
    data = load_data(tmp_path)
    assert received(data)["job"].tolist() == ["b", "c", "a", "b"]
    assert data.columns[0].gap == "line 2, column 'a' of test.csv"


def test_pipeline_without_an_imputer_is_told_where_the_gap_is():
    frame = pd.DataFrame(PLAIN)[["job", "age", "income"]]
    steps = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression()).fit(frame.fillna({"income": 1}), [0, 1, 0, 1, 1])
    with pytest.raises(InputError, match=r"empty cell .* row 1, column 'income'"):
        adversarial_distance(model, frame)


def test_nan_in_an_array_reaches_a_model_that_takes_it():
    x = np.random.default_rng(0).normal(size=(120, 3))
    x[::3, 0] = np.nan
    model = HistGradientBoostingClassifier(max_iter=5).fit(x, np.isnan(x[:, 0]) | (x[:, 1] > 1))
    assert adversarial_distance(model, x[:4], effort=0.1).predicted.tolist() == model.predict(x[:4]).tolist()
    with pytest.raises(InputError, match="row 0, column 0"):
        adversarial_distance(lambda rows: (rows[:, 0] > 0).astype(int), x[:4])


@pytest.mark.parametrize("rescale", ["standard", "minmax"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rescaling_hands_back_every_value_that_did_not_move(tmp_path, rescale, dtype):
    x = np.random.default_rng(1).normal(3, 7, (300, 4))
    x[:, 0] = np.arange(300) % 7
    np.save(tmp_path / "x.npy", x)
    data, calls = load_data(tmp_path / "x.npy", rescale=rescale), []
    moved = (data.read() + np.array([0, 0, 0, 0.123])).astype(dtype)
    bind(lambda rows: calls.append(np.asarray(rows)) or np.full((len(rows), 2), 0.5), data).predict(moved)
    assert np.array_equal(calls[-1][:, :3].astype(dtype), x[:, :3].astype(dtype))
    assert calls[-1][:, 3] == pytest.approx(x[:, 3] + 0.123 * data.spread[3], abs=1e-4)
