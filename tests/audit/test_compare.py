import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LinearRegression

import elbowroom as er
from elbowroom._audit.difference import Difference, Pair
from elbowroom._audit.gate import DropGate

OLD = er.LinearModel([1.0])


def line(n, seed=0):
    x = np.random.default_rng(seed).uniform(-1, 1, (n, 1))
    return x, (x[:, 0] > 0).astype(int)


def moved(by):
    """It loses by / 2 of the line."""
    return er.LinearModel([1.0], -by)


def test_every_difference_is_the_closed_forms():
    rng = np.random.default_rng(0)
    x, (a, b) = rng.standard_normal((400, 5)), 1 + rng.standard_normal((2, 5)) / 2
    sign = np.sign(x.sum(axis=1))
    old, new = (sign * (x @ w) / np.linalg.norm(w) for w in (a, b))
    found = er.compare(er.LinearModel(a), er.LinearModel(b), x, sign > 0, budget=[0.2, 1], noise_sd=0.5)
    exact = [np.mean(new > size) - np.mean(old > size) for size in (0, 0.2, 1)]
    assert [figure.difference for figure in found.figures[:3]] == pytest.approx(exact)
    assert found.difference == pytest.approx(exact[1:]) and (found.lower < found.difference).all()
    noisy = np.mean(special.ndtr(new / 0.5) - special.ndtr(old / 0.5))
    assert found.figures[3].difference == pytest.approx(noisy, abs=0.006)
    assert found.figures[2].worse.tolist() == np.flatnonzero((old > 1) & (new <= 1)).tolist()
    assert set(found.worse) >= {*found.figures[0].worse, *found.figures[2].worse}
    assert found.to_frame()["worse"].sum() == len(found.worse)
    ones = found.by_class().query("figure == 'clean' and `class` == 'True'").iloc[0]
    assert ones["difference"] == pytest.approx(np.mean(new[sign > 0] > 0) - np.mean(old[sign > 0] > 0))


def test_one_model_in_two_forms_meets_the_same_noise():
    found = er.compare(OLD, lambda x: (x[:, 0] > 0).astype(int), *line(200), snr_db=[3, -3])
    assert found.old_noise.accuracy[1] < 0.8
    assert np.array_equal(found.old_noise.right, found.new_noise.right) and len(found.worse) == 0


@pytest.mark.parametrize(("norm", "budget"), [(2, 0.5), ("inf", 0.04)])
@pytest.mark.parametrize("hidden_is_new", [True, False])
def test_a_model_does_not_win_by_being_harder_to_search(norm, budget, hidden_is_new):
    rng = np.random.default_rng(0)
    w, x = rng.standard_normal(300), rng.standard_normal((30, 300))
    labels, other = (x @ w > 0).astype(int), w + 0.01 * rng.standard_normal(300)

    def hidden(rows):
        return (rows @ other > 0).astype(int)

    asked = {"budget": budget, "norm": norm, "effort": 0.02}
    truth = er.robust_accuracy(er.LinearModel(other), x, labels, **asked)
    assert er.robust_accuracy(hidden, x, labels, **asked).upper > truth.upper + 0.15
    models = (er.LinearModel(w), hidden)[:: 1 if hidden_is_new else -1]
    found = getattr(er.compare(*models, x, labels, **asked), "new" if hidden_is_new else "old")
    assert np.array_equal(found.broken, truth.broken)
    taken = found.found_by == "transfer"
    assert (hidden(found.point[taken]) != labels[taken]).all()
    assert np.linalg.norm((found.point - x)[taken], float(norm), axis=1).max() <= budget


def test_a_transferred_point_keeps_to_the_rules():
    rng = np.random.default_rng(1)
    w, x = rng.standard_normal(100), rng.integers(0, 9, (40, 100)).astype(float)
    offset = -np.median(x @ w) - 0.1
    rules = {"features": er.Features(frozen=range(10), step=1), "bounds": (0, 8), "effort": 0.02}
    models = er.LinearModel(w, offset), lambda rows: (rows @ w + offset > 0).astype(int)
    found = er.compare(*models, x, (x @ w + offset > 0).astype(int), budget=[1, 2], norm="inf", **rules)
    steps = (found.new.point - x)[np.isfinite(found.new.distance)]
    assert found.difference.tolist() == [0, 0] and len(steps) > 20
    assert not steps[:, :10].any() and not (steps % 1).any()
    assert np.nanmin(found.new.point) >= 0 and np.nanmax(found.new.point) <= 8


def test_the_gate_seldom_passes_a_model_that_is_just_too_much_worse():
    @cache
    def passes(lost):
        x = np.where(np.arange(150) < lost, 0.05, np.resize([-0.5, 0.5], 150))[:, None]
        x += np.arange(150)[:, None] * 1e-6  # or they would be copies
        return er.compare(OLD, moved(0.1), x, (x[:, 0] > 0).astype(int), max_drop=0.05).passed

    rng = np.random.default_rng(0)
    assert np.mean([*map(passes, rng.binomial(150, 0.0501, 100_000))]) <= 0.025
    assert np.mean([*map(passes, rng.binomial(150, 0.005, 100_000))]) >= 0.9


@pytest.mark.parametrize(
    ("n", "changes", "chances"),
    [
        (100, [-1, 0], [0.02, 0.98]),  # often no row differs, and a normal interval has no width
        (300, [-1, 0, 1], [0.12, 0.78, 0.1]),
        (60, [-1, 0.01], [3 / 101, 98 / 101]),  # small gains hide rare losses
    ],
)
def test_the_paired_interval_covers(n, changes, chances):
    assert np.dot(changes, chances) == pytest.approx(-0.02)
    counts = np.random.default_rng(0).multinomial(n, chances, 300)
    interval = cache(lambda *counts: Pair.of(0, np.repeat(changes, counts)).interval(0.9))
    ends = np.array([interval(*k) for k in counts])
    assert np.mean(ends[:, 0] > -0.02) <= 0.05 and np.mean(ends[:, 1] < -0.02) <= 0.05


@pytest.mark.parametrize(("by", "passes"), [(0.0, True), (0.06, True), (0.16, False)])
def test_as_many_rows_as_it_asks_for_settle_the_gate(by, passes):
    def gate(n):
        x = (np.resize(np.linspace(0.02, 1.98, 50), n) + np.arange(n) * 1e-9)[:, None]
        return er.compare(OLD, moved(by + 1e-3), x, np.ones(n, int), max_drop=0.05)  # one class is the total

    few = gate(50)
    assert few.passed is False and f"about {few.rows_needed:,.0f} like these" in few.answer()
    enough = gate(50 * math.ceil(few.rows_needed / 50))
    assert (enough.passed, enough.rows_needed) == (passes, None)
    assert gate(50 * max(1, int(0.8 * few.rows_needed / 50))).rows_needed is not None


def test_copies_of_the_rows_narrow_no_interval():
    x, labels = line(40)
    once, tenfold = (
        er.compare(OLD, moved(0.3), np.repeat(x, k, axis=0), np.repeat(labels, k), budget=0.1)
        for k in (1, 10)
    )
    assert once.lower < once.difference < once.upper
    assert [*tenfold.lower, *tenfold.upper] == pytest.approx([*once.lower, *once.upper])
    assert tenfold.new.interval(0.5) == pytest.approx(once.new.interval(0.5))


def test_equal_models_need_the_rows_of_the_rule_of_three():
    found = er.compare(OLD, OLD, *line(20), max_drop=0.01)
    assert found.rows_needed == 10 * math.ceil(math.log(0.025) / math.log(0.99) / 10)
    assert er.compare(OLD, OLD, *line(20), max_drop=0).rows_needed == math.inf


def test_with_proofs_the_interval_allows_for_unproved_rows():
    kept, unproved = np.ones(1000), np.arange(1000) < 100
    found = Difference.of("robust", Pair.of(kept, kept, 0, unproved), 0.95)
    assert found.difference == 0 and found.lower < -0.1 and 0 < found.upper < 0.005


@pytest.mark.parametrize(
    ("old", "new", "max_drop", "words"),
    [
        (
            0,
            0.3,
            0.05,
            "The gate fails: the rows show a drop of more than 5 points (clean). The new model is worse",
        ),
        (
            0,
            0.04,
            0.05,
            "The gate passes: every interval rules out a drop of more than 5 points. The new model is worse",
        ),
        (0.3, 0, None, "The new model is better"),
        (0, 0, None, "No figure shows"),
    ],
)
def test_the_answer_follows_from_the_figures(old, new, max_drop, words):
    assert er.compare(moved(old), moved(new), *line(1000), max_drop=max_drop).answer().startswith(words)


def test_a_saved_comparison_reads_the_same_and_a_checkpoint_keeps_the_models_apart(tmp_path):
    asked = {"budget": "1/10", "snr_db": 3, "max_drop": 0.01, "checkpoint": tmp_path / "run"}
    found = er.compare(OLD, moved(0.2), *line(100), **asked)
    found.save(tmp_path / "saved.json")
    assert repr(er.load_result(tmp_path / "saved.json")) == repr(found)
    assert er.compare(OLD, moved(0.2), *line(100), **asked).to_json() == found.to_json()
    assert len(found.plot().get_yticklabels()) == 3


@pytest.mark.parametrize(
    ("asked", "message"), [({"max_drop": 2}, "write 0.02"), ({"clip": True, "snr_db": 3}, "needs bounds")]
)
def test_bad_arguments_are_named(asked, message):
    with pytest.raises(er.InputError, match=message):
        er.compare(OLD, OLD, *line(10), **asked)


def test_the_gate_blames_missing_proofs_only_where_they_are_missing():
    x, labels = np.linspace(-1, 1, 40)[:, None], np.repeat([0, 1], 20)
    model = er.LinearModel([1.0])
    exact = er.compare(model, model, x, labels, budget=0.1, max_drop=0, certify=True)
    assert "(in every figure), as the drop is at that limit" in exact.answer()
    unproved = replace(exact, new=replace(exact.new, proved_distance=np.zeros(40)))
    assert "(l2 budget 0.1): 36 rows are neither proved nor broken" in unproved.answer()


def rare_class():
    labels = (np.arange(2000) % 20 == 0).astype(int)
    return (np.random.default_rng(0).standard_normal(2000) + 2 * labels)[:, None], labels


def test_a_model_that_ignores_the_rare_class_fails_the_gate_by_that_class():
    found = er.compare(moved(1.2), moved(100), *rare_class(), budget=0.1, max_drop=0.02)
    assert (found.lower > 0).all() and (found.passed, found.rows_needed) == (False, None)
    assert "in the class 1" in found.answer() and "the commonest class weighs most" in found.answer()
    assert "The class that fares worst is 1" in replace(found, max_drop=None).answer()


def test_a_balanced_difference_is_the_mean_of_the_classes():
    found = er.compare(moved(1.2), moved(2), *rare_class(), budget=0.1, noise_sd=0.5, balanced=True)
    by_class = found.by_class().groupby("figure")["difference"].mean()
    assert {f.name: f.difference for f in found.figures} == pytest.approx(by_class.to_dict())
    assert found.difference == pytest.approx(found.new.upper - found.old.upper)
    assert found.figures[2].new == pytest.approx(found.new_noise.accuracy[0])


def test_among_many_classes_chance_seldom_shows_a_drop():
    """Each of 40 classes drops by just the limit. Judged one by one, some would be shown to drop by more."""
    classes, rng = np.repeat(np.arange(40), 100).astype(str), np.random.default_rng(0)
    together = one_by_one = 0
    for _ in range(10):
        pair = Pair.of(1, rng.random(4000) > 0.2)
        figure = Difference.of("clean", pair, 0.5)
        together += bool(DropGate(0.2, 0.5, (figure,), (pair,), classes, False).class_drops)
        worst = np.argmin(pair.new.reshape(40, 100).mean(axis=1))
        one_by_one += pair.take(classes == str(worst)).interval(0.5)[1] < -0.2
    assert together <= 3 and one_by_one >= 9


def weakly_searched(found, rows):
    """The comparison as if these rows of the new model were neither proved nor finished."""
    new = replace(found.new, proved_distance=np.where(rows, 0, found.new.proved_distance), finished=~rows)
    return replace(found, new=new)


@pytest.mark.parametrize("where", ["anywhere", "in the rare class"])
def test_the_gate_cannot_tell_where_undecided_rows_could_change_it(where):
    x, labels = rare_class()
    exact = er.compare(moved(1), moved(1), x, labels, budget=0.1, max_drop=0.08)
    assert "rules out" in exact.answer()
    doubtful = weakly_searched(exact, np.arange(2000) % 4 == 1 if where == "anywhere" else labels == 1)
    assert doubtful.passed is False and "cannot tell" in doubtful.answer()
    assert all(remedy in doubtful.answer() for remedy in ("surrogate", "certify", "accept_search"))
    accepted = replace(doubtful, accept_search=True)
    assert accepted.passed and "rule" not in accepted.answer()
    assert weakly_searched(exact, np.arange(2000) == 1).passed  # one row cannot change it


def test_features_are_counted_under_norm_0():
    x = np.random.default_rng(0).uniform(0, 1, (60, 3))
    old, new = er.LinearModel([1.0, 1, 1], -1.5), er.LinearModel([3.0, 0, 0], -1.5)
    labels = (x.sum(axis=1) > 1.5).astype(int)
    found = er.compare(old, new, x, labels, budget=1, norm=0, bounds=(0, 1))
    most = np.where(labels, x.max(axis=1), (1 - x).max(axis=1))
    assert found.difference[0] == pytest.approx(-np.mean(np.abs(x.sum(axis=1) - 1.5) > most))


def test_regressors_are_judged_against_the_label_also_at_each_others_points(tmp_path):
    rng = np.random.default_rng(0)
    w, x = rng.standard_normal(100) / 10, rng.standard_normal((30, 100))
    labels = 50 + x @ w + rng.uniform(-1.1, 1.1, 30)
    old = er.load_model(LinearRegression().fit(np.eye(101, 100), 50 + np.append(w, 0)), tolerance=1)
    new = er.load_model(lambda rows: np.round(50.2 + rows @ w, 1), tolerance=1)  # flat to small probes
    found = er.compare(old, new, x, labels, budget=0.4, noise_sd=0.1, max_drop=0.1, effort=0.02)
    kept = np.abs(50 + x @ w - labels) + 0.4 * np.linalg.norm(w) <= 1
    assert found.old.upper[0] == kept.mean()
    broken = found.new.broken[:, 0]
    assert (np.abs(np.round(50.2 + found.new.point[broken] @ w, 1) - labels[broken]) > 1).all()
    assert broken[np.abs(50.2 + x @ w - labels) > 1.05].all() and "within 1 of the label" in found.summary()
    er.write_report(found, tmp_path / "page.html")
    assert "By class" not in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_taggers_lose_a_row_with_any_tag():
    x = np.random.default_rng(0).standard_normal((40, 2))
    old, new = (er.load_model(er.LinearModel(np.eye(2), [0, b]), decision="each") for b in (0, 0.5))
    found = er.compare(old, new, x, (x > 0).astype(int), budget=0.2)
    kept = [(np.sign(x) * (x + np.array([0, b])) > 0.2).all(axis=1).mean() for b in (0, 0.5)]
    assert found.difference[0] == pytest.approx(kept[1] - kept[0])
