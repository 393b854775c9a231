import math

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import elbowroom as er
from elbowroom._arrays import Device
from elbowroom._limits.concentration import METHODS
from elbowroom._limits.concentration.certificate import HeldOutScores
from elbowroom._limits.concentration.passes import Passes
from elbowroom._limits.concentration.regions.scores import HalfSpace
from elbowroom._limits.concentration.searches import rectangles
from elbowroom._limits.concentration.searches.balls import _greedy
from elbowroom._limits.concentration.searches.choice import choose_again
from elbowroom._limits.concentration.searches.components import principal_components
from elbowroom._limits.concentration.searches.rectangles import densest_first, l1_clusters
from elbowroom._limits.concentration.searches.task import Found, Goal, Task
from elbowroom._limits.concentration.uncertainty import predicted_uncertainty
from elbowroom._norm import Norm
from elbowroom._statistics import proportion_upper


def estimate(x, **settings):
    return er.concentration(x, **settings).estimates[0]


def upper_bound(scores, risk, budget, confidence, clusters=None):
    return HeldOutScores(scores, clusters).upper_bound(
        risk, confidence, lambda level: scores <= level + budget
    )


def skewed(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.exponential(size=(n, d)) @ (
        np.diag(rng.uniform(0.5, 2, d)) + 0.1 * rng.standard_normal((d, d))
    )


def literal_algorithm_1(x, risk, budget, q, powers):
    rank, best = math.ceil((risk + 0.5 / math.sqrt(len(x))) * len(x)), 1.0
    components = np.linalg.eigh(np.cov(x.T))[1].T
    for w in [np.sign(v) * np.abs(v) ** s for v in components for s in powers]:
        for scores in (x @ w, -x @ w):
            best = min(best, np.mean(scores <= np.sort(scores)[rank - 1] + budget * np.linalg.norm(w, q)))
    return best


@pytest.mark.parametrize(("p", "q"), [(1, math.inf), (2, 2), (3, 1.5), (math.inf, 1)])
def test_searches_against_a_literal_algorithm_1(p, q):
    x = skewed(1500, 12)
    settings = {"holdout": x, "risk": 0.1, "budget": 0.8, "norm": p}
    plain = estimate(x, method="principal-component", **settings).adversarial_risk
    assert plain == pytest.approx(literal_algorithm_1(x, 0.1, 0.8, q, [1]), abs=1 / 1500)
    full = estimate(x, method="exhaustive", **settings).adversarial_risk
    assert full <= literal_algorithm_1(x, 0.1, 0.8, q, [1, 2, 3, 4, 8, 16, 64]) + 1.01 / 1500


@pytest.mark.parametrize("p", [2, math.inf])
def test_elimination_keeps_the_exhaustive_winner(p):
    x = skewed(8000, 140)
    tuned, full = (
        er.concentration(x, holdout=x, budget=[0.5, 2], norm=p, method=method).to_frame().adversarial_risk
        for method in ("half-space", "exhaustive")
    )
    np.testing.assert_allclose(tuned, full, atol=0.0005)


@pytest.mark.parametrize(("p", "exact"), [(2, 0.11906416), (math.inf, 0.12613490)])
def test_a_gaussian_gives_its_exact_concentration(p, exact):
    x = np.random.default_rng(0).multivariate_normal([5, -3], [[4, 1.5], [1.5, 1]], 200_000)
    found = estimate(x, budget=1, norm=p, method="half-space")
    assert 0.05 <= found.risk <= 0.054
    assert found.adversarial_risk == pytest.approx(exact + 0.003, abs=0.003)
    assert exact <= found.upper_bound <= exact + 0.007


def test_the_certificate_uses_the_reference_rank():
    assert upper_bound(np.arange(10_000.0), 0.05, 76, 0.95) == pytest.approx(
        0.066905508, rel=1e-6
    )  # 544 + 76
    assert upper_bound(np.arange(1000.0), 0.05, 0, 0.95) == pytest.approx(proportion_upper(65, 1000, 0.025))
    assert upper_bound(np.arange(10.0), 0.9, 0, 0.95) == 1


def test_the_certificate_holds_at_its_rate_where_the_plain_estimate_does_not():
    samples, exact = (
        np.random.default_rng(0).standard_normal((2000, 400)),
        stats.norm.cdf(stats.norm.ppf(0.1) + 1),
    )
    failures = np.mean([upper_bound(scores, 0.1, 1, 0.8) < exact for scores in samples])
    plain = np.mean([np.mean(scores <= np.sort(scores)[39] + 1) < exact for scores in samples])
    assert 0 < failures <= 0.2 < 0.4 < plain


@pytest.mark.parametrize(("method", "repeats"), [*((method, 1) for method in METHODS), ("half-space", 6)])
def test_no_method_bounds_a_gaussian_below_its_concentration_too_often(method, repeats):
    rng, trials = np.random.default_rng(1), 20
    p = math.inf if method == "rectangles" else 2
    settings = {"risk": 0.2, "budget": 0.5, "norm": p, "method": method, "repeats": repeats, "effort": 0.05}
    bounds = np.array(
        [estimate(rng.standard_normal((400, 6)), **settings).upper_bound for _ in range(trials)]
    )
    assert np.sum(bounds < stats.norm.cdf(stats.norm.ppf(0.2) + 0.5)) <= stats.binom.ppf(0.99, trials, 0.05)
    # The optimal half space's own bound, on as many held-out rows, shows what sampling alone costs.
    optimal = np.median([upper_bound(rng.standard_normal(200), 0.2, 0.5, 0.95) for _ in range(400)])
    # Rectangles and unions of balls cannot form a half space.
    assert np.median(bounds) < optimal + {"rectangles": 0.17, "balls": 0.09}.get(method, 0.03)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("p", [1, 2, 1e6, math.inf])
def test_found_regions_are_1_lipschitz_and_their_counts_can_be_repeated(method, p):
    x, held = skewed(1200, 5).reshape(2, 600, 5)
    found = estimate(x, holdout=held, risk=0.1, budget=0.3, norm=p, method=method, effort=0.05)
    region, scores = found.region, found.region.score(held)
    assert region.contains(x).mean() >= 0.1
    assert found.risk == region.contains(held).mean()
    assert found.adversarial_risk == np.mean(scores <= region.threshold + 0.3) < 0.9
    step = 0.01 * Norm(p).steepest(np.random.default_rng(0).standard_normal(held.shape))
    assert np.abs(region.score(held + step) - scores).max() <= 0.01 + 1e-9


@pytest.mark.parametrize(
    ("method", "p"), [("auto", 2), ("auto", 1), ("auto", math.inf), ("balls", 2), ("learned-balls", 2)]
)
def test_an_island_that_no_half_space_isolates_is_found(method, p):
    rng = np.random.default_rng(0)
    shell = rng.standard_normal((4000, 4))
    x = 6 * shell / np.linalg.norm(shell, axis=1, keepdims=True)
    x[:520] = 0.1 * shell[:520]
    settings = {"risk": 0.1, "budget": 1.5, "norm": p}
    assert estimate(x, method=method, effort=0.3, **settings).adversarial_risk < 0.15
    assert estimate(x, method="half-space", **settings).adversarial_risk > 0.18


def test_rectangles_cut_out_a_dense_core():
    rng = np.random.default_rng(0)
    x = rng.random((4000, 6))
    x[np.arange(600), rng.integers(6, size=600)] += rng.choice([-3, 3], 600)
    found = estimate(x, risk=0.1, budget=1.0, method="rectangles")
    assert 0.09 < found.risk <= found.adversarial_risk < 0.17
    assert estimate(x, risk=0.1, budget=1.0, method="half-space").adversarial_risk > 0.5


def test_learning_turns_a_half_space_that_no_component_gives():
    rng = np.random.default_rng(0)
    z = rng.standard_normal((8000, 10))
    z[:, 0] = (rng.random(8000) < 0.13) / math.sqrt(0.13 * 0.87)  # white, with a gap in one direction
    x = z @ stats.ortho_group.rvs(10, random_state=0)
    settings = {"risk": 0.1, "budget": 2.0, "norm": 2}
    assert estimate(x, method="learned-half-space", effort=0.5, **settings).adversarial_risk < 0.15
    assert estimate(x, method="half-space", **settings).adversarial_risk > 0.25


def test_auto_keeps_the_half_space_where_nothing_is_better():
    x = np.random.default_rng(0).standard_normal((8000, 60))
    auto, plain = (estimate(x, budget=1, norm=2, method=m, effort=0.3) for m in ("auto", "half-space"))
    assert auto.adversarial_risk <= plain.adversarial_risk + 0.01


def test_held_out_rows_play_no_part_in_the_choice():
    x = skewed(1000, 4)
    first, second = (
        estimate(x, holdout=h, budget=0.5, norm=2, effort=0.1).region for h in (x + 1e-3, 50 - x[:300])
    )
    assert first.to_json() == second.to_json()


def test_one_greedy_ball_is_the_best_of_all():
    x = skewed(80, 3)
    lengths = cdist(x, x)
    ordered = np.sort(lengths, axis=1)
    ((centre, radius),) = _greedy(ordered, np.argsort(lengths, axis=1), 10, 0.5, 1, None).items()
    assert np.sum(lengths[centre] <= radius) == 10
    assert np.sum(lengths[centre] <= radius + 0.5) == (lengths <= ordered[:, 9:10] + 0.5).sum(axis=1).min()


@pytest.mark.parametrize("method", ["auto", "half-space", "balls", "learned-balls"])
def test_label_uncertainty_moves_the_region(method):
    x = np.random.default_rng(0).standard_normal((3000, 3)) * [4, 1, 1]
    doubt = np.where(x[:, 1] > 1, 0.4, 0.0)
    settings = {"budget": 0.5, "norm": 2, "method": method, "effort": 0.4}
    settings["soft_labels"] = np.stack([1 - doubt, doubt], axis=1)
    free, held = estimate(x, **settings), estimate(x, min_uncertainty=0.6, **settings)
    assert free.uncertainty < 0.35 < 0.5 < held.uncertainty
    assert held.adversarial_risk > free.adversarial_risk


def test_fashion_mnist_reaches_the_published_figures(data_folder):
    result = er.concentration(
        er.load_data(data_folder / "fashion-mnist"), budget=[0.1, 0.3], method="half-space"
    )
    for found, published in zip(result.estimates, (0.0604, 0.0801), strict=True):
        assert found.risk >= 0.05
        assert found.adversarial_risk <= published + 0.004


@pytest.mark.slow
def test_mnist_inside_its_bounds_halves_the_published_excess_of_balls(data_folder):
    rows = er.load_data(data_folder / "mnist")
    found = er.concentration(rows, risk=0.01, budget=4.74, norm=2, bounds=(0, 1)).estimates[0]
    assert found.risk > 0.009
    assert found.adversarial_risk / found.risk - 1 < 0.5 * (10.09 / 1.07 - 1)


def test_cones_follow_a_sheet_that_balls_cannot():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((8000, 40))
    x[:1100] *= np.where(np.arange(40) < 10, 1.5, 0.05)  # flat, but wide in ten directions
    x[:1100, 10:] += 0.5
    settings = {"risk": 0.1, "budget": 3.0, "norm": 2}
    found = estimate(x, **settings)
    assert "cone" in repr(found.region)
    assert (
        found.adversarial_risk
        < 0.15
        < 0.3
        < estimate(x, method="balls", effort=0.1, **settings).adversarial_risk
    )


def test_balls_gather_islands_that_are_each_too_small():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 12))
    x[:900] = 0.02 * x[:900] + 6 * np.eye(12)[np.arange(900) % 5]
    x = np.vstack([x, 3 + 0.5 * rng.standard_normal((1500, 12))])  # better for one large ball
    found = estimate(x, risk=0.1, budget=1.5, norm=2, method="balls")
    assert found.adversarial_risk < 0.135


@pytest.mark.parametrize("n", [30, 200])
def test_components_of_few_rows_and_of_many_are_the_principal_ones(n):
    x = skewed(n, 80) + 3
    rows = Passes(er.Dataset(x), 10**8, Device(), None)
    found = principal_components(Task(rows, np.arange(n), Norm(2), (), 0))
    expected = np.linalg.eigh(np.cov(x.T))[1].T[::-1]
    np.testing.assert_allclose(np.abs(np.vecdot(found[:10], expected[:10])), 1, atol=1e-3)


def test_a_region_that_has_learned_its_rows_by_heart_still_reaches_the_risk():
    x = np.random.default_rng(0).standard_normal((5000, 150))
    found = estimate(x, risk=0.2, budget=0.5, norm=2, method="learned-balls", effort=0.3, repeats=4)
    assert found.risk > 0.175


def test_a_risk_that_falls_short_is_noted():
    x = np.random.default_rng(0).standard_normal((600, 200))
    result = er.concentration(x, risk=0.1, budget=1, norm=2, method="principal-component")
    assert result.estimates[0].risk < 0.09
    assert "understates" in result.summary()


def test_a_budget_takes_the_region_of_another_that_serves_it_better():
    x = np.random.default_rng(0).standard_normal((4000, 2)) * [1, 5]
    goals = tuple(Goal.of(0.1, budget, len(x), 1) for budget in (0.5, 1))
    task = Task(Passes(er.Dataset(x), 10**8, Device(), None), np.arange(len(x)), Norm(2), goals, 0)
    poor, good = (Found(HalfSpace(axis)) for axis in np.eye(2))
    assert [found.function for found in choose_again(task, [poor, good], [[], []])] == [good.function] * 2


def task_on(x, norm, *goals):
    return Task(Passes(er.Dataset(x), 10**8, Device(), None), np.arange(len(x)), Norm(norm), goals, 0)


def test_density_ranks_rows_as_their_exact_fiftieth_neighbour_does():
    rng = np.random.default_rng(0)
    x = rng.laplace(size=(1500, 12)) @ rng.standard_normal((12, 100)) + rng.standard_normal((1500, 100))
    exact = np.sort(cdist(x, x, "cityblock"), axis=1)[:, 49]
    ranked = densest_first(task_on(x, math.inf), np.arange(1500), 1500)
    assert stats.spearmanr(exact[ranked], np.arange(1500)).statistic > 0.999


def test_clusters_take_the_rows_that_are_nearest_under_l1():
    # The last row is 3 from the first centre under either norm, and 4 or 2 from the second.
    x = np.vstack([np.tile([[0.0, 0, 0, 0], [4, 1, 1, 1]], (20, 1)), [3, 0, 0, 0]])
    members = l1_clusters(x, 40, 30, np.random.default_rng(0))
    assert members[-1] == members[0] != members[1]


def test_rectangles_leave_just_the_risk_beyond_the_budget():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(6000, 2)) ** 2
    goal = Goal.of(0.05, 0.5, len(x), 1)
    (found,), (tight,) = (
        search(task_on(x, math.inf, goal)) for search in (rectangles.tuned, rectangles.tight)
    )
    assert all((each.lower >= 0).all() for each in tight)
    gaps = np.maximum(found.lower[:, None] - x, x - found.upper[:, None]).max(axis=2).min(axis=0)
    assert goal.search_risk <= np.mean(gaps > 0.5) < goal.search_risk + 0.005
    assert np.mean(gaps > 0) < 0.07


def test_only_uncertainty_that_the_features_carry_is_foreseen():
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((1000, 50)), rng.standard_normal(1000)
    assert np.corrcoef(predicted_uncertainty(x, x[:, 3] + noise, rng), x[:, 3])[0, 1] > 0.9
    assert (
        np.corrcoef(predicted_uncertainty(x, noise, rng), noise)[0, 1] < 0.08
    )  # fitted to its own rows, it would be 0.22


def test_uncertain_regions_keep_their_risk_and_uncertainty_on_new_rows():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((12_000, 200)) * np.r_[6, 3, np.ones(198)]
    doubt = 0.5 * (rng.random(len(x)) < 0.1 + 0.3 * (x[:, 1] > 2.5))
    settings = {"risk": 0.1, "budget": 1, "norm": 2, "effort": 0.4, "min_uncertainty": 0.33}
    found = estimate(x[:2500], holdout=x[2500:], soft_labels=np.c_[1 - doubt, doubt], **settings)
    assert found.risk > 0.085
    assert found.uncertainty > 0.3


def test_wide_data_under_l_inf_finds_its_best_axis_without_the_covariance():
    x = np.random.default_rng(0).standard_normal((2400, 1100), np.float32)
    x[:, 700] *= 3
    result = er.concentration(x, risk=0.2, budget=1)
    assert "randomized" in result.notes[0]
    assert np.abs(result.estimates[0].region.function.weights[700]) > 0.9


def test_equal_numbers_of_copies_give_the_bound_of_the_distinct_rows():
    scores, copies = np.random.default_rng(0).standard_normal(300), np.arange(1500) % 300
    assert upper_bound(scores[copies], 0.1, 1, 0.9, copies) == pytest.approx(upper_bound(scores, 0.1, 1, 0.9))


def test_the_certificate_holds_at_its_rate_with_copies_where_counting_rows_does_not():
    rng, exact, failures = np.random.default_rng(0), stats.norm.cdf(stats.norm.ppf(0.3) + 1), []
    for _ in range(40):
        copies = np.repeat(np.arange(60), rng.choice([10, 30], 60))
        scores = rng.standard_normal(60)[copies]
        failures.append([upper_bound(scores, 0.3, 1, 0.9, clusters) < exact for clusters in (copies, None)])
    clustered, naive = np.mean(failures, axis=0)
    assert clustered <= 0.1 < naive


def test_copies_do_not_let_a_region_learn_its_held_out_rows():
    x = np.random.default_rng(0).standard_normal((160, 300))
    settings = {"risk": 0.2, "budget": 1, "norm": 2, "method": "principal-component"}
    plain, repeated = (er.concentration(np.repeat(x, k, axis=0), **settings) for k in (1, 6))
    assert (repeated.n_search, repeated.n_holdout) == (480, 480) and "one draw" in repeated.notes[0]
    assert repeated.estimates[0].upper_bound == pytest.approx(plain.estimates[0].upper_bound)
    assert repeated.estimates[0].upper_bound > stats.norm.cdf(stats.norm.ppf(0.2) + 1)
    leaky = er.concentration(x, holdout=x[:80], **settings)
    assert leaky.n_search == 80 and "leaves out 80 rows" in leaky.notes[0]
    for result in er.concentration(x, holdout=x, **settings), er.concentration(x[[0, 1] * 99], **settings):
        assert result.estimates[0].upper_bound == 1 and "searched too" in result.answer()


def test_uncertainty_is_shown_only_where_the_region_has_it():
    rng, shown = np.random.default_rng(0), []
    for _ in range(100):
        scores = rng.random(1000)
        uncertainty = 1.0 * (rng.random(1000) < 0.6 - scores)  # the lowest fifth has a mean of 0.5
        held_out = HeldOutScores(scores)
        shown.append([held_out.shows_uncertainty(uncertainty, least, 0.2, 0.8) for least in (0.501, 0.35)])
    falsely, rightly = np.mean(shown, axis=0)
    assert falsely <= 0.2 and rightly > 0.9


def test_a_region_that_misses_its_uncertainty_on_new_rows_bounds_nothing(tmp_path):
    x = np.random.default_rng(0).standard_normal((4000, 2))
    doubt = np.where(x[:, 1] > 1, 0.4, 0.0)
    settings = {"holdout": x[2000:], "budget": 0.5, "method": "half-space", "min_uncertainty": 0.5}
    met = er.concentration(x[:2000], soft_labels=np.c_[1 - doubt, doubt], **settings)
    doubt[2000:] /= 2
    missed = er.concentration(x[:2000], soft_labels=np.c_[1 - doubt, doubt], **settings)
    assert met.estimates[0].upper_bound < 0.2 and math.isnan(missed.estimates[0].upper_bound)
    missed.save(tmp_path / "result.json")
    assert "No bound was found" in missed.answer() and "none found" in missed.table().text()
    assert repr(er.load_result(tmp_path / "result.json")) == repr(missed)
