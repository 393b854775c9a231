"""Independent tags and anomaly detectors."""

import numpy as np
import pytest
from scipy import special
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import LocalOutlierFactor
from sklearn.neural_network import MLPClassifier
from sklearn.svm import OneClassSVM

import elbowroom as er

RNG = np.random.default_rng(0)
W, X = RNG.standard_normal((4, 5)), RNG.standard_normal((60, 5))
TAGS = (X @ W.T > 0).astype(int)
TRUTH = (np.abs(X @ W.T) / np.linalg.norm(W, axis=1)).min(axis=1)


def sigmoids(x):
    return special.expit(x @ W.T)


def test_a_linear_tagger_is_as_far_as_its_nearest_tag():
    found = er.adversarial_distance(er.load_model(er.LinearModel(W), decision="each"), X)
    assert found.distance == pytest.approx(TRUTH)
    assert np.array_equal(found.predicted, TAGS)
    assert (found.reached != TAGS).any(axis=1).all()


def test_sigmoids_are_cut_at_the_threshold():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(5, 4, bias=False)
    layer.weight.data = torch.tensor(W, dtype=torch.float32)
    model = er.load_model(torch.nn.Sequential(layer, torch.nn.Sigmoid()), decision="each", threshold=0.7)
    truth = (np.abs(X @ W.T - special.logit(0.7)) / np.linalg.norm(W, axis=1)).min(axis=1)
    assert er.adversarial_distance(model, X[:8], effort=0.3).distance == pytest.approx(truth[:8], rel=0.01)


def test_a_row_is_right_only_in_every_tag():
    labels = TAGS.copy()
    labels[:6, 2] ^= 1
    found = er.robust_accuracy(er.load_model(er.LinearModel(W), decision="each"), X, labels, budget=0.2)
    assert found.accuracy == 0.9
    assert found.upper[0] == np.sum(TRUTH[6:] > 0.2) / len(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        OneVsRestClassifier(LogisticRegression()),
        MultiOutputClassifier(LogisticRegression()),
        RandomForestClassifier(4, random_state=0),
        MLPClassifier(8, max_iter=50, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_multi_label_estimators_go_by_their_own_predict(estimator):
    estimator.fit(X, TAGS)
    with pytest.raises(er.InputError, match="each"):
        er.adversarial_distance(estimator, X[:3])
    found = er.adversarial_distance(er.load_model(estimator, decision="each"), X[:3], effort=0.1)
    assert np.array_equal(found.predicted, estimator.predict(X[:3]))
    assert (estimator.predict(found.point) != found.predicted).any(axis=1).all()


def test_sigmoids_are_refused_until_their_meaning_is_known():
    with pytest.raises(er.InputError, match=r"each.*max"):
        er.adversarial_distance(sigmoids, X)
    classes = (X @ W.T).argmax(axis=1)
    assert er.robust_accuracy(sigmoids, X, classes).accuracy == 1
    found = er.adversarial_distance(er.load_model(sigmoids, decision="max"), X[:2], effort=0.05)
    assert np.array_equal(found.predicted, classes[:2])


def test_rows_of_labels_are_refused_for_classes():
    with pytest.raises(er.InputError, match="one label a row"):
        er.robust_accuracy(er.LinearModel(W), X, TAGS)


@pytest.mark.parametrize(
    "detector",
    [IsolationForest(n_estimators=5, random_state=0), OneClassSVM(), LocalOutlierFactor(novelty=True)],
)
def test_an_anomaly_detector_goes_by_its_own_predict(detector):
    detector.fit(X[:, :2])
    rows = X[:3, :2] / 2
    found = er.adversarial_distance(detector, rows, effort=0.2)
    assert np.array_equal(found.predicted, detector.predict(rows))
    assert np.array_equal(detector.predict(found.point), -found.predicted)


def test_a_linear_detector_is_exact():
    detector = OneClassSVM(kernel="linear").fit(X + 3)
    truth = np.abs(detector.decision_function(X + 3.1)) / np.linalg.norm(detector.coef_)
    assert er.adversarial_distance(detector, X + 3.1).lower == pytest.approx(truth)


@pytest.mark.parametrize("anomaly", [0, 1])
def test_labels_of_0_and_1_are_never_guessed_for_a_detector(anomaly):
    detector = OneClassSVM(nu=0.2).fit(X)
    own = detector.predict(X)
    assert er.robust_accuracy(detector, X, own).accuracy == 1
    with pytest.raises(er.InputError, match="-1 for an anomaly"):
        er.robust_accuracy(detector, X, np.where(own < 0, anomaly, 1 - anomaly))


def test_a_score_that_never_crosses_zero_is_refused():
    detector = IsolationForest(n_estimators=5, random_state=0).fit(X)
    with pytest.raises(er.InputError, match="threshold"):
        er.adversarial_distance(detector.score_samples, X[:2])
