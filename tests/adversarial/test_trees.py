"""Trees and ensembles of them, against brute force."""

import itertools
import math

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import elbowroom as er
from elbowroom._norm import Norm


def nearest_cell(model, trees, row, p, lower=-np.inf, upper=np.inf):
    """Brute force: each feature stays, or goes to either side of one of its thresholds."""
    axes = []
    for feature, value in enumerate(row):
        cuts = np.concatenate([tree.tree_.threshold[tree.tree_.feature == feature] for tree in trees])
        axes.append(np.clip([value, *(cuts - 1e-6), *(cuts + 1e-6)], lower, upper))
    points = np.array(list(itertools.product(*axes)))
    flipped = model.predict(points) != model.predict(row[None])
    return Norm(p).length(points[flipped] - row).min(initial=np.inf)


@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
@pytest.mark.parametrize("bounds", [None, (0.3, 0.7)])
def test_one_tree_equals_brute_force(p, bounds):
    rng = np.random.default_rng(2)
    tree = DecisionTreeClassifier(max_depth=5, random_state=0)
    tree.fit(rng.uniform(0.2, 0.8, (200, 3)), rng.choice(3, 200))
    x = rng.uniform(0.3, 0.7, (10, 3))
    result = er.adversarial_distance(tree, x, norm=p, bounds=bounds)
    expected = [nearest_cell(tree, [tree], row, p, *(bounds or ())) for row in x]
    np.testing.assert_allclose(result.distance, expected, atol=1e-5)
    np.testing.assert_allclose(Norm(p).length(result.point - x), expected, atol=1e-5)
    assert (result.status == "exact").all() and (tree.predict(result.point) != tree.predict(x)).all()


@pytest.mark.parametrize("p", [1, 2, math.inf])
@pytest.mark.parametrize(
    ("view", "method", "slack"),
    [("predict_proba", "scores", 1.1), ("predict", "labels", 1.15)],
)
def test_a_forest_is_searched_to_near_its_optimum(p, view, method, slack):
    rng = np.random.default_rng(3)
    train = rng.random((300, 3))
    forest = RandomForestClassifier(7, max_depth=3, random_state=0)
    forest.fit(train, np.digitize(train.sum(axis=1), [1.3, 1.7]))
    x = rng.random((8, 3))
    result = er.adversarial_distance(
        forest if view is None else lambda z: getattr(forest, view)(z), x, norm=p
    )
    ratio = result.distance / [nearest_cell(forest, forest.estimators_, row, p) for row in x]
    assert result.method == method and (result.status == "upper bound").all()
    assert ratio.min() > 0.999 and ratio.mean() < slack
    assert (forest.predict(result.point) != forest.predict(x)).all()
