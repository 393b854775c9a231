"""A network whose margin is flat up to a cliff, as training with interval bounds makes it."""

import math

import numpy as np
import pytest

import elbowroom as er
from elbowroom._models import bind
from elbowroom._norm import Norm
from elbowroom._spec import OtherClass

torch = pytest.importorskip("torch")
functional = torch.nn.functional

D, UNITS = 300, 12
RNG = np.random.default_rng(0)
X = 0.05 * RNG.standard_normal((8, D))
WEIGHTS = np.vstack([np.eye(D)[:UNITS], np.eye(D)[-1]])
BIAS = np.append(-np.linspace(0.5, 3, UNITS), 5)
# Each dead unit is a cliff on one feature. The one live unit leads to a boundary that is far away.
LAST = np.stack([np.zeros(UNITS + 1), np.append(np.full(UNITS, 50.0), 0.1)])
EXACT = 0.5 - X[:, 0] + (1 - 0.1 * X[:, -1]) / 50


class Cliffs(torch.nn.Module):
    def __init__(self, activation=torch.relu):
        super().__init__()
        self.first, self.last = torch.nn.Linear(D, UNITS + 1), torch.nn.Linear(UNITS + 1, 2)
        values = WEIGHTS, BIAS, LAST, [0, -1.5]
        for parameter, value in zip(self.parameters(), values, strict=True):
            parameter.data = torch.tensor(value).float()
        self.activation = activation

    def forward(self, x):
        return self.last(self.activation(self.first(x)))


def as_onnx(folder):
    pytest.importorskip("onnx2pytorch")
    torch.onnx.export(Cliffs(), torch.zeros(1, D), folder / "cliffs.onnx", dynamo=False)
    return er.load_model(folder / "cliffs.onnx")


def as_jax(folder):
    jax = pytest.importorskip("jax")
    return lambda x: jax.nn.relu(x @ WEIGHTS.T + BIAS) @ LAST.T + np.array([0, -1.5])


def in_place(z):
    z.relu_()
    return z


FORMS = {
    "function": lambda folder: Cliffs(),
    "layer": lambda folder: Cliffs(torch.nn.ReLU(inplace=True)),
    "in place": lambda folder: Cliffs(in_place),
    "clamp": lambda folder: Cliffs(lambda z: z.clamp(min=0)),
    "leaky": lambda folder: Cliffs(torch.nn.LeakyReLU(0.0)),
    "prelu": lambda folder: Cliffs(torch.nn.PReLU(UNITS + 1, 0.0)),
    "traced": lambda folder: torch.jit.trace(Cliffs(), torch.zeros(1, D)),
    "exported": lambda folder: torch.export.export(Cliffs(), (torch.zeros(1, D),)).module(),
    "onnx": as_onnx,
    "jax": as_jax,
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("form", FORMS)
def test_the_smoothed_gradient_follows_its_formula_and_keeps_the_scores(form, tmp_path):
    model = bind(FORMS[form](tmp_path), er.Dataset(np.vstack([X, 20 * X])))
    cotangent, z = OtherClass(np.zeros(3, int)).cotangent(), X[:3] @ WEIGHTS.T + BIAS
    scores, gradient = model.smoothed_gradient(X[:3], cotangent, 2.0)
    slope = 1 / (1 + np.exp(-2 * z / z.std(axis=1, keepdims=True)))
    np.testing.assert_allclose(gradient, slope * LAST[1] @ WEIGHTS, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(scores, model.scores(X[:3]), atol=1e-6)
    assert not model.gradient(X[:3], cotangent)[1][:, :UNITS].any()


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_the_nearest_cliff_is_found_and_both_questions_agree(p):
    found = er.adversarial_distance(Cliffs().eval(), X, labels=np.zeros(8, int), norm=p)
    # The live unit helps by a five-hundredth at most.
    np.testing.assert_allclose(found.distance, EXACT, rtol=0.004)
    assert found.finished.all() and found.queries.max() <= 500 and not found.notes
    budgets = np.quantile(found.distance, [0.2, 0.8])
    at = er.robust_accuracy(Cliffs().eval(), X[::-1], np.zeros(8, int), budget=budgets, norm=p)
    assert at.upper.tolist() == found.robust_accuracy(budgets).tolist() == [0.75, 0.25]
    assert at.finished.all()
    assert (Norm(p).length(at.changed_rows(budget=budgets[0]) - X[::-1]) <= budgets[0]).all()


def test_the_tip_of_a_thin_wedge_is_reached_and_its_kink_is_not_taken_for_masking():
    turn = torch.tensor([[0.8, 0.6], [-0.6, 0.8]])

    def wedge(x):
        along, across = torch.matmul(x, turn.T).T
        return torch.stack([0 * along, along - 1 - 30 * (across.relu() + (-across).relu())], dim=1)

    x = 0.3 * RNG.standard_normal((6, 2))
    found = er.adversarial_distance(wedge, x)
    np.testing.assert_allclose(found.distance, np.linalg.norm(x - [0.8, 0.6], axis=1), rtol=0.01)
    assert set(found.found_by) == {"gradients"} and found.finished.all()
