"""What outputs mean: thresholds, several outputs, kinds of task, and the order and names of classes."""

import collections
import warnings

import numpy as np
import pytest
from scipy import special
from sklearn import ensemble, linear_model, naive_bayes, svm, tree

import elbowroom as er
from elbowroom._models import Differentiable, bind, low_accuracy
from elbowroom._models.labels import match_labels
from elbowroom._spec import OtherClass

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((200, 4)), RNG.standard_normal((4, 3))
Y = (X @ W[:, 0] + RNG.standard_normal(200) > 0).astype(int)
CLASSES = (X @ W).argmax(axis=1)

pytestmark = pytest.mark.filterwarnings("error::elbowroom.ElbowroomWarning")


def predictions(model, labels=None, **options):
    classifier = bind(er.load_model(model, **options), er.Dataset(X, labels))
    return np.array(classifier.decode(classifier.predict(X)).tolist())


def torch_model(last):
    torch = pytest.importorskip("torch")
    weights = torch.tensor(W)
    return lambda x: last(torch.matmul(x, weights))


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier(loss="modified_huber", alpha=1, random_state=0),
        ensemble.RandomForestClassifier(10, random_state=0),  # some rows are at the threshold
        ensemble.GradientBoostingClassifier(n_estimators=8, loss="exponential"),
        ensemble.HistGradientBoostingClassifier(max_iter=8),
        ensemble.AdaBoostClassifier(n_estimators=8),
        naive_bayes.GaussianNB(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_threshold_is_a_probability(estimator):
    estimator.fit(X, np.array(["no", "yes"])[Y])
    expected = np.where(estimator.predict_proba(X)[:, 1] > 0.3, "yes", "no")
    assert (expected != estimator.predict(X)).any()
    assert (predictions(estimator, threshold=0.3) == expected).all()


@pytest.mark.parametrize(("threshold", "cut"), [(0.3, special.logit(0.3)), (1.5, 1.5), (0, 0)])
def test_a_threshold_keeps_a_linear_model_exact(threshold, cut):
    model = linear_model.LogisticRegression().fit(X, Y)
    found = er.adversarial_distance(er.load_model(model, threshold=threshold), X[:20])
    assert set(found.status) == {"exact"}
    np.testing.assert_allclose(
        found.distance, np.abs(model.decision_function(X[:20]) - cut) / np.linalg.norm(model.coef_)
    )


def test_a_threshold_keeps_a_tree_exact():
    x = X[:, :1]
    model, grid = tree.DecisionTreeClassifier(max_depth=3, random_state=0).fit(x, Y), np.arange(-4, 4, 1e-4)
    above = model.predict_proba(grid[:, None])[:, 1] > 0.7
    found = er.adversarial_distance(er.load_model(model, threshold=0.7), x[:20])
    scanned = [
        np.abs(grid - v)[above != own].min() for v, own in zip(x[:20, 0], found.predicted, strict=True)
    ]
    assert set(found.status) == {"exact"}
    np.testing.assert_allclose(found.distance, scanned, atol=2e-4)


def test_without_probabilities_a_threshold_cuts_the_score_and_says_so():
    model = svm.LinearSVC().fit(X, Y)
    found = er.adversarial_distance(er.load_model(model, threshold=0.3), X)
    assert (found.predicted == (model.decision_function(X) > 0.3)).all()
    assert any("raw score" in note for note in found.notes)


@pytest.mark.parametrize("last", ["softmax", "log_softmax"])
@pytest.mark.parametrize("column", [None, 0])
def test_a_threshold_on_a_saturated_softmax_of_two_classes(column, last):
    model = er.load_model(
        torch_model(lambda z: getattr(200 * z[:, :2], last)(1)), threshold=0.01, column=column
    )
    slope = 200 * (W[:, 1] - W[:, 0]) * (1 if column is None else -1)
    margin = X[:6] @ slope - special.logit(0.01)
    found = er.adversarial_distance(model, X[:6], effort=0.2)
    np.testing.assert_allclose(found.distance, np.abs(margin) / np.linalg.norm(slope), rtol=1e-3)
    assert (found.predicted == ((margin > 0) == (column is None))).all()


@pytest.mark.parametrize("column", [0, "no", 1])
def test_either_class_of_a_binary_model_can_be_cut(column):
    model, own = linear_model.LogisticRegression().fit(X, np.array(["no", "yes"])[Y]), int(column == 1)
    chosen = predictions(model, column=column, threshold=0.3) == model.classes_[own]
    assert (chosen == (model.predict_proba(X)[:, own] > 0.3)).all()


def test_one_class_of_several_is_chosen_by_name():
    model = linear_model.LogisticRegression().fit(X, np.array(["ant", "bee", "cat"])[CLASSES])
    assert (predictions(model, column="bee", threshold=0.2) == (model.predict_proba(X)[:, 1] > 0.2)).all()
    with pytest.raises(er.InputError, match=r"has 3. Say which with column"):
        predictions(model, threshold=0.2)
    with pytest.raises(er.InputError, match="columns are: ant, bee, cat"):
        predictions(model, column=3, threshold=0.2)


def test_a_columns_classes_are_not_matched_to_other_labels():
    model = er.load_model(er.LinearModel(W.T), column=2, threshold=0)
    with pytest.warns(er.ElbowroomWarning, match="accuracy is not measured"):
        assert er.adversarial_distance(model, X, labels=CLASSES).correct is None
    assert er.adversarial_distance(model, X, labels=X @ W[:, 2] > 0).correct.all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "labels alone"),
        ({"decision": "min"}, "labels alone"),
        ({"decision": "least"}, "max, min"),
        ({"column": 1}, "threshold=0.5"),
        ({"model_output": 1}, "one output"),
        ({"model_output": 1.5}, "name, or a position"),
        ({"threshold": "inf"}, "finite"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(er.InputError, match=message):
        predictions(lambda x: np.where(x[:, 0] > 0, "a", "b"), **options)


Named = collections.namedtuple("Named", ["embedding", "output"])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x, z: {"features": x, "logits": z},
        lambda x, z: {"aux_logits": -z, "head": z, "loss": None},
        lambda x, z: Named(x, z),
        lambda x, z: [z],
        lambda x, z: list(z),  # one answer for each row
        lambda x, z: [special.softmax(z, axis=1), z],
        lambda x, z: (z.argmax(axis=1), z),
        lambda x, z: (x[:, :, None] * x[:, None], z, z.sum()),
    ],
)
def test_the_output_that_is_plainly_the_scores_is_used(wrap):
    assert (predictions(lambda x: wrap(x, x @ W)) == CLASSES).all()


@pytest.mark.parametrize("wrap", [lambda x, z: (x, z), lambda x, z: [-z, z], lambda x, z: {"a": -z, "b": z}])
def test_outputs_that_could_all_be_scores_are_asked_about(wrap):
    def model(x):
        return wrap(x, x @ W)

    with pytest.raises(er.InputError, match=r"several outputs.*model_output="):
        predictions(model)
    assert (predictions(model, model_output=1) == CLASSES).all()
    with pytest.raises(er.InputError, match=r"outputs are: (0, 1|a, b)"):
        predictions(model, model_output="c")


def test_the_labels_tell_scores_from_features():
    assert (predictions(lambda x: (x, x @ W), CLASSES) == CLASSES).all()
    with pytest.raises(er.InputError, match="model_output=0"):
        predictions(lambda x: (x @ W, x))


def test_a_chosen_output_has_its_own_gradients():
    model = bind(er.load_model(torch_model(lambda z: (-z, z.softmax(1))), model_output="1"), er.Dataset(X))
    assert isinstance(model, Differentiable)
    np.testing.assert_allclose(
        model.gradient(X[:1], OtherClass(np.array([0])).cotangent(np.array([2])))[1][0], W[:, 2] - W[:, 0]
    )


def test_onnx_outputs_and_inputs():
    pytest.importorskip("onnxruntime")
    parse = pytest.importorskip("onnx.parser").parse_model
    opening = '<ir_version: 8, opset_import: ["" : 13]> g '
    heads = parse(opening + "(float[n,4] x) => (float[n,4] a, float[n,4] b) { a = Neg(x) b = Identity(x) }")
    with pytest.raises(er.InputError, match="'a' with 4, 'b' with 4"):
        predictions(heads)
    assert (predictions(heads, model_output="b") == X.argmax(axis=1)).all()
    with pytest.raises(er.InputError, match=r"takes 2 inputs \(x, y\)"):
        er.load_model(parse(opening + "(float[n,2] x, float[n,2] y) => (float[n,2] z) { z = Add(x, y) }"))


def test_several_inputs_are_named():
    with pytest.raises(er.InputError, match=r"takes 2 inputs \(x, mask\)"):
        er.load_model(lambda x, mask, scale=1: x)
    torch = pytest.importorskip("torch")
    layer = torch.nn.Bilinear(2, 2, 2)
    for model in (layer, torch.export.export(layer, (torch.zeros(3, 2), torch.zeros(3, 2)))):
        with pytest.raises(er.InputError, match="takes 2 inputs"):
            er.load_model(model)


def test_a_multi_label_model_is_named_and_its_columns_can_be_measured():
    model = torch_model(lambda z: (30 * z).sigmoid())
    with pytest.raises(er.InputError, match="multi-label"):
        predictions(model)
    with pytest.raises(er.InputError, match="multi-label"):
        predictions(lambda x: x @ W > 0)
    found = er.adversarial_distance(er.load_model(model, column=1, threshold=0.9), X[:6], effort=0.2)
    exact = np.abs(X[:6] @ W[:, 1] - special.logit(0.9) / 30) / np.linalg.norm(W[:, 1])
    np.testing.assert_allclose(found.distance, exact, rtol=1e-3)


def test_a_regressor_is_named_and_can_be_cut():
    targets = X @ W + 50
    regressor = linear_model.LinearRegression().fit(X, targets)
    for model in (regressor, regressor.predict):
        with pytest.raises(er.InputError, match=r"regressor.*threshold and column"):
            predictions(model)
        assert (predictions(model, column=2, threshold=51) == (targets[:, 2] > 51)).all()
    with pytest.raises(er.InputError, match="regressor"):
        predictions(lambda x: x @ W[:, 0] + 20)
    with pytest.raises(er.InputError, match="regressor"):
        predictions(lambda x: x @ W[:, 0], labels=X @ W[:, 0])


def test_the_lowest_score_may_win():
    def squared_distances(x):
        return ((x[:, None] - W.T) ** 2).sum(axis=2)

    nearest = er.adversarial_distance(er.LinearModel(2 * W.T, -(W**2).sum(axis=0)), X[:4])
    linear = er.LinearModel(-2 * W.T, (W**2).sum(axis=0))
    exact, searched = (
        er.adversarial_distance(er.load_model(m, decision="min"), X[:4]) for m in (linear, squared_distances)
    )
    assert set(exact.status) == {"exact"}
    assert (searched.predicted == squared_distances(X[:4]).argmin(axis=1)).all()
    np.testing.assert_allclose(exact.distance, nearest.distance)
    np.testing.assert_allclose(searched.distance, nearest.distance, rtol=0.02)


@pytest.mark.parametrize("numbers", [range(12), range(1, 13)])
def test_classes_that_were_sorted_as_text(numbers):
    model, x = er.LinearModel(np.eye(12)), np.tile(np.eye(12) + 0.5, (2, 1))
    assert er.adversarial_distance(model, x, labels=np.tile(numbers, 2)).correct.all()
    as_text = np.tile(sorted(numbers, key=str), 2)
    with pytest.warns(er.ElbowroomWarning, match="ImageFolder"):
        found = er.adversarial_distance(model, x, labels=as_text)
    frame = found.to_frame()
    assert found.correct.all() and (frame["label"] == frame["predicted"]).all()
    assert (frame["data_label"] == as_text).all() and (found.labels == as_text).all()


def test_a_table_of_rows_has_one_numbering():
    model = er.LinearModel(W.T, classes=["cat", "bee", "ant"])
    data = er.Dataset(X, 2 - CLASSES, class_names=("ant", "bee", "cat"))
    for found in (er.adversarial_distance(model, data), er.robust_accuracy(model, data)):
        assert (found.to_frame()["label"] == found.predicted).all()
    assert "data_label" not in er.robust_accuracy(er.LinearModel(W.T), X, CLASSES).to_frame()


@pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
def test_an_audit_names_rows_by_their_own_labels():
    found = er.audit(er.LinearModel(W.T), X[:40], labels=CLASSES[:40] + 1, budget=0.1, sample=8, effort=0.1)
    assert found.row_classes.tolist() == [str(c + 1) for c in CLASSES[found.rows]]


def test_a_name_with_two_meanings():
    known = [["crane", "n1"], ["stork", "n2"], ["crane", "n3"]]
    some = match_labels([0, 1], ("crane", "stork"), np.arange(3), known)
    assert some.to_model == {"0": ("0", "2"), "1": ("1",)} and "0 (n1) and 2 (n3)" in some.warning
    listed = match_labels([0, 2], ("crane", "stork", "crane"), np.arange(3), known)
    assert listed.to_model == {"0": ("0",), "2": ("2",)} and not listed.warning


@pytest.mark.parametrize(
    ("right", "rows", "warns"),
    [(1900, 10_000, True), (3500, 10_000, True), (7, 20, False), (6900, 10_000, False), (1, 2, False)],
)
def test_the_warning_of_low_accuracy_gets_stronger_with_more_rows(right, rows, warns):
    model = bind(er.LinearModel(np.eye(10)), er.Dataset(np.eye(10)))
    with warnings.catch_warnings(action="ignore"):
        assert bool(low_accuracy(model, np.arange(rows) < right)) == warns


@pytest.mark.parametrize("measure", [er.adversarial_distance, er.robust_accuracy])
def test_low_accuracy_is_seen_in_the_whole_result_when_the_probe_misses_it(measure):
    classes = np.arange(640) % 10
    labels = np.where(np.isin(np.arange(640), np.linspace(0, 639, 64).astype(int)), classes, 9 - classes)
    with pytest.warns(er.ElbowroomWarning, match="10% of 640 rows"):
        assert any(
            "10% of 640" in n
            for n in measure(er.LinearModel(np.eye(10)), np.eye(10)[classes] + 0.5, labels=labels).notes
        )
