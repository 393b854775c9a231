"""Certified distances of every library's ensembles, against a walk over all the points that matter."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import elbowroom as er
from elbowroom._verify.trees import bracket, solve
from elbowroom._verify.trees.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning", "ignore:X does not have valid")
NORMS, JOBS = (1, 2, math.inf), ["clerk", "cook", "nurse", "pilot"]


def library(name, **options):
    if name == "xgboost":
        return pytest.importorskip(name).XGBClassifier(n_estimators=8, max_depth=3, enable_categorical=True)
    if name == "lightgbm":
        small = {"min_data_per_group": 5, "cat_smooth": 1, "verbose": -1, "n_jobs": 1}
        return pytest.importorskip(name).LGBMClassifier(
            n_estimators=8, num_leaves=7, learning_rate=0.5, **small
        )
    if name == "catboost":
        quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        return pytest.importorskip(name).CatBoostClassifier(iterations=8, depth=3, **quiet, **options)
    return {
        "tree": DecisionTreeClassifier(max_depth=7, random_state=0),
        "forest": ensemble.RandomForestClassifier(6, random_state=0),  # an even number, so votes tie
        "extra trees": ensemble.ExtraTreesClassifier(5, max_depth=5, random_state=0),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=8, learning_rate=0.5, random_state=0),
        "histogram": ensemble.HistGradientBoostingClassifier(max_iter=8, max_depth=3, learning_rate=0.5),
    }[name]


def numbers(n_classes, n=300):
    """Whole numbers from 0 to 5, so that every threshold is a multiple of a half."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 6, (n, 3)).astype(float)
    score = x @ [1, -0.7, 0.5] + np.sin(x[:, 0] * x[:, 1]) + rng.normal(0, 0.7, n)
    return x, np.digitize(score, np.quantile(score, np.arange(1, n_classes) / n_classes))


def table(n_classes):
    x, labels = numbers(n_classes)
    rng = np.random.default_rng(1)
    job, gaps = rng.integers(0, 4, len(x)), rng.random(len(x)) < 0.25
    frame = pd.DataFrame({"a": x[:, 0].astype(int), "job": pd.Categorical.from_codes(job, JOBS)})
    frame["b"], frame["c"] = np.where(gaps, np.nan, x[:, 1]), x[:, 2]
    return frame, np.where(gaps & (x[:, 0] > 2), 0, np.where((job % 2 == 0) & (x[:, 2] > 1), 1, labels))


def fitted_on_table(name, frame, labels):
    if name in ("xgboost", "lightgbm", "histogram"):
        return library(name).fit(frame, labels)
    if name == "catboost":
        return library(name, cat_features=["job"]).fit(frame, labels)
    filled = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    gaps = filled if name in ("boosting", "tree") else "passthrough"
    steps = make_column_transformer((OneHotEncoder(), ["job"]), (gaps, ["b", "a"]), remainder="passthrough")
    return make_pipeline(steps, library(name)).fit(frame, labels)


def continuous_sizes(model, row, bounds=(-1, 6)):
    """The changes to each point on either side of a threshold, and the class there."""
    sides = (np.arange(0, 5.5, 0.5)[:, None] + [-1e-6, 1e-6]).ravel()
    points = np.array(list(itertools.product(*(np.clip([value, *sides], *bounds) for value in row))))
    return points - row, np.ravel(model.predict(points))


def least(sizes, succeeded, p):
    return np.linalg.norm(sizes[succeeded], p, axis=1).min(initial=np.inf)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["forest", "boosting", "histogram", "xgboost", "lightgbm", "catboost"])
def test_continuous_features(name, n_classes):
    model, x = library(name).fit(*numbers(n_classes)), np.random.default_rng(2).uniform(0, 5, (5, 3))
    own, walks = np.ravel(model.predict(x)), [continuous_sizes(model, row) for row in x]
    for p in (*NORMS, 3.5):
        found = er.adversarial_distance(model, x, norm=p, certify=True)
        expected = [least(sizes, classes != k, p) for (sizes, classes), k in zip(walks, own, strict=True)]
        np.testing.assert_allclose(found.distance, expected, atol=1e-5)
        np.testing.assert_allclose(np.linalg.norm(found.point - x, p, axis=1), expected, atol=1e-5)
        assert (found.status == "exact").all() and (found.lower == found.distance).all()
        assert (np.ravel(model.predict(found.point)) != own).all()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "name", ["tree", "forest", "extra trees", "boosting", "histogram", "xgboost", "lightgbm", "catboost"]
)
def test_steps_units_gaps_and_categories(name, n_classes):
    frame, labels = table(n_classes)
    model, rows = fitted_on_table(name, frame, labels), frame[:8]
    assert 0 < rows.b.isna().sum() < len(rows)
    rules = er.Features(step={"a": 1, "b": 1, "c": 0.5}, unit={"b": 0.8}, swap={"job": 1.2})
    own, walks = np.ravel(model.predict(rows)), []
    for row in rows.itertuples():
        axes = range(-1, 7), JOBS, [np.nan] if np.isnan(row.b) else np.arange(-1.0, 7), np.arange(-1, 7, 0.5)
        points = pd.DataFrame(itertools.product(*axes), columns=frame.columns).astype(frame.dtypes)
        sizes = (
            points.a - row.a,
            1.2 * (points.job != row.job),
            (points.b - row.b).fillna(0) / 0.8,
            points.c - row.c,
        )
        walks.append((np.column_stack(sizes), np.ravel(model.predict(points))))
    for p in NORMS:
        found = er.adversarial_distance(model, rows, norm=p, features=rules, certify=True)
        expected = [least(sizes, classes != k, p) for (sizes, classes), k in zip(walks, own, strict=True)]
        np.testing.assert_allclose(found.distance, expected, rtol=1e-9)
        changed = found.changed_rows()
        assert (found.status == "exact").all() and (np.ravel(model.predict(changed)) != own).all()
        assert changed.b.isna().tolist() == rows.b.isna().tolist()


@pytest.mark.parametrize("p", NORMS)
def test_targets_bounds_and_frozen_features(p):
    model, x = library("forest").fit(*numbers(3)), np.random.default_rng(3).uniform(1, 4, (8, 3))
    target, expected = (model.predict(x) + 1) % 3, []
    for row, wanted in zip(x, target, strict=True):
        sizes, classes = continuous_sizes(model, row, (1, 4))
        expected.append(least(sizes, (classes == wanted) & (sizes[:, 0] == 0), p))
    options = {"bounds": (1, 4), "target": target, "features": er.Features(frozen=[0])}
    found = er.adversarial_distance(model, x, norm=p, certify=True, **options)
    assert 0 < np.isinf(expected).sum() < len(x)
    np.testing.assert_allclose(found.distance, expected, atol=1e-5)
    np.testing.assert_allclose(found.lower, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["tree", "boosting"])
def test_one_hot_groups(name):
    """The last row has no job, as after drop="first", which makes that a category too."""
    frame, labels = table(2)
    x = np.column_stack([frame.a, frame.c, pd.get_dummies(frame.job)]).astype(float)
    model, rows = library(name).fit(x, labels), np.vstack([x[:9], [4, 1, 0, 0, 0, 0]])
    rules = er.Features(step={0: 1, 1: 1}, one_hot=[[2, 3, 4, 5]], swap={2: 0.7})
    found = er.adversarial_distance(model, rows, norm=1, features=rules, certify=True)
    for row, distance, own in zip(rows, found.distance, model.predict(rows), strict=True):
        points = np.array([[a, c, *job] for a, c, job in itertools.product(range(6), range(6), np.eye(5, 4))])
        sizes = np.column_stack([points[:, :2] - row[:2], 0.7 * (points[:, 2:] != row[2:]).any(axis=1)])
        assert distance == pytest.approx(least(sizes, model.predict(points) != own, 1))
    assert (found.distance % 1 > 0).any()


@pytest.mark.parametrize("p", NORMS)
def test_budgets_are_decided_and_the_ball_is_closed(p):
    x, labels = numbers(3)
    model, rules = library("boosting").fit(x, labels), er.Features(step=1)
    options = {"norm": p, "features": rules, "certify": True}
    distance = er.adversarial_distance(model, x[:30], **options).distance
    budgets = [0.5, 1, 1.5, 2]
    found = er.robust_accuracy(model, x[:30], model.predict(x[:30]), budget=budgets, **options)
    assert (found.broken == (distance[:, None] <= budgets)).all() and (found.proved == ~found.broken).all()


@pytest.mark.parametrize("p", [*NORMS, 40])
def test_programs_that_are_split_agree_with_brute_force(p, monkeypatch):
    """A small model goes down the path of a large one, and no search does the work for the programs."""
    monkeypatch.setattr(bracket, "SETTINGS", Settings(first_branching=0, later_branching=0))
    monkeypatch.setattr(solve, "_search", lambda *arguments: None)
    model, x = library("boosting").fit(*numbers(3)), np.random.default_rng(5).uniform(0, 5, (6, 3))
    walks = [continuous_sizes(model, row) for row in x]
    expected = [
        least(sizes, classes != k, p) for (sizes, classes), k in zip(walks, model.predict(x), strict=True)
    ]
    found = er.adversarial_distance(model, x, norm=p, certify=True)
    np.testing.assert_allclose([found.lower, found.distance], [expected] * 2, atol=1e-5)


def test_a_proof_that_runs_out_of_time_keeps_a_true_bracket():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(400, 6))
    model = ensemble.GradientBoostingClassifier(n_estimators=25, random_state=0).fit(x, x.sum(axis=1) > 0)
    exact = er.adversarial_distance(model, x[:4], certify=True)
    cut = er.adversarial_distance(model, x[:4], certify=True, time_limit=1e-9, effort=0.1)
    assert (exact.status == "exact").all() and (cut.status == "upper bound").any()
    assert (cut.lower > 0).all() and (cut.lower <= exact.distance).all()
    assert (exact.distance <= cut.distance).all()
    assert np.array_equal(er.adversarial_distance(model, x[:4], certify=True).point, exact.point)
