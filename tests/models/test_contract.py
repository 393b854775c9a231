"""One contract for every adapter, with the real frameworks."""

import pickle
import sys
import warnings

import numpy as np
import pytest
from scipy import special

import elbowroom as er
from elbowroom._models import Differentiable, Forest, Linear, Scorer, bind
from elbowroom._spec import OtherClass

RNG = np.random.default_rng(0)
X = RNG.random((120, 6))
W1, W2 = RNG.standard_normal((6, 16)), RNG.standard_normal((16, 3))
B1 = -0.5 * W1.sum(axis=0)


def network(x):
    return np.tanh(x @ W1 + B1) @ W2


Y = network(X).argmax(axis=1)
NAMES = np.array(["ant", "bee", "cat"])


def torch_network(*last):
    torch = pytest.importorskip("torch")
    first, second = torch.nn.Linear(6, 16), torch.nn.Linear(16, 3, bias=False)
    first.load_state_dict({"weight": torch.tensor(W1.T), "bias": torch.tensor(B1)})
    second.load_state_dict({"weight": torch.tensor(W2.T)})
    return torch.nn.Sequential(first, torch.nn.Tanh(), second, *[torch.nn.Softmax(1) for _ in last]).eval()


def exported(folder, *last, dynamic):
    torch = pytest.importorskip("torch")
    shapes = ({0: torch.export.Dim("batch")},) if dynamic else None
    torch.export.save(
        torch.export.export(torch_network(*last), (torch.zeros(4, 6),), dynamic_shapes=shapes),
        folder / "m.pt2",
    )
    return folder / "m.pt2"


def scripted(folder, *last):
    with warnings.catch_warnings(action="ignore"):
        pytest.importorskip("torch").jit.script(torch_network(*last)).save(folder / "m.pt")
    return folder / "m.pt"


def onnx_file(folder, *last):
    pytest.importorskip("onnx2pytorch")
    torch = pytest.importorskip("torch")
    torch.onnx.export(torch_network(*last), (torch.zeros(1, 6),), folder / "m.onnx", verbose=False)
    return folder / "m.onnx"


def jax_network(folder, *last):
    jax = pytest.importorskip("jax")
    squash = jax.nn.softmax if last else lambda scores: scores
    return jax.jit(lambda x: squash(jax.numpy.tanh(x @ W1 + B1) @ W2))


def torch_function(folder):
    module = torch_network()
    return lambda x: module(x)


def by_name(folder):
    (folder / "contract_model.py").write_text(
        f"from numpy import tanh\nf = lambda x: tanh(x @ {W1.tolist()} + {B1.tolist()}) @ {W2.tolist()}"
    )
    sys.path.insert(0, str(folder))
    return "contract_model:f"


NETWORKS = {
    "torch": (lambda f: torch_network(), Differentiable),
    "torch softmax": (lambda f: torch_network("softmax"), Differentiable),
    "torch float64": (lambda f: torch_network().double(), Differentiable),
    "torch function": (torch_function, Differentiable),
    "pt2 fixed batch": (lambda f: exported(f, dynamic=False), Differentiable),
    "pt2 softmax": (lambda f: exported(f, "softmax", dynamic=True), Differentiable),
    "torchscript softmax": (lambda f: scripted(f, "softmax"), Differentiable),
    "onnx softmax": (lambda f: onnx_file(f, "softmax"), Differentiable),
    "jax": (jax_network, Differentiable),
    "jax softmax": (lambda f: jax_network(f, "softmax"), Differentiable),
    "scores": (lambda f: network, Scorer),
    "probabilities": (lambda f: lambda x: special.softmax(network(x), axis=1), Scorer),
    "by name": (by_name, Scorer),
}


def margins(scores):
    return scores - scores[:, :1]


def check_gradients(classifier, scores):
    own, rival = np.arange(len(X)) % 2, np.full(len(X), 2)
    _, gradient = classifier.gradient(X, OtherClass(own).cotangent(rival))
    step = np.random.default_rng(1).standard_normal(X.shape) * 1e-6
    change = scores(X + step) - scores(X - step)
    expected = change[np.arange(len(X)), rival] - change[np.arange(len(X)), own]
    np.testing.assert_allclose(2 * (gradient * step).sum(axis=1), expected, atol=1e-9, rtol=1e-3)


@pytest.mark.parametrize("case", NETWORKS)
def test_networks(case, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    build, interface = NETWORKS[case]
    source = build(tmp_path)
    classifier = bind(er.load_model(source, trust=True), er.Dataset(X, Y))
    assert isinstance(classifier, interface)
    assert classifier.decode(classifier.predict(X)).tolist() == Y.tolist()
    assert classifier.predict(X[7:8]) == Y[7]
    assert classifier.predict(X[:0]).shape == (0,)
    np.testing.assert_allclose(margins(classifier.scores(X)), margins(network(X)), atol=1e-4)
    if interface is Differentiable:
        check_gradients(classifier, network)
    if not callable(source):
        sent = pickle.loads(pickle.dumps(classifier))
        assert (sent.predict(X) == Y).all()
        assert sent.fingerprint() == classifier.fingerprint()


def estimators():
    from sklearn import (
        decomposition,
        ensemble,
        linear_model,
        model_selection,
        neighbors,
        neural_network,
        preprocessing,
        svm,
        tree,
    )
    from sklearn.pipeline import make_pipeline as pipe

    logistic, few = linear_model.LogisticRegression, {"n_estimators": 5, "random_state": 0}
    return {
        "logistic": (logistic, Linear),
        "scaled ridge": (
            lambda: pipe(preprocessing.StandardScaler(), linear_model.RidgeClassifier()),
            Linear,
        ),
        "scalers and pca": (
            lambda: pipe(
                preprocessing.RobustScaler(),
                preprocessing.MinMaxScaler(),
                decomposition.PCA(4, whiten=True),
                svm.LinearSVC(),
            ),
            Linear,
        ),
        "search": (lambda: model_selection.GridSearchCV(logistic(), {"C": [1, 10]}, cv=2), Linear),
        "polynomial": (lambda: pipe(preprocessing.PolynomialFeatures(), logistic()), Scorer),
        "tree": (lambda: tree.DecisionTreeClassifier(random_state=0), Forest),
        "scaled forest": (
            lambda: pipe(preprocessing.StandardScaler(), ensemble.RandomForestClassifier(**few)),
            Forest,
        ),
        "boosting": (lambda: ensemble.GradientBoostingClassifier(**few), Forest),
        "histogram boosting": (lambda: ensemble.HistGradientBoostingClassifier(max_iter=5), Forest),
        "xgboost": (lambda: pytest.importorskip("xgboost").XGBClassifier(**few), Forest),
        "lightgbm": (lambda: pytest.importorskip("lightgbm").LGBMClassifier(verbose=-1, **few), Forest),
        "mlp": (lambda: neural_network.MLPClassifier(8, solver="lbfgs", random_state=0), Scorer),
        "neighbours": (neighbors.KNeighborsClassifier, Scorer),
    }


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("case", estimators())
def test_estimators(case, n_classes):
    build, interface = estimators()[case]
    labels = Y % n_classes if case == "xgboost" else NAMES[Y % n_classes]
    estimator = build().fit(X, labels)
    classifier = bind(estimator, er.Dataset(X, labels))
    assert isinstance(classifier, interface)
    assert isinstance(classifier, Linear) == (interface is Linear)
    fresh = np.random.default_rng(2).random((200, 6))
    assert classifier.decode(classifier.predict(fresh)).tolist() == estimator.predict(fresh).tolist()
    assert (classifier.scores(fresh).argmax(axis=1) == classifier.predict(fresh)).all()
    if interface is Forest:
        sums = classifier.trees.value[classifier.trees.leaves(fresh)].sum(axis=1)
        assert (sums.argmax(axis=1) == classifier.predict(fresh)).all()
    if interface is Linear and n_classes == 3:
        check_gradients(classifier, estimator.decision_function)


@pytest.mark.parametrize("case", ["scaled forest", "mlp", "logistic", "histogram boosting", "lightgbm"])
def test_skops_files_need_trust_for_what_skops_does_not_trust(case, tmp_path):
    estimator = estimators()[case][0]().fit(X, NAMES[Y])
    pytest.importorskip("skops.io").dump(estimator, tmp_path / "m.skops")
    if case not in ("logistic", "mlp"):
        with pytest.raises(er.InputError, match=r"skops does not trust.*trust=True"):
            er.load_model(tmp_path / "m.skops")
    classifier = bind(er.load_model(tmp_path / "m.skops", trust=case != "logistic"), er.Dataset(X))
    assert classifier.decode(classifier.predict(X)).tolist() == estimator.predict(X).tolist()


@pytest.mark.parametrize("case", ["scaled forest", "logistic", "mlp"])
def test_skl2onnx_files(case, tmp_path):
    pytest.importorskip("onnxruntime")
    estimator = estimators()[case][0]().fit(X, NAMES[Y])
    graph = pytest.importorskip("skl2onnx").to_onnx(estimator, X[:1].astype(np.float32))
    (tmp_path / "m.onnx").write_bytes(graph.SerializeToString())
    classifier = bind(tmp_path / "m.onnx", er.Dataset(X))
    assert isinstance(classifier, Scorer)
    assert classifier.decode(classifier.predict(X)).tolist() == estimator.predict(X).tolist()


def test_pickles_need_trust(tmp_path):
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(estimators()["logistic"][0]().fit(X, Y)))
    with pytest.raises(er.InputError, match="trust=True"):
        er.load_model(tmp_path / "m.pkl")
    assert isinstance(bind(er.load_model(tmp_path / "m.pkl", trust=True), er.Dataset(X)), Linear)


def test_labels_alone():
    classifier = bind(lambda x: list(NAMES[network(x).argmax(axis=1)]), er.Dataset(X, NAMES[Y]))
    assert not isinstance(classifier, Scorer)
    assert classifier.is_right(classifier.decode(classifier.predict(X)), NAMES[Y]).all()


@pytest.mark.parametrize("name", ["timm:resnet18.a1_in1k", "hf:microsoft/resnet-50"])
def test_hub_models_bring_their_preprocessing(name, reference_folder):
    pytest.importorskip("timm")
    pytest.importorskip("transformers")
    from PIL import Image

    animals = np.load(reference_folder / "data/imagenet_animals.npz")
    larger = np.stack([Image.fromarray(image).resize((300, 260)) for image in animals["x"][[0, 2]]])
    data = er.Dataset(larger, animals["y"][[0, 2]])
    classifier = bind(name, data)
    assert isinstance(classifier, Differentiable)
    assert classifier.predict(data.read()).tolist() == animals["y"][[0, 2]].tolist()
    assert len(classifier.class_names) == 1000
