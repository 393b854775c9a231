"""Models whose gradients mislead, or that refuse points. Each decides as a known linear model does."""

import numpy as np
import pytest

import elbowroom as er
from elbowroom._models import bind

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
    model = er.load_model(Module(lambda x: x @ WEIGHTS * scale), decision="max")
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


AMOUNTS = np.array([1.0, -1, 0.5, -0.3])


def of_amounts(kind):
    """A linear model that has no answer where a feature is negative."""

    def scores(x):
        if kind == "returns NaN":
            return np.where((x < 0).any(1), np.nan, x @ AMOUNTS)
        if (x < 0).any():
            raise ValueError("Only amounts are taken")
        return x @ (torch.tensor(AMOUNTS).float() if kind == "has gradients" else AMOUNTS)

    return er.load_model(Module(scores) if kind == "has gradients" else scores, threshold=0)


@pytest.mark.parametrize("kind", ["raises", "returns NaN", "has gradients"])
def test_a_refused_point_is_a_failure_although_no_margin_leads_to_it(kind):
    x = np.array([[3, 1, 2, 0.1], [0.2, 3, 1, 1], [2, 2, 2.2, 3]])
    to_boundary = np.abs(x @ AMOUNTS) / np.linalg.norm(AMOUNTS)
    with pytest.warns(er.ElbowroomWarning, match="For 2 rows.*refuses.*bounds") as said:
        found = er.adversarial_distance(of_amounts(kind), x, effort=0.1)
    np.testing.assert_allclose(found.distance, [0.1, 0.2, to_boundary[2]], rtol=0.02)
    assert found.reached.tolist() == [None, None, 0] and len(said) == 1
    with pytest.warns(er.ElbowroomWarning, match="refuses"):
        at = er.robust_accuracy(of_amounts(kind), x, found.predicted, budget=[0.09, 0.11], effort=0.1)
    assert at.broken.T.tolist() == [[False, False, False], [True, False, False]]


def test_a_refused_point_is_not_the_target():
    with pytest.warns(er.ElbowroomWarning, match="none of which is counted"):
        found = er.adversarial_distance(of_amounts("raises"), [[3, 1, 2, 0.1]], target=0, effort=0.1)
    assert found.reached.tolist() == [0] and found.distance[0] > 1.9


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("is_down", [lambda call: call % 7 == 0, lambda call: 20 <= call < 30])
def test_a_passing_outage_is_no_attack(gradients, is_down):
    calls = None

    def scores(x):
        if calls is not None:
            calls.append(len(x))
            if is_down(len(calls)):
                raise ConnectionError("try again")
        return x @ (WEIGHTS if gradients else W.T)

    model = bind(Module(scores) if gradients else scores, er.Dataset(X))
    calls = []
    found = er.adversarial_distance(model, X[:3], effort=0.2)
    assert len(calls) > 30 and None not in found.reached.tolist()
    np.testing.assert_allclose(found.distance, EXACT.distance[:3], rtol=0.01)


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize("one_hot", [False, True])
def test_noise_inside_a_model_is_noticed_although_it_changes_no_row(rows, one_hot):
    rng = np.random.default_rng(3)

    def model(x):
        labels = ((x + 1e-3 * rng.standard_normal(x.shape)) @ W.T).argmax(axis=1)
        return np.eye(3)[labels] if one_hot else labels

    with pytest.raises(er.InputError, match="not deterministic"):
        er.adversarial_distance(model, X[:rows], effort=0.1)
