"""Weights and trees change class where the user's own `predict` does, whatever its link or its cut."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import elbowroom as er

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
Y = (X @ [2, -1, 0.5, 0] + RNG.normal(0, 1, len(X)) > 0).astype(int)


def cutting_at(kind, cut):
    class Cautious(kind):
        def predict(self, x):
            return (self.predict_proba(x)[:, 1] > cut).astype(int)

    return Cautious


@pytest.mark.parametrize(("cut", "n_rows"), [(0.4, 50), (0.499, 1), (0.501, 5)])
def test_a_linear_model_is_exact_at_its_own_cut(cut, n_rows):
    model = cutting_at(LogisticRegression, cut)().fit(X, Y)
    found = er.adversarial_distance(model, X[:n_rows])
    truth = np.abs(model.decision_function(X[:n_rows]) - special.logit(cut)) / np.linalg.norm(model.coef_)
    np.testing.assert_allclose([found.lower, found.distance], [truth, truth], rtol=1e-7)


def test_trees_are_exact_at_their_own_cut():
    model = cutting_at(GradientBoostingClassifier, 0.47)(n_estimators=20, random_state=0).fit(X[:, :1], Y)
    rows, steps = X[:40, :1], np.arange(-4, 4, 1e-3)
    found = er.adversarial_distance(model, rows)
    for row, own, lower in zip(rows, model.predict(rows), found.lower, strict=True):
        assert lower == pytest.approx(
            np.abs(steps[model.predict(row + steps[:, None]) != own]).min(), abs=1e-3
        )


def test_a_predict_that_no_one_cut_explains_proves_nothing():
    class Uneven(LogisticRegression):
        def predict(self, x):
            return (self.decision_function(x) > 0.05 * x[:, 3]).astype(int)

    found = er.adversarial_distance(Uneven().fit(X, Y), X[:3], effort=0.05)
    assert not found.lower.any() and np.isfinite(found.distance).all()


@pytest.mark.parametrize("threshold", [0.2, 0.9])
def test_a_threshold_is_put_on_the_models_own_link(threshold):
    model = SGDClassifier(loss="modified_huber", random_state=0).fit(X, Y)
    rows = X[np.abs(model.decision_function(X)) > 1][:6]  # their probabilities are all 0 or 1
    found = er.adversarial_distance(er.load_model(model, threshold=threshold), rows)
    truth = np.abs(model.decision_function(rows) - (2 * threshold - 1)) / np.linalg.norm(model.coef_)
    np.testing.assert_allclose([found.lower, found.distance], [truth, truth], rtol=1e-7)


@pytest.mark.parametrize("towns", [["Arles", "Nîmes", "Sète"], ["東京", "大阪", "京都"], ["Pau", "Rezé"]])
def test_xgboost_with_accented_categories(towns):
    town = pd.Categorical(RNG.choice(towns, len(X)), categories=towns)
    frame = pd.DataFrame({"a": X[:, 0], "town": town})
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=4, enable_categorical=True)
    model.fit(frame, (frame.town == towns[-1]) ^ (frame.a > 1))
    rules = er.Features(swap=0.3)
    found = er.adversarial_distance(model, frame[:20], features=rules)
    assert found.predicted.tolist() == model.predict(frame[:20]).tolist() and set(found.status) == {"exact"}
    assert (model.predict(found.changed_rows()) != found.predicted).all()
    words = frame[:20].astype({"town": object})
    if towns[-1][0].isascii():
        np.testing.assert_allclose(er.adversarial_distance(model, words, features=rules).lower, found.lower)
    else:  # more than the last name is lost
        with pytest.raises(er.InputError, match="accented"):
            er.adversarial_distance(model, words, features=rules)


def test_a_file_with_raw_logits_predicts_as_the_class_that_saved_it(tmp_path):
    model = (
        pytest.importorskip("xgboost").XGBClassifier(objective="binary:logitraw", n_estimators=4).fit(X, Y)
    )
    model.save_model(tmp_path / "model.json")
    found = er.adversarial_distance(tmp_path / "model.json", X[:40])
    assert found.predicted.tolist() == model.predict(X[:40]).tolist()
    assert (model.predict(found.point) != found.predicted).all()


@pytest.mark.parametrize("kind", ["linear", "trees", "function"])
def test_memory_is_linear_in_a_columns_categories(kind):
    n = 5000  # a square of these takes 200 MB
    frame = pd.DataFrame({"a": RNG.normal(size=n), "shop": pd.Categorical([f"s{k}" for k in range(n)])})
    last = LogisticRegression() if kind == "linear" else GradientBoostingClassifier(n_estimators=3)
    steps = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = make_pipeline(steps, last).fit(frame, frame.a + RNG.normal(size=n) > 0)
    if kind == "function":
        model = lambda rows: np.where(rows.shop == "s77", 1, rows.a > 9)  # noqa: E731
    tracemalloc.start()
    found = er.adversarial_distance(model, frame[:2], features=er.Features(swap=0.5), effort=0.02)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert found.distance.tolist() == [0.5, 0.5] if kind == "function" else set(found.status) == {"exact"}
