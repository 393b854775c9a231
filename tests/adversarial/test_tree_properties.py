"""Random tiny ensembles of every library, against the model's own answer at every allowed point."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import elbowroom as er
from elbowroom._data import as_dataset
from elbowroom._models import bind
from elbowroom._verify.trees import bracket, solve
from elbowroom._verify.trees.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning", "ignore:X does not have valid")
TOP, NORMS = 7, (0, 1, 2, math.inf)
GRID = np.array(list(itertools.product(range(TOP + 1), repeat=3)), float)
LIBRARIES = ["forest", "boosting", "histogram", "xgboost", "lightgbm", "catboost"]
STEPS = {"features": er.Features(step=1, unit=1), "bounds": (0, TOP)}


def estimator(name, task, rng):
    """`task` is "Classifier" or "Regressor"."""
    n, leaf = int(rng.choice([2, 4, 6])), int(rng.choice([1, 2]))
    if name == "xgboost":
        return getattr(pytest.importorskip(name), f"XGB{task}")(n_estimators=n, max_depth=3, learning_rate=1)
    if name == "lightgbm":
        options = {"min_child_samples": 2, "num_leaves": 8, "learning_rate": 1, "verbose": -1, "n_jobs": 1}
        return getattr(pytest.importorskip(name), f"LGBM{task}")(n_estimators=n, **options)
    if name == "catboost":
        options = {"depth": 3, "learning_rate": 1, "verbose": 0, "allow_writing_files": False}
        return getattr(pytest.importorskip(name), f"CatBoost{task}")(iterations=n, thread_count=1, **options)
    if name == "histogram":
        return getattr(ensemble, f"HistGradientBoosting{task}")(
            max_iter=n, min_samples_leaf=2, learning_rate=0.7
        )
    if name == "boosting":
        return getattr(ensemble, f"GradientBoosting{task}")(n_estimators=n, learning_rate=1, random_state=0)
    return getattr(ensemble, f"RandomForest{task}")(n, min_samples_leaf=leaf, random_state=0)


def random_case(name, task, seed):
    """A model behind a random pipeline, the way its user holds a table, and some rows with their signal."""
    rng = np.random.default_rng([seed, LIBRARIES.index(name)])
    dtype, as_frame = rng.choice([np.float32, np.float64]), rng.random() < 0.5
    scalers = [[], [StandardScaler()], [MinMaxScaler()]][rng.integers(3)]

    def held(x):
        return pd.DataFrame(x.astype(dtype), columns=list("abc")) if as_frame else x.astype(dtype)

    x = GRID[rng.integers(len(GRID), size=40)]  # few rows, so that cuts fall on whole numbers
    signal = np.sin(x @ rng.normal(size=3) * 0.5) + rng.normal(0, 0.5, len(x))
    return make_pipeline(*scalers, estimator(name, task, rng)), held, x, signal


def true_distances(failed, rows, p):
    """`failed` is (rows, points of the grid)."""
    return np.where(failed, np.linalg.norm(GRID - rows[:, None], p, axis=2), np.inf).min(axis=1)


def assert_exact(model, given, failed, rows, p, **options):
    found = er.adversarial_distance(model, given, norm=p, **STEPS, **options)
    truth = true_distances(failed, rows, p)
    np.testing.assert_allclose([found.lower, found.distance], [truth, truth], rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", LIBRARIES)
def test_classes(name, seed):
    model, held, x, signal = random_case(name, "Classifier", seed)
    labels = np.digitize(signal, [-0.3, 0.4] if seed % 2 else [0])
    model.fit(held(x), labels)
    rows = GRID[seed::53]
    answers, own = (np.ravel(model.predict(held(points))) for points in (GRID, rows))
    assert_exact(model, held(rows), answers != own[:, None], rows, NORMS[seed % 4])
    wanted = np.tile(answers == 1, (len(rows), 1))
    assert_exact(model, held(rows), wanted, rows, NORMS[(seed + 1) % 4], target=1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", LIBRARIES)
def test_values_with_ties_and_a_huge_outlier(name, seed):
    model, held, x, signal = random_case(name, "Regressor", seed)
    prices = np.rint(10 + 4 * signal)
    prices[0] = 1e8 if seed % 2 else prices[0]
    model.fit(held(x), prices)
    rows = GRID[seed::71]
    values, own = (np.float64(model.predict(held(points))) for points in (GRID, rows))
    moved = (values > own[:, None] + 2) | (values < own[:, None] - 2)
    assert_exact(er.load_model(model, tolerance=2), held(rows), moved, rows, NORMS[seed % 4])
    crossed = (values > 10) != (own[:, None] > 10)
    assert_exact(er.load_model(model, threshold=10), held(rows), crossed, rows, NORMS[(seed + 2) % 4])


@pytest.mark.parametrize("name", ["forest", "xgboost"])
def test_several_outputs_and_tags(name):
    regressor, held, x, signal = random_case(name, "Regressor", 5)
    targets, rows = np.column_stack([signal, x[:, 0] - x[:, 1]]), GRID[::71]
    regressor.fit(held(x), targets)
    apart = np.abs(np.float64(regressor.predict(held(GRID))) - regressor.predict(held(rows))[:, None])
    moved = (apart > [0.9, 2.2]).any(axis=2)
    assert_exact(er.load_model(regressor, tolerance=[0.9, 2.2]), held(rows), moved, rows, 2)
    tagger = random_case(name, "Classifier", 5)[0].fit(held(x), (targets > 0).astype(int))
    flipped = (tagger.predict(held(GRID)) != tagger.predict(held(rows))[:, None]).any(axis=2)
    assert_exact(er.load_model(tagger, decision="each"), held(rows), flipped, rows, 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("programs", [False, True])
def test_the_proofs_alone_settle_a_forests_ties(seed, programs, monkeypatch):
    monkeypatch.setattr(solve, "_search", lambda *arguments: None)
    if programs:
        monkeypatch.setattr(bracket, "SETTINGS", Settings(first_branching=0, later_branching=0))
    model, held, x, signal = random_case("forest", "Classifier", 10 + seed)
    model.fit(held(x), signal > 0)
    rows = GRID[seed::101]
    failed = model.predict(held(GRID)) != model.predict(held(rows))[:, None]
    assert_exact(model, held(rows), failed, rows, NORMS[seed % 4])


@pytest.mark.parametrize("name", LIBRARIES)
def test_noisy_rows_get_the_models_own_answers_from_the_trees(name):
    model, held, x, signal = random_case(name, "Classifier", 1)
    bound = bind(model.fit(held(x), np.digitize(signal, [-0.3, 0.4])), as_dataset(held(x)))
    points = np.vstack([GRID, GRID + 0.5, np.random.default_rng(0).normal(3, 3, (500, 3))])
    points[:, 1] = np.where(name == "boosting", 2, points[:, 1])  # a frozen column takes a path of its own
    failure = bound.criterion.failure_set(bound, np.array([1]))
    quick = failure.contains(bound.answers_against(points, failure)[None])[0]
    assert np.array_equal(quick, np.ravel(model.predict(held(points))) != 1) and 0 < quick.mean() < 1


def test_any_cap_on_work_leaves_a_true_bracket():
    x = GRID[np.random.default_rng(0).integers(len(GRID), size=400)]
    model = ensemble.GradientBoostingClassifier(n_estimators=30, max_depth=4, random_state=0)
    model.fit(x, np.sin(x @ [0.3, 0.2, -0.25]) > 0.9)
    rows, open_rows = GRID[::43], []
    truth = true_distances(model.predict(GRID) != model.predict(rows)[:, None], rows, 2)
    for effort in (1e-4, 2e-3, 4e-3, 1):
        found = er.adversarial_distance(model, rows, effort=effort, **STEPS)
        assert (found.lower <= truth * (1 + 1e-9)).all() and (truth <= found.distance * (1 + 1e-9)).all()
        open_rows.append(np.sum(found.lower < found.distance))
        at = er.robust_accuracy(model, rows, model.predict(rows), budget=[1, 2, 3], effort=effort, **STEPS)
        within = truth[:, None] <= [1, 2, 3]
        assert not (at.proved & within).any() and not (at.broken & ~within).any()
    assert open_rows[0] > 0 == open_rows[-1] and (at.proved == ~within).all()


def test_a_float32_table_gets_points_that_hold_in_float32():
    x = np.random.default_rng(0).normal(1000, 1, (200, 2)).astype(np.float32)
    frame = pd.DataFrame({"a": x[:, 0], "b": np.float64(x[:, 1])}).astype({"b": np.float32})
    forest = ensemble.RandomForestClassifier(5, random_state=0)
    model = make_pipeline(StandardScaler(), forest).fit(frame, x.sum(axis=1) > 2000)
    changed = er.adversarial_distance(model, frame[:30]).changed_rows()
    assert (changed.dtypes == np.float32).all() and (
        model.predict(changed) != model.predict(frame[:30])
    ).all()


def catboost_with_combinations():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, TOP + 1, (600, 2)).astype(float), columns=["a", "b"])
    frame["job"], frame["town"] = rng.choice(list("pqrs"), len(frame)), rng.choice(list("xyz"), len(frame))
    labels = (frame.job.isin(["p", "q"]) ^ (frame.town == "x") ^ (frame.a > 3)) | (frame.b > 6)
    # CatBoost makes combinations by default only from 200 trees on.
    options = {"iterations": 25, "depth": 4, "max_ctr_complexity": 4, "allow_writing_files": False}
    model = pytest.importorskip("catboost").CatBoostClassifier(verbose=0, thread_count=1, **options)
    return model.fit(frame, labels.astype(int), cat_features=["job", "town"]), frame


@pytest.mark.parametrize("swap", [None, 2.5])
def test_catboosts_combinations_of_categories(swap):
    model, frame = catboost_with_combinations()
    rules = er.Features(step={"a": 1, "b": 1}, unit=1, swap=swap)
    found = er.adversarial_distance(model, frame[:8], features=rules, effort=0.1)
    points = pd.DataFrame(
        itertools.product(range(TOP + 1), range(TOP + 1), "pqrs", "xyz"), columns=frame.columns
    )
    truth = []
    for row, own in zip(frame[:8].itertuples(), model.predict(frame[:8]), strict=True):
        swaps = [np.where(points[name] != getattr(row, name), swap or np.inf, 0) for name in ("job", "town")]
        lengths = np.linalg.norm([points.a - row.a, points.b - row.b, *swaps], axis=0)
        truth.append(lengths[model.predict(points) != own].min())
    np.testing.assert_allclose(found.distance, truth)
    np.testing.assert_allclose(found.lower, np.minimum(truth, swap or np.inf))
    assert bind(model, as_dataset(frame)).trees.joint_columns == (2, 3)
