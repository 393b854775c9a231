"""A fingerprint stays while a model does, and changes with anything that changes its answers."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import elbowroom as er
from elbowroom._models import bind

X = np.random.default_rng(0).standard_normal((10, 3))
LINEAR = er.LinearModel(np.eye(3))


def fingerprint(model, **options):
    return bind(er.load_model(model, **options), er.Dataset(X)).fingerprint()


def test_a_closure_whose_labels_on_the_rows_stay_the_same():
    def labeller(cut):
        return lambda x: x[:, 0] > cut

    assert fingerprint(labeller(0)) == fingerprint(labeller(0)) != fingerprint(labeller(1e-3))


def test_a_tree_whose_answers_on_the_rows_stay_the_same():
    from sklearn.tree import DecisionTreeClassifier

    first, second = (DecisionTreeClassifier().fit([[0, 0, 0], [end, 0, 0]], [0, 1]) for end in (1, 1.00001))
    assert fingerprint(first) == fingerprint(first) != fingerprint(second)


def test_options():
    options = [
        {},
        {"decision": "min"},
        {"std": 2},
        {"surrogate": LINEAR},
        {"surrogate": er.LinearModel(2 * np.eye(3))},
    ]
    options += [{"column": column, "threshold": cut} for column in (0, 1) for cut in (0, 2)]
    assert len({fingerprint(LINEAR, **chosen) for chosen in options}) == len(options)
    assert fingerprint(LINEAR) != fingerprint(er.LinearModel(np.eye(3), classes=["a", "b", "c"]))


def test_a_module_whose_parameters_stay_the_same():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(3, 2)
    before = fingerprint(layer)
    assert fingerprint(layer) == before
    layer.register_forward_hook(lambda module, x, scores: scores + torch.tensor([0.0, 0.2]))
    assert fingerprint(layer) != before


def test_onnx_weights_in_a_file_of_their_own(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    onnx = pytest.importorskip("onnx")
    monkeypatch.setenv("OMP_NUM_THREADS", "1,1")  # as OpenMP allows

    def saved(weights):
        text = (
            '<ir_version: 8, opset_import: ["" : 13]> g (float[n,3] x) => (float[n,3] y) { y = MatMul(x, w) }'
        )
        model = onnx.parser.parse_model(text)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), "w"))
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(
            model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0
        )
        return fingerprint(tmp_path / "m.onnx")

    assert saved(np.eye(3)) == saved(np.eye(3)) != saved(np.eye(3) + 1e-6)


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: m.predict, lambda m: lambda x: m.predict_proba(x)])
def test_neighbours_that_differ_only_far_from_the_probes(wrap):
    from sklearn.neighbors import KNeighborsClassifier

    x = np.vstack([X, [[50, 50, 50], [50, 50, 50.001], [50, 50, 49.999]]])

    def fitted(last):
        return wrap(KNeighborsClassifier(1).fit(x, [*(X[:, 0] > 0), last, 0, 0]))

    used = fitted(0)
    assert fingerprint(used) == fingerprint(used) == fingerprint(fitted(0)) != fingerprint(fitted(1))


def test_equal_fits_of_a_search_over_forests_have_one_fingerprint():
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import GridSearchCV

    search = GridSearchCV(RandomForestClassifier(3, random_state=0), {"max_depth": [2]}, cv=2)
    assert len({fingerprint(search.fit(X, np.arange(10) % 2).predict) for _ in range(2)}) == 1


def test_a_worker_refuses_a_file_or_a_module_that_has_changed(tmp_path, monkeypatch):
    np.savez(tmp_path / "m.npz", weights=np.eye(3))
    sent = pickle.dumps(bind(tmp_path / "m.npz", er.Dataset(X)))
    np.savez(tmp_path / "m.npz", weights=np.eye(3) + 1e-9)
    with pytest.raises(er.InputError, match="has changed since it was loaded"):
        pickle.loads(sent)
    monkeypatch.setitem(sys.modules, "served", SimpleNamespace(model=np.tanh))
    sent = pickle.dumps(bind("served:model", er.Dataset(X)))
    assert (pickle.loads(sent).predict(X) == X.argmax(axis=1)).all()
    sys.modules["served"].model = np.sin
    with pytest.raises(er.InputError, match="different answers on a worker"):
        pickle.loads(sent)
