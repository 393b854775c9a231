"""A linear model stays exact behind affine steps, and is not called exact behind any others."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import elbowroom as er

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.random((80, 4)) * [1, 10, 100, 5] + 3, columns=list("abcd"))
LABELS = FRAME @ [10, -1, 0.1, 1] > 36
FILLED_AND_SCALED = make_pipeline(SimpleImputer(), pre.RobustScaler())


@pytest.mark.parametrize(
    "steps",
    [
        [pre.MinMaxScaler(), "passthrough", PCA(3, whiten=True)],
        [SimpleImputer(), pre.MaxAbsScaler(), SelectKBest(k=2)],
        [make_column_transformer((FILLED_AND_SCALED, ["c", "a"]), remainder="passthrough")],
        [make_column_transformer((PCA(1), slice("b", "d")), ("passthrough", [0, 1]))],
        [make_column_transformer((pre.StandardScaler(), make_column_selector("[ab]")), (PCA(), []))],
        [ColumnTransformer([("s", pre.StandardScaler(), slice(0, 3))], transformer_weights={"s": 3})],
    ],
)
def test_affine_steps(steps):
    model = make_pipeline(*steps, RidgeClassifier()).fit(FRAME, LABELS)
    scores = model.decision_function(FRAME)
    slopes = [model.decision_function(FRAME[:1] + step)[0] - scores[0] for step in np.eye(4)]
    found = er.adversarial_distance(model, FRAME)
    assert set(found.status) == {"exact"}
    np.testing.assert_allclose(found.distance, np.abs(scores) / np.linalg.norm(slopes), rtol=1e-6)


@pytest.mark.parametrize(
    "step",
    [pre.MinMaxScaler(clip=True), make_column_transformer((pre.FunctionTransformer(np.abs), ["a", "b"]))],
)
def test_steps_that_are_affine_only_on_the_data(step):
    model = make_pipeline(step, RidgeClassifier()).fit(FRAME, LABELS)
    assert er.adversarial_distance(model, FRAME[:1], effort=0.05).status.tolist() == ["upper bound"]


@pytest.mark.parametrize("last", ["linear", "tree"])
def test_a_missing_private_attribute_leaves_a_search(last):
    from sklearn.compose import ColumnTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.tree import DecisionTreeClassifier

    x = np.random.default_rng(0).standard_normal((40, 2))
    final = LogisticRegression() if last == "linear" else DecisionTreeClassifier(max_depth=1)
    model = make_pipeline(ColumnTransformer([("all", "passthrough", [0, 1])]), final).fit(x, x[:, 0] > 0)
    exact = er.adversarial_distance(model, x[:2])
    del model[0]._transformer_to_input_indices
    found = er.adversarial_distance(model, x[:2], effort=0.1)
    assert any("keeps them elsewhere" in note for note in found.notes)
    np.testing.assert_allclose(found.distance, exact.distance, rtol=0.05)
