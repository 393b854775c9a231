"""Boosters, their files, and trees or weights that are read exactly, or else not used."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import elbowroom as er

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning", "ignore:X does not have valid")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(240, 3)), columns=["a", "b b", "c"])
X = FRAME.to_numpy()
Y = (X @ [1, 0.5, 0] + RNG.normal(0, 0.5, len(X)) > 0).astype(int)
THREE = np.digitize(X @ [1, 0.5, 0], [-0.5, 0.5])
RAW = FRAME.assign(
    c=FRAME.c.mask(RNG.random(len(X)) < 0.2), town=RNG.choice(["Köln", "Oslo", "Rome"], len(X))
)
RAW_Y = Y ^ (RAW.town == "Oslo").to_numpy() * (X[:, 0] < 0.5)


def xgboost(**options):
    return pytest.importorskip("xgboost").XGBClassifier(**{"n_estimators": 4, "max_depth": 3} | options)


def lightgbm(**options):
    few = {"n_estimators": 4, "learning_rate": 0.5, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
    return pytest.importorskip("lightgbm").LGBMClassifier(**few | options)


def catboost(**options):
    few = {"iterations": 4, "depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return pytest.importorskip("catboost").CatBoostClassifier(**few | options)


def certified(model, rows, **options):
    found = er.adversarial_distance(model, rows, certify=True, **options)
    assert set(found.status) == {"exact"}, found.notes
    return found


def scanned(predict, value, steps):
    """The shortest of these steps that changes the prediction on one feature."""
    changed = np.ravel(predict((value + steps)[:, None])) != np.ravel(predict(np.array([[value]])))
    return np.abs(steps[changed]).min()


FORMATS = {
    "xgboost.json": xgboost,
    "xgboost.ubj": xgboost,
    "lightgbm.txt": lightgbm,
    "catboost.cbm": catboost,
    "catboost.json": catboost,
}


def saved(model, path):
    options = {"format": path.suffix[1:]} if path.stem == "catboost" else {}
    getattr(model, "booster_", model).save_model(str(path), **options)
    return path


@pytest.mark.parametrize("labels", [Y, THREE], ids=["two", "three"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_boosters_own_file_is_the_same_model_with_its_columns_matched(name, labels, tmp_path):
    model = FORMATS[name]().fit(FRAME, labels)
    found = certified(saved(model, tmp_path / name), FRAME[["c", "a", "b b"]][:6])
    assert found.predicted.tolist() == np.ravel(model.predict(FRAME[:6])).tolist()
    np.testing.assert_allclose(found.distance, certified(model, FRAME[:6]).distance)


@pytest.mark.parametrize("name", ["xgboost.ubj", "lightgbm.txt", "catboost.cbm"])
def test_words_from_a_csv_get_the_models_own_categories(name, tmp_path):
    typed = RAW.astype({"town": pd.CategoricalDtype(["Rome", "Oslo", "Köln"])})
    options = {"xgboost.ubj": {"enable_categorical": True}, "catboost.cbm": {"cat_features": ["town"]}}
    model = FORMATS[name](**options.get(name, {})).fit(typed, RAW_Y)
    RAW.assign(label=RAW_Y)[:30].to_csv(tmp_path / "rows.csv", index=False)
    data, rules = er.load_data(tmp_path / "rows.csv"), er.Features(swap={"town": 0.3})
    found = certified(saved(model, tmp_path / name), data, features=rules)
    assert (found.changed_rows().town != RAW.town[:30]).any()
    assert found.predicted.tolist() == model.predict(typed[:30]).tolist()
    assert (model.predict(found.changed_rows().astype(typed.dtypes)) != found.predicted).all()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 3], lambda data: b'{"a": 1}'])
def test_a_damaged_or_foreign_file_is_named(name, damage, tmp_path):
    path = saved(FORMATS[name]().fit(X, Y), tmp_path / name)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(er.InputError, match=name):
        er.load_model(path)


VARIANTS = {
    "dart": lambda: xgboost(booster="dart", rate_drop=0.5).fit(X, Y),
    "parallel trees": lambda: xgboost(num_parallel_tree=2, subsample=0.7).fit(X, THREE),
    "softmax": lambda: xgboost(objective="multi:softmax").fit(X, THREE),
    "raw logits": lambda: xgboost(objective="binary:logitraw").fit(X, Y),
    "hinge": lambda: xgboost(objective="binary:hinge").fit(X, Y),
    "early stopping": lambda: xgboost(n_estimators=40, early_stopping_rounds=2).fit(
        X[:150], Y[:150], eval_set=[(X[150:], Y[150:])], verbose=False
    ),
    "linear booster": lambda: xgboost(booster="gblinear", max_depth=None, early_stopping_rounds=2).fit(
        X, Y, eval_set=[(X, Y)], verbose=False
    ),
    "two-class multiclass": lambda: lightgbm(objective="multiclass", num_class=2).fit(X, Y),
    "one against all": lambda: lightgbm(objective="multiclassova").fit(X, THREE),
    "lightgbm forest": lambda: lightgbm(boosting_type="rf", subsample=0.6, subsample_freq=1).fit(X, Y),
    "depthwise": lambda: catboost(grow_policy="Depthwise").fit(X, THREE),
    "named classes": lambda: catboost().fit(X, np.array(["no", "yes"])[Y]),
    "quantiles": lambda: make_pipeline(pre.QuantileTransformer(n_quantiles=20), xgboost()).fit(X, Y),
    "power": lambda: make_pipeline(pre.PowerTransformer(), DecisionTreeClassifier()).fit(X, Y),
    "object columns": lambda: make_pipeline(
        SimpleImputer(strategy="most_frequent"), LogisticRegression()
    ).fit(X.astype(object), Y),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_are_exact(variant):
    model, steps = VARIANTS[variant](), np.arange(-6, 6, 1e-3)
    found = er.adversarial_distance(model, X[:3], certify=True, features=er.Features(frozen=[1, 2]))
    for row, lower in zip(X, found.lower, strict=False):
        own, classes = (np.ravel(model.predict(row + s[:, None] * [1, 0, 0])) for s in (np.zeros(1), steps))
        assert lower == pytest.approx(np.abs(steps[classes != own]).min(initial=np.inf), abs=1e-3)
    assert (found.lower == found.distance).all()


@pytest.mark.parametrize("build", [DecisionTreeClassifier, xgboost, lightgbm, catboost])
def test_each_library_compares_in_its_own_precision(build):
    times = 1.7e9 + 500.0 * np.arange(80)[:, None]
    model, rows = build().fit(times, np.arange(80) > 39), times[39] + np.array([[-70.0], [110], [333], [600]])
    found = certified(model, rows)
    expected = [scanned(model.predict, value, np.arange(-2000, 2000, 0.25)) for value in rows[:, 0]]
    np.testing.assert_allclose([found.distance, np.abs(found.point - rows)[:, 0]], [expected] * 2, atol=0.26)


@pytest.mark.parametrize(
    ("build", "missing"), [(lambda: lightgbm(zero_as_missing=True), 0), (lambda: xgboost(missing=-1), -1)]
)
def test_a_number_that_stands_for_a_missing_value(build, missing):
    x = np.append(np.full(60, missing), np.linspace(-3.01, 9, 300))[:, None]
    model = build().fit(x, (x[:, 0] == missing) | (x[:, 0] > 7))
    found = certified(model, missing + np.array([[-0.5], [1.5]]))
    np.testing.assert_allclose(found.distance, [0.5, 1.5], atol=1e-6)
    assert model.predict(found.point).all()


def test_xgboost_takes_what_a_sparse_matrix_omits_as_missing():
    steps = make_column_transformer(
        (pre.OneHotEncoder(), ["town"]), remainder="passthrough", sparse_threshold=1
    )
    frame = RAW[["town", "a"]].assign(a=RAW.a.round())
    model = make_pipeline(steps, xgboost()).fit(frame, frame.a == 0)
    rows = frame[frame.a != 0][:8]
    np.testing.assert_allclose(certified(model, rows).distance, rows.a.abs())


@pytest.mark.parametrize("unknown", ["ignore", "error"])
@pytest.mark.parametrize("rescale", [None, "standard"])
def test_numbers_that_a_pipeline_encodes(unknown, rescale, tmp_path):
    frame = pd.DataFrame({"deck": RNG.integers(1, 4, len(X)), "a": X[:, 0]})
    steps = make_column_transformer(
        (pre.OneHotEncoder(handle_unknown=unknown), ["deck"]), remainder="passthrough"
    )
    model = make_pipeline(steps, DecisionTreeClassifier()).fit(frame, frame.deck == 2)
    frame[:9].to_csv(tmp_path / "rows.csv", index=False)
    rules = er.Features(step={"deck": 1}, unit={"deck": 1})
    found = certified(
        model, er.load_data(tmp_path / "rows.csv", rescale=rescale), features=rules, bounds=None
    )
    np.testing.assert_allclose(found.distance, 1)


def test_rescaling_keeps_a_split_at_zero_exact(tmp_path):
    x = np.random.default_rng(1).integers(0, 4, (90, 6)).astype(float)
    model = lightgbm(min_child_samples=3).fit(x, (x > 0).sum(axis=1) > 4)
    np.save(tmp_path / "x.npy", x)
    data = er.load_data(tmp_path / "x.npy", rescale="standard")
    found, plain = (
        er.adversarial_distance(
            model, rows, norm=1, certify=True, features=er.Features(frozen=[0, 1], unit=1)
        )
        for rows in (data.take(slice(20)), x[:20])
    )
    np.testing.assert_allclose([found.lower, found.distance], [plain.distance] * 2, atol=1e-9)


@pytest.mark.parametrize(
    "build", [DecisionTreeClassifier, ensemble.RandomForestClassifier, xgboost, lightgbm]
)
def test_trees_stay_exact_under_a_threshold(build):
    model = build(**({"max_depth": 3} | ({} if build is DecisionTreeClassifier else {"n_estimators": 5})))
    model.fit(X[:, :1], Y)
    found, steps = certified(er.load_model(model, threshold=0.3), X[:5, :1]), np.arange(-4, 4, 1e-3)
    expected = [scanned(lambda x: model.predict_proba(x)[:, 1] > 0.3, value, steps) for value in X[:5, 0]]
    np.testing.assert_allclose(found.distance, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["linear", "forest", "xgboost", "lightgbm", "catboost"])
def test_a_regressor_is_named_and_is_exact_at_a_threshold(name):
    quiet = {"catboost": {"verbose": 0, "allow_writing_files": False}, "lightgbm": {"verbose": -1}}
    kinds = {"xgboost": "XGBRegressor", "lightgbm": "LGBMRegressor", "catboost": "CatBoostRegressor"}
    kind = (
        getattr(pytest.importorskip(name), kinds[name]) if name in kinds else ensemble.RandomForestRegressor
    )
    model = LinearRegression() if name == "linear" else kind(n_estimators=4, **quiet.get(name, {}))
    model.fit(X[:, :1], 50 + 10 * X[:, 0])
    with pytest.raises(er.InputError, match="regressor"):
        er.adversarial_distance(model, X[:3, :1])
    expected = [scanned(lambda x: model.predict(x) > 51, value, np.arange(-4, 4, 1e-3)) for value in X[:3, 0]]
    np.testing.assert_allclose(
        certified(er.load_model(model, threshold=51), X[:3, :1]).distance, expected, atol=1e-3
    )


@pytest.mark.parametrize("build", [lambda: ensemble.RandomForestClassifier(3), xgboost])
def test_a_multi_label_model_is_named_and_one_label_is_exact(build):
    model = build().fit(X, np.column_stack([X[:, 1] > 0, Y]).astype(int))
    with pytest.raises(er.InputError, match="multi-label"):
        er.adversarial_distance(model, X[:3])
    found = certified(er.load_model(model, column=1, threshold=0.5), X[:4])
    assert (model.predict(found.point)[:, 1] != model.predict(X[:4])[:, 1]).all()


def test_a_linear_model_is_exact_on_a_raw_table():
    filled = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    steps = make_column_transformer((pre.OneHotEncoder(drop="first"), ["town"]), (filled, ["c", "a", "b b"]))
    model, rows = make_pipeline(steps, LogisticRegression()).fit(RAW, RAW_Y), RAW[:20]
    scores = model.decision_function(rows)
    slopes = [model.decision_function(rows.assign(**{name: rows[name] + 1})) - scores for name in FRAME]
    found = er.adversarial_distance(model, rows)
    assert set(found.status) == {"exact"} and rows.c.isna().any()
    np.testing.assert_allclose(found.distance, np.abs(scores) / np.linalg.norm(slopes, axis=0))


class Overruled(DecisionTreeClassifier):
    def predict(self, x):
        return np.where(np.asarray(x)[:, 2] > 1.8, 0, super().predict(x))


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: make_pipeline(PCA(), DecisionTreeClassifier()), "has a PCA"),
        (lambda: make_pipeline(pre.PolynomialFeatures(), LogisticRegression()), "PolynomialFeatures"),
        (lambda: lightgbm(linear_tree=True), "linear models"),
        (lambda: Overruled(max_depth=2), "differ from the model|do not decide"),
    ],
)
def test_what_cannot_be_read_is_searched_with_a_note(build, reason):
    found = er.adversarial_distance(build().fit(X, Y), X[:40:20], certify=True, effort=0.05)
    assert set(found.status) == {"upper bound"} and not found.lower.any()
    assert pd.Series(found.notes).str.contains(reason).any()
