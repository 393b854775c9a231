"""The audit of a table with a rare class, against the closed form of a linear model."""

import numpy as np
import pandas as pd
import pytest

import elbowroom as er
from elbowroom._audit import sampling

RNG = np.random.default_rng(0)
LABELS = np.where(np.arange(1200) % 12 == 0, "bad", "good")
Z = RNG.standard_normal((1200, 2)) - np.outer(LABELS == "bad", [2, 0])
LOANS = pd.DataFrame({"income": 50_000 + 9000 * Z[:, 0], "rate": 8 + 2 * Z[:, 1]})
MODEL = er.LinearModel([1 / 9000, 0], -41_000 / 9000, classes=["bad", "good"])
SPREAD = LOANS["income"].std(ddof=0)
MARGIN = ((LOANS["income"] - 41_000) / SPREAD).to_numpy()


@pytest.fixture(scope="module")
def found():
    return er.audit(MODEL, LOANS, labels=LABELS, effort=0.1)


def test_it_opens_with_its_units_and_the_decisions_that_a_small_change_overturns(found):
    first, second, third, *_ = found.answer().split(". ")
    assert first == "Changes are measured in standard deviations, inside the columns' observed ranges"
    assert found.budget.tolist() == [0.25, 0.5, 1, 2] and second.endswith("above all through income")
    assert third.startswith("Where the model says bad, it overturns")
    bad, good = found.overturned
    assert (bad.n_rows, bad.share) == (np.sum(MARGIN < 0), np.mean(MARGIN < 0))
    near = -MARGIN[(MARGIN < 0) & (MARGIN > -0.25)]
    assert bad.found == bad.possible == pytest.approx(len(near) / bad.n_rows)
    assert good.lower < np.mean(MARGIN[MARGIN > 0] < 0.25) < good.upper
    (column,) = bad.columns
    assert (column.name, column.direction, good.columns[0].direction) == ("income", "up", "down")
    assert column.typical == pytest.approx(np.median(near) * SPREAD, rel=0.06)
    assert f"income +{column.typical:,.0f}" in found.tables()[0].rows[0]


def test_a_rare_class_weighs_the_same_everywhere(found):
    signed = np.where(LABELS == "good", MARGIN, -MARGIN)
    kept = [[np.mean(signed[name == LABELS] > size) for name in ("bad", "good")] for size in (0, 0.25, 0.5)]
    assert [found.accuracy, *found.robust_accuracy[:2]] == pytest.approx(np.mean(kept, axis=1))
    assert (
        found.balanced and found.floor.balanced and found.ceiling.balanced and found.noise_accuracy.balanced
    )
    assert "each class weighing the same" in found.answer() and "The worst class is" in found.answer()
    assert np.sum(LABELS[found.rows] == "bad") == 50 == np.sum(LABELS[found.floor.rows] == "bad")
    assert "model" not in found.limit[:2]  # it is the best classifier there


def test_the_saved_audit_reads_the_same(found, tmp_path):
    found.save(tmp_path / "audit.json")
    assert repr(er.load_result(tmp_path / "audit.json")) == repr(found)


def test_a_small_sample_still_draws_decisions_as_they_come():
    subsets = sampling.Subsets.of(er.Dataset(Z, LABELS), 10, 0, balanced=True)
    assert (
        np.sum(subsets.first(120).labels == "bad") == 60 > 3 * np.sum(subsets.at_random(120).labels == "bad")
    )


@pytest.mark.parametrize("balanced", [False, True])
def test_accuracy_compare_and_audit_agree_on_the_same_rows(balanced):
    def curved(x):
        return np.where(x[:, 0] + 0.5 * np.sin(3 * x[:, 1]) > -1, "good", "bad")

    x, labels = Z[:24], LABELS[:24]
    asked = {"budget": [0.3, 0.8], "balanced": balanced, "effort": 0.05}
    alone = er.robust_accuracy(curved, x, labels, **asked)
    compared = er.compare(curved, curved, x, labels, **asked)
    audited = er.audit(curved, x, labels=labels, fast=True, **asked)
    assert 0 < alone.upper[1] < alone.upper[0]
    assert np.array_equal(alone.broken, audited.scored.broken)
    assert alone.upper.tolist() == compared.new.upper.tolist() == audited.robust_accuracy.tolist()
    assert np.array_equal(alone.interval(alone.upper), audited.robust_interval())


def test_budgets_are_never_too_small_to_move_a_cell():
    counts = pd.DataFrame(RNG.integers(0, 3, (60, 2)), columns=["visits", "calls"])
    found = er.audit(er.LinearModel([1.0, 1.0], -2.5), counts, labels=counts.sum(axis=1) > 2, effort=0.1)
    assert found.budget[0] >= 1 / counts.std(ddof=0).max() and found.robust_accuracy[0] < 1
