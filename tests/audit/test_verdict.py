"""The verdict blames a model only when it can show a better one."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import elbowroom as er
from elbowroom._audit import audit, limits
from elbowroom._audit.verdict import Lead

SEEDS = 8


def gaussians(d, seed, n=1000):
    """Rows, labels, and the weights of the best classifier at any l2 budget below 1.5."""
    rng = np.random.default_rng([d, seed])
    labels, best = rng.integers(2, size=n), np.full(d, 1 / math.sqrt(d))
    return rng.normal(size=(n, d)) + 1.5 * np.outer(2 * labels - 1, best), labels, best


@pytest.fixture
def limit(monkeypatch):
    """The verdict at a budget of 0.5. It skips concentration and most distances, which have no part in it."""

    def skipped(*arguments, **settings):
        raise er.InputError("Skipped.")

    monkeypatch.setitem(audit.__globals__, "concentration_of", skipped)
    monkeypatch.setitem(audit.__globals__, "ALLOWANCES", replace(limits.ALLOWANCES, sample=10))

    def verdict(model, x, labels, seed):
        return audit(model, x, labels=labels, budget=0.5, balanced=False, seed=seed).limit[0]

    return verdict


@pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
@pytest.mark.parametrize("d", [2, 20, 200])
@pytest.mark.slow
def test_only_a_worse_model_is_blamed(d, limit):
    best, coins = [], []
    for seed in range(SEEDS):
        x, labels, w = gaussians(d, seed)
        tossed = np.random.default_rng(seed).permutation(labels)
        best.append(limit(er.LinearModel(w), x, labels, seed))
        coins.append(limit(LogisticRegression().fit(x, tossed), x, tossed, seed))
    # At a rate of 5%, more than one in eight comes once in twenty.
    assert best.count("model") <= 1 and coins.count("model") <= 1
    assert set(best) == ({"data"} if d == 2 else {"unclear"})
    for seed in range(2):
        x, labels, w = gaussians(d, seed)
        assert limit(er.LinearModel(w + 2 * (np.eye(d)[0] - np.eye(d)[1])), x, labels, seed) == "model"


@pytest.mark.parametrize(
    ("n", "differing"), [(30, 0.3), (100, 0.05), pytest.param(1000, 0.2, marks=pytest.mark.slow)]
)
def test_a_lead_keeps_its_error_rates(n, differing):
    rng = np.random.default_rng(0)

    @cache  # many draws have the same counts
    def lead(won, unequal):
        rows = np.arange(n)
        return Lead.of(rows < won, (rows >= won) & (rows < unequal), 0.95, 1)

    def leads(wins):
        return [lead(np.sum(u < wins), np.sum(u < differing)) for u in rng.random((1500, n))]

    assert np.mean([lead.shown for lead in leads(differing / 2)]) <= 0.05
    assert np.mean([lead.lower <= 0.6 * differing <= lead.upper for lead in leads(0.8 * differing)]) > 0.93


def test_the_loss_is_split_and_paired_on_held_out_rows(tmp_path):
    x, labels, w = gaussians(20, 0, n=3000)
    worse = er.LinearModel(w + np.eye(20)[0] - np.eye(20)[1])
    found = er.audit(worse, x, labels=labels, budget=[0.5, 1])
    assert len(found.rows) == 100 and len(found.scored.rows) == 3000 and len(found.floor.rows) == 1500
    assert (
        found.robust_accuracy.tolist() == er.robust_accuracy(worse, x, labels, budget=[0.5, 1]).upper.tolist()
    )
    held, verdict = found.floor.rows, found.verdicts[0]
    kept = [
        er.robust_accuracy(m, x[held], labels[held], budget=0.5) for m in (found.floor.classifiers[0], worse)
    ]
    assert verdict.avoidable == pytest.approx(kept[0].upper[0] - kept[1].upper[0], abs=0.002)
    truth = stats.norm.cdf(1) - stats.norm.cdf(1.5 / math.sqrt(3) - 0.5)
    assert verdict.lead.lower < truth < verdict.lead.upper + 0.01
    assert verdict.forced + verdict.avoidable + verdict.unknown == pytest.approx(1 - found.robust_accuracy[0])
    assert f"{100 * found.verdicts[found.telling_position].lead.share:.3g} points more" in found.answer()
    found.save(tmp_path / "audit.json")
    assert repr(er.load_result(tmp_path / "audit.json")) == repr(found)


def test_copies_stay_on_one_side_and_count_once():
    """A classifier that remembers its rows would be right on their copies, although the labels are random."""
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(60, 80)), rng.permutation(60) % 2
    which = rng.permutation(np.repeat(np.arange(60), 5))
    model = er.LinearModel(rng.normal(size=80))
    with pytest.warns(er.ElbowroomWarning, match="chance"):
        found = er.audit(model, rows[which], labels=labels[which], budget=0.1, sample=300, effort=0.1)
    assert np.bincount(which[found.floor.rows], minlength=60).tolist().count(5) == 30
    assert len(found.floor.rows) == found.floor.n_search == 150
    assert found.floor.floor[0] < 0.75 and found.limit[0] != "model"
    kept = round(60 * found.robust_accuracy[0])
    assert np.ravel(found.robust_interval()) == pytest.approx(stats.binomtest(kept, 60).proportion_ci())


def test_the_best_model_is_not_blamed():
    x, labels, w = gaussians(20, 1)
    findings = er.audit(er.LinearModel(w), x, labels=labels, budget=0.5).findings()
    assert (
        "is not shown to be below the floor" in findings["The limit"] and "More rows" in findings["The limit"]
    )
    assert findings["Concentration"].count(". ") == 0 and "may explain up to" in findings["Concentration"]


def test_an_explicit_sample_is_all_that_the_model_is_scored_on():
    x, labels, w = gaussians(2, 0)
    found = er.audit(er.LinearModel(w), x, labels=labels, budget=0.5, sample=100)
    assert found.scored.rows.tolist() == found.rows.tolist() == found.floor.rows.tolist()


def test_the_floor_faces_the_models_threat():
    """The first column tells the label, but only while it is frozen."""
    x, labels, _ = gaussians(8, 0)
    x[:, 0] = 0.01 * (labels + 0.5)
    model, settings = er.LinearModel(np.arange(8.0)), {"labels": labels, "budget": 1, "sample": 200}
    free, frozen = (er.audit(model, x, features=f, **settings) for f in (None, er.Features(frozen=[0])))
    assert free.floor.floor[0] < 0.8 and frozen.floor.floor[0] > 0.98 and frozen.ceiling.ceiling[0] == 1


def test_an_unproved_model_is_given_its_best_case():
    x, labels, w = gaussians(2, 0, n=400)
    found = er.audit(lambda x: x @ w, x, labels=labels, budget=1.5, sample=40, fast=True)
    assert found.proved_accuracy[0] == 0 and "stronger attacks may take more" in found.summary()


def test_an_audit_of_format_1_says_that_it_had_no_floor():
    found = er.load_result(Path(__file__).parents[1] / "formats/1/audit.json")
    assert found.floor is None and "made without a floor" in found.findings()["The limit"]
    assert "is the limit" not in found.summary()


@pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
def test_a_rare_class_is_not_taken_for_random_labels(limit):
    """The best classifier hardly beats the commonest label, and under attack the model is far below it."""
    rng = np.random.default_rng(0)
    labels = (rng.random(1000) < 0.25).astype(int)
    x = rng.normal(size=(1000, 30)) + np.outer(labels, np.eye(30)[0])
    assert limit(er.LinearModel(np.eye(30)[0], -0.5), x, labels, 0) == "model"
