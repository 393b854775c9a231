"""Models whose gradients mislead, or that refuse points. Each decides as a known linear model does."""

import numpy as np
import pytest

import elbowroom as er

torch = pytest.importorskip("torch")

RNG = np.random.default_rng(2)
W, X = RNG.standard_normal((3, 80)), RNG.standard_normal((6, 80))
EXACT = er.adversarial_distance(er.LinearModel(W), X)
WEIGHTS = torch.tensor(W.T).float()


class Module(torch.nn.Module):
    def __init__(self, scores):
        super().__init__()
        self.scores = scores

    def forward(self, x):
        assert x.isfinite().all()
        return self.scores(x)


def hidden(x):
    """A trip through NumPy, which no gradient can follow."""
    return torch.from_numpy(x.numpy(force=True).copy())


def partly_hidden(x):
    """Only a few features have a gradient, and that one is right."""
    return torch.cat([x[:, :8], hidden(x[:, 8:])], dim=1) @ WEIGHTS


def scrambled(x):
    return hidden(x @ WEIGHTS) + (x - hidden(x)).roll(1, 1) @ WEIGHTS


def absent(x):
    return hidden(x @ WEIGHTS) + 0 * x[:, :3]


@pytest.mark.parametrize("scores", [partly_hidden, scrambled, absent])
def test_wrong_gradients_are_noticed_at_both_questions(scores):
    with pytest.warns(er.ElbowroomWarning, match="vanish or mislead"):
        found = er.adversarial_distance(Module(scores), X)
    assert (found.distance < 1.05 * EXACT.distance).all() and (found.found_by == "scores").all()
    with pytest.warns(er.ElbowroomWarning, match="vanish or mislead"):
        budgets = 1.1 * EXACT.distance
        broken = er.robust_accuracy(Module(scores), X, EXACT.predicted, budget=budgets).broken
    assert broken.diagonal().all()


def test_a_row_where_every_unit_is_off_is_reached_from_outside():
    model = Module(
        lambda x: torch.relu(x @ WEIGHTS[:, :1] - 12) * torch.tensor([0, 1.0]) + torch.tensor([1.0, 0])
    )
    exact, found = (13 - X @ W[0]) / np.abs(W[0]).sum(), er.adversarial_distance(model, X, norm="inf")
    assert (
        (X @ W[0] < 12).sum() > 3 and (found.found_by == "outside").sum() > 3 and found.queries.max() < 1000
    )
    np.testing.assert_allclose(found.distance, np.abs(exact), rtol=0.01)


def test_a_surrogate_spares_the_search_without_gradients():
    model = er.load_model(lambda x: (x @ W.T).argmax(axis=1), surrogate=Module(lambda x: x @ WEIGHTS))
    found = er.adversarial_distance(model, X)
    np.testing.assert_allclose(found.distance, EXACT.distance, rtol=2e-3)
    assert found.method == "labels" and (found.found_by == "surrogate").all() and found.queries.max() < 600


def test_a_poor_surrogate_does_not_end_the_search():
    rng = np.random.default_rng(3)
    other = WEIGHTS + torch.tensor(rng.standard_normal((80, 3))).float()
    found = er.adversarial_distance(
        er.load_model(lambda x: x @ W.T, surrogate=Module(lambda x: x @ other)), X
    )
    assert (found.distance < 1.05 * EXACT.distance).all()


@pytest.mark.parametrize("scale", [1e-25, 1e25, 1e33])
def test_the_size_of_the_scores_does_not_matter(scale):
    model = Module(lambda x: x @ WEIGHTS * scale)
    found = er.adversarial_distance(model, X)
    np.testing.assert_allclose(found.distance, EXACT.distance, rtol=2e-3)
    assert found.queries.max() <= 500
    assert er.robust_accuracy(model, X, EXACT.predicted, budget=1.02 * EXACT.distance).broken.diagonal().all()


@pytest.mark.parametrize("row", [[1.0, 1.0], [0.0, 0.0], [-2.0, 1.0]])
@pytest.mark.parametrize("gradients", [True, False])
def test_a_tie_is_on_the_boundary(row, gradients):
    weights = np.array([[1.0, 0], [0, 1], [-1, -1]]).T
    model = Module(lambda x: x @ torch.tensor(weights).float()) if gradients else lambda x: x @ weights
    assert er.adversarial_distance(model, [row]).distance[0] < 1e-4


@pytest.mark.parametrize("kind", ["raises", "returns NaN", "has gradients"])
def test_refused_points_do_not_lose_the_row(kind):
    rng = np.random.default_rng(3)
    w, x = np.array([1.0, -1, 0.5, -0.3]), rng.random((4, 4)) + 0.3

    def scores(x):
        if kind != "returns NaN" and (x < 0).any():
            raise ValueError("Only amounts are taken")
        return (
            x @ torch.tensor(w).float()
            if kind == "has gradients"
            else np.where((x < 0).any(1), np.nan, x @ w)
        )

    model = er.load_model(Module(scores) if kind == "has gradients" else scores, threshold=0)
    with pytest.warns(er.ElbowroomWarning, match="refused some.*bounds"):
        found = er.adversarial_distance(model, [*x, [0.01, 1, 0.01, 0.01]], effort=0.3)
    exact = er.adversarial_distance(er.LinearModel(w), [*x, [0.01, 1, 0.01, 0.01]], bounds=(0, np.inf))
    np.testing.assert_allclose(found.distance, exact.distance, rtol=0.1)


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize("one_hot", [False, True])
def test_noise_inside_a_model_is_noticed_although_it_changes_no_row(rows, one_hot):
    rng = np.random.default_rng(3)

    def model(x):
        labels = ((x + 1e-3 * rng.standard_normal(x.shape)) @ W.T).argmax(axis=1)
        return np.eye(3)[labels] if one_hot else labels

    with pytest.raises(er.InputError, match="not deterministic"):
        er.adversarial_distance(model, X[:rows], effort=0.1)
