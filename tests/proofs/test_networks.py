"""Proved distances of networks, against mixed-integer programs, dense grids and the attacks."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

import elbowroom as er
from elbowroom._measure import driver

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")
exact_distance = runpy.run_path(Path(__file__).parents[2] / "benchmarks/exact_networks.py")["exact_distance"]


@pytest.fixture
def no_attacks(monkeypatch):
    """An attack's distance caps the radii that are tried, which could hide a wrong proof."""
    proof = next(method for method in driver.METHODS if method.name == "proof")
    monkeypatch.setattr(driver, "_work", proof.work)


def perceptron(widths, activation=nn.ReLU, seed=0):
    """Random, with the classes balanced over the unit box, so that boundaries run through it."""
    torch.manual_seed(seed)
    layers = [part for a, b in itertools.pairwise(widths) for part in (nn.Linear(a, b), activation())]
    module = nn.Sequential(*layers[:-1]).requires_grad_(False)
    module[0].weight *= 6
    module[0].bias -= module[0].weight.sum(dim=1) / 2
    module[-1].bias -= module(torch.rand(200, widths[0])).mean(dim=0)
    return module


def weights(module):
    return [(layer.weight.double().numpy(), layer.bias.double().numpy()) for layer in module[::2]]


def rows(n, d):
    return np.random.default_rng(d).random((n, d))


def assert_closes_on(result, exact):
    assert (result.lower <= np.array(exact) * (1 + 1e-6)).all()
    np.testing.assert_allclose(result.lower, exact, rtol=0.01)
    np.testing.assert_allclose(result.distance, exact, rtol=0.01)


@pytest.mark.parametrize("p", [1, np.inf])
def test_brackets_close_on_the_mixed_integer_answer(p):
    module, x = perceptron([5, 6, 5, 3]), rows(2, 5)
    exact = [exact_distance(weights(module), row, p, np.zeros(5), np.ones(5)) for row in x]
    result = er.adversarial_distance(module, x, norm=p, bounds=(0, 1), certify=True)
    assert_closes_on(result, exact)
    assert result.status.tolist() == ["closed"] * 2 and result.why_open.tolist() == [""] * 2


def test_a_target_must_beat_every_class(no_attacks):
    module, x = perceptron([3, 6, 4], seed=1), rows(3, 3)
    target = module(torch.tensor(x).float()).argmin(dim=1).numpy()
    exact = [
        exact_distance(weights(module), *row, np.zeros(3), np.ones(3), t)
        for *row, t in zip(x, [1] * 3, target, strict=True)
    ]
    result = er.adversarial_distance(module, x, norm=1, bounds=(0, 1), target=target, certify=True)
    assert_closes_on(result, exact)


def test_frozen_features_and_units():
    module, x, unit = perceptron([4, 8, 2], seed=2), rows(3, 4)[1:], np.array([1, 0.1, 3, 1])
    (first, bias), last = weights(module)
    free = np.arange(4) > 0
    exact = [
        exact_distance(
            [(first * unit, bias), last], v, np.inf, np.where(free, 0, v), np.where(free, 1 / unit, v)
        )
        for v in x / unit
    ]
    features = er.Features(frozen=[0], unit={1: 0.1, 2: 3})
    result = er.adversarial_distance(module, x, norm="inf", bounds=(0, 1), features=features, certify=True)
    assert_closes_on(result, exact)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_whole_steps_and_swaps_against_every_allowed_point(p, no_attacks):
    module = perceptron([5, 8, 2], seed=3)
    points = np.array([[*hot, a / 8, b / 8] for hot in np.eye(3) for a in range(9) for b in range(9)])
    x, classes = points[5::80], module(torch.tensor(points).float()).argmax(dim=1).numpy()
    features = er.Features(step={3: 1 / 8, 4: 1 / 8}, one_hot={"job": [0, 1, 2]}, swap={"job": 0.2})
    result = er.adversarial_distance(
        module, x, norm=p, bounds=(0, 1), features=features, certify=True, effort=0.2
    )
    steps = points - x[:, None]
    sizes = np.dstack([0.2 * steps[..., :3].any(axis=2), steps[..., 3:]])
    exact = np.where(classes != classes[5::80, None], np.linalg.norm(sizes, p, axis=2), np.inf).min(axis=1)
    assert (result.lower > 0).all() and (result.lower <= exact * (1 + 1e-9)).all()


@pytest.mark.parametrize(
    ("activation", "p"),
    [
        (nn.ReLU, 2),
        (nn.ReLU, 1.2),
        (nn.LeakyReLU, 3),
        (nn.Tanh, 2),
        (nn.Tanh, np.inf),
        (nn.Sigmoid, 1),
        (nn.ReLU6, 9),
    ],
)
def test_against_a_dense_grid_in_two_dimensions(activation, p, no_attacks):
    module, x, axis = perceptron([2, 6, 5, 3], activation), rows(1, 2), np.linspace(0, 1, 401)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    classes, own = (module(torch.tensor(v).float()).argmax(dim=1).numpy() for v in (grid, x))
    nearest = np.array(
        [np.linalg.norm(grid[classes != k] - v, p, axis=1).min() for v, k in zip(x, own, strict=True)]
    )
    result = er.adversarial_distance(module, x, norm=p, bounds=(0, 1), certify=True, effort=0.5)
    assert (result.lower <= nearest).all() and (result.lower >= 0.98 * nearest - 2 / 400).all()


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)

    def forward(self, x):
        return torch.cat([x + self.norm(self.conv(x)), x[:, :1].tanh()], dim=1)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_every_layer_kind_stays_below_the_attack_and_results_repeat(p):
    torch.manual_seed(0)
    head = nn.AvgPool2d(2), nn.Flatten(), nn.Linear(20, 8), nn.Sigmoid(), nn.Linear(8, 3, bias=False)
    module = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.LeakyReLU(), nn.MaxPool2d(2), Residual(), nn.ReLU(), *head
    ).eval()
    x = rows(1, 100).reshape(1, 1, 10, 10)
    module[-1].weight.data -= module[-1].weight.mean(dim=1, keepdim=True)
    first, second = (
        er.adversarial_distance(module, x, norm=p, bounds=(0, 1), certify=True, effort=0.2) for _ in range(2)
    )
    assert (first.lower > 0).all() and (first.lower <= first.distance).all()
    assert np.array_equal(first.lower, second.lower)
    assert first.why_open[0] == "effort"


def test_a_proof_alone_finds_the_points_that_it_cannot_rule_out(no_attacks):
    module, x = perceptron([4, 6, 2]), rows(2, 4)
    exact = [exact_distance(weights(module), row, 1, np.zeros(4), np.ones(4)) for row in x]
    result = er.adversarial_distance(module, x, norm=1, bounds=(0, 1), certify=True, effort=2)
    assert_closes_on(result, exact)


def test_rounding_in_the_model_is_allowed_for(no_attacks):
    # In float32 the sum with 4096 moves in steps of 1/2048, so the class changes early.
    module = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 1)).requires_grad_(False)
    for layer, bias in zip(module[::2], (4096, -4096), strict=True):
        layer.weight[:], layer.bias[:] = 1, bias
    assert module(torch.tensor([2e-4])) == 0
    model, budgets = er.load_model(module, threshold=0), [0.8, 1 - 1e-4]
    result = er.robust_accuracy(model, [[1.0]], [1], budget=budgets, certify=True, effort=0.1)
    assert result.proved.tolist() == [[True, False]]


def test_terms_that_cancel_still_count_towards_the_rounding(no_attacks):
    class Cancelling(nn.Module):
        def __init__(self):
            super().__init__()
            self.last = nn.Linear(3, 1, bias=False).requires_grad_(False)
            self.last.weight[:] = torch.tensor([1000.0, 1, -1000])

        def forward(self, x):
            return self.last(torch.cat([x, x[:, :1]], dim=1))

    # The output is x[1], but a sum that passes through 1000 holds it only in steps of 6e-5.
    model, features = er.load_model(Cancelling(), threshold=0), er.Features(frozen=[0])
    found = er.robust_accuracy(
        model, [[1.0, 1.0]], [1], budget=[0.99, 1 - 2e-5], features=features, certify=True
    )
    assert found.proved.tolist() == [[True, False]]


def test_a_model_that_contradicts_its_layers_stops_the_run(no_attacks):
    x = rows(40, 2)
    model = MLPClassifier(4, solver="lbfgs", random_state=0).fit(x, x[:, 0] > 0.5)
    row, plain = np.array([[0.1, 0.5]]), model.predict

    def with_a_ring(points):
        return plain(points) | np.isclose(np.linalg.norm(points - row, axis=1), 0.123, rtol=2e-4)

    model.predict = with_a_ring
    with pytest.raises(er.InputError, match="decides by more than its layers"):
        er.robust_accuracy(model, row, [False], budget=0.123, certify=True)


def test_a_failure_between_whole_steps_and_the_count_of_changes_are_named():
    spike = nn.Sequential(nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1)).requires_grad_(False)
    spike[0].weight[:, 0], spike[0].bias[:] = torch.tensor([1, -1]), torch.tensor([-0.5, 0.5])
    spike[2].weight[:], spike[2].bias[:] = -1, 0.1  # so it is positive only within 0.1 of a half
    model, options = er.load_model(spike, threshold=0), {"budget": 1, "certify": True, "effort": 0.2}
    stepped = er.robust_accuracy(model, [[0.0]], [0], features=er.Features(step=1), **options)
    assert (stepped.lower[0], stepped.upper[0], stepped.why_open[0]) == (0, 1, "whole steps")
    sparse = er.robust_accuracy(model, [[0.0]], [0], norm=0, bounds=(-1, 0.3), **options)
    assert sparse.why_open[0] == "no proof" and "not under l0" in " ".join(sparse.notes)


def test_a_box_without_another_class_is_proved_whole():
    module, x = perceptron([3, 6, 2]), rows(1, 3)
    result = er.adversarial_distance(module, x, bounds=(x[0] - 1e-3, x[0] + 1e-3), certify=True)
    assert result.lower[0] == result.distance[0] == np.inf


def test_robust_accuracy_has_both_ends_and_the_distance_shows_its_bracket():
    x = rows(60, 2)
    labels = (np.linalg.norm(x - 0.5, axis=1) < 0.35).astype(int)
    model = MLPClassifier(8, solver="lbfgs", random_state=0).fit(x, labels)
    x, labels, budgets = x[:6], labels[:6], [0.03, 0.1]
    distances = er.adversarial_distance(model, x, labels=labels, certify=True, time_limit=2)
    accuracy = er.robust_accuracy(model, x, labels, budget=budgets, certify=True)
    assert 0 < accuracy.lower[1] < accuracy.lower[0]
    for shares in (accuracy.upper, distances.robust_accuracy(budgets), distances.proved_accuracy(budgets)):
        assert shares.tolist() == accuracy.lower.tolist()
    assert distances.table().header[1:] == ("at least", "at most") and "proved safe" in distances.summary()
    assert [line.get_label() for line in distances.plot().lines] == ["at most (attacks)", "at least (proofs)"]
    assert not er.robust_accuracy(model, x, labels, budget=budgets).lower.any()


def test_a_pretrained_network_lies_between_crown_and_the_attacks(reference_folder, data_folder):
    reference = np.load(reference_folder / "models/crown_reference.npz")
    x = er.load_data(data_folder / "mnist", split="test").features[1:2] / 255
    model = reference_folder / "models/mnist_cnn_a_adv.onnx"
    result = er.adversarial_distance(model, x, norm="inf", bounds=(0, 1), certify=True, effort=0.3)
    assert (result.lower > reference["mnist_cnn_a_adv_crown_linf"][1]).all()
    assert (result.lower <= reference["mnist_cnn_a_adv_found_linf"][1]).all()
