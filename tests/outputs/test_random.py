"""A model that answers at random, against the closed form for a linear one behind Gaussian noise."""

import numpy as np
import pytest
from scipy import special

import elbowroom as er

RNG = np.random.default_rng(0)
W, X = RNG.standard_normal(6), RNG.standard_normal((40, 6))
LABELS, SD = (X @ W > 0).astype(int), 0.4
CLOSE = 0.02  # over three standard errors of 8,000 answers


def expected(budget, q):
    return special.ndtr((np.abs(X @ W) - budget * np.linalg.norm(W, q)) / (SD * np.linalg.norm(W))).mean()


def noisy_scores(x):
    return ((x + SD * RNG.standard_normal(x.shape)) @ W)[:, None] * [-1, 1]


def noisy_module():
    torch = pytest.importorskip("torch")

    class Noisy(torch.nn.Module):
        def forward(self, x):
            x = x + SD * torch.randn_like(x) if self.training else x
            return (x @ torch.tensor(W).float())[:, None] * torch.tensor([-1, 1])

    return Noisy()


@pytest.mark.parametrize(("p", "q"), [(2, 2), (np.inf, 1), (1, np.inf)])
def test_expected_accuracy_at_the_worst_points(p, q):
    module = noisy_module()
    found = er.robust_accuracy(
        er.load_model(module, random=True), X, LABELS, budget=[0.4, 0.2], norm=p, effort=0.2
    )
    assert found.accuracy == pytest.approx(expected(0, q), abs=CLOSE)
    assert found.upper == pytest.approx([expected(0.4, q), expected(0.2, q)], abs=CLOSE)
    assert not found.lower.any() and module.training
    assert np.linalg.norm(found.point - X, p, axis=1).max() <= 0.4


@pytest.mark.parametrize(
    "model", [noisy_scores, lambda x: noisy_scores(x).argmax(axis=1)], ids=["scores", "labels"]
)
def test_without_gradients_they_are_estimated(model):
    found = er.robust_accuracy(er.load_model(model, random=True), X, LABELS, budget=0.4, effort=0.3)
    assert found.upper[0] == pytest.approx(expected(0.4, 2), abs=CLOSE)


def test_the_result_says_that_it_is_an_estimate_and_repeats_under_its_seed(tmp_path):
    model = er.load_model(noisy_module(), random=True)
    found, again = (er.robust_accuracy(model, X, LABELS, budget=0.3, effort=0.1) for _ in range(2))
    assert "an estimated" in found.answer() and np.array_equal(found.right, again.right)
    found.save(tmp_path / "r.json")
    assert str(er.load_result(tmp_path / "r.json")) == str(found)
    assert found.to_frame()["right at 0.3"].mean() == pytest.approx(found.upper[0])
    assert found.by_class()["upper"] @ np.bincount(LABELS) / len(X) == pytest.approx(found.upper[0])


def test_randomness_must_be_declared_and_a_distance_has_no_meaning():
    with pytest.raises(er.InputError, match="random=True"):
        er.robust_accuracy(noisy_scores, X, LABELS, budget=0.3)
    with pytest.raises(er.InputError, match="no fixed decision boundary"):
        er.adversarial_distance(er.load_model(noisy_scores, random=True), X)


def test_batch_normalisation_in_training_mode_is_refused():
    torch = pytest.importorskip("torch")
    network = torch.nn.Sequential(torch.nn.Linear(6, 2), torch.nn.BatchNorm1d(2), torch.nn.Dropout())
    with pytest.raises(er.InputError, match="batch normalisation"):
        er.robust_accuracy(er.load_model(network, random=True), X, LABELS)
