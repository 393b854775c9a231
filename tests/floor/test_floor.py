"""`accuracy_floor` as its user meets it."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.datasets import load_digits, make_circles

import elbowroom as er
from elbowroom._limits.floor.search import Search
from elbowroom._parallel import Run
from elbowroom._spec.allowance import Allowance
from elbowroom._specify import specify


def gaussians(n, d, seed=0):
    rng = np.random.default_rng(seed)
    labels, mean = rng.integers(2, size=n), np.full(d, 1.5 / math.sqrt(d))
    return rng.normal(size=(n, d)) + np.outer(2 * labels - 1, mean), labels


@pytest.fixture(autouse=True)
def in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def digits():
    x, labels = load_digits(return_X_y=True)
    x, labels = (x.reshape(-1, 8, 8) * 15).astype(np.uint8), np.array(list("abcdefghij"))[labels]
    return x, labels, er.accuracy_floor(x, labels, budget=["1/2", 0], bounds=(0, 1), effort=0.3)


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    job, income = rng.choice(["clerk", "cook", "pilot"], 600), rng.normal(50, 20, 600)
    table = pd.DataFrame({"job": job, "income": income, "age": rng.integers(20, 70, 600)})
    table["repaid"] = np.where(
        (income + 40 * (job == "pilot") > 60) | (np.arange(600) % 10 == 0), "yes", "no"
    )
    table.loc[::10, "income"] = np.nan
    return table


@pytest.mark.parametrize(("d", "p"), [(2, 2), (20, 2), (200, 2), (20, 1), (200, math.inf)])
def test_gaussian_classes_come_within_three_points_of_the_optimum(d, p):
    budget = 0.5 * d ** (1 / p - 1 / 2)  # so that the best classifier loses half a deviation of its margin
    result = er.accuracy_floor(*gaussians(6000, d), budget=budget, norm=p, effort=0.5)
    best = special.ndtr(1)
    assert best - 0.03 < result.floor[0] and result.interval()[0][0] < best


def test_rings_need_prototypes_and_one_telling_column_needs_a_threshold():
    rings = er.accuracy_floor(*make_circles(600, noise=0.03, factor=0.4, random_state=0), budget=0.15)
    assert rings.floor[0] > 0.95 and rings.classifiers[0].family == "prototypes"
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    votes = np.where(rng.random((600, 15)) < 0.8, labels[:, None], 1 - labels[:, None])
    ballot = er.accuracy_floor(votes + 0.0, labels, budget=0.45, norm="inf", features=er.Features())
    assert ballot.floor[0] > 0.95 and "thresholded" in ballot.classifiers[0].family


def test_a_hopeless_budget_leaves_the_commonest_label():
    x, labels = gaussians(600, 3)
    labels[:200] = 1
    result = er.accuracy_floor(x, labels, budget=50, effort=0.1)
    assert result.floor[0] == labels[result.rows].mean()
    assert "commonest label" in result.summary()
    assert er.robust_accuracy(result.classifiers[0], x, labels, budget=50).lower[0] == labels.mean()


def test_held_out_rows_shape_nothing():
    x, labels = gaussians(400, 5)
    found = [
        er.accuracy_floor(x[:300], labels[:300], budget=0.5, holdout=(x[300:], held), effort=0.1)
        for held in (labels[300:], 1 - labels[300:])
    ]
    assert found[0].classifiers[0].to_json() == found[1].classifiers[0].to_json()
    assert found[0].floor[0] > 0.7 > 0.2 > found[1].floor[0]


def test_classifiers_predict_the_labels_as_given_and_are_saved(digits, tmp_path):
    x, labels, result = digits
    assert result.proved.shape == (898, 2) and result.floor[0] > 0.65 and result.floor[1] > 0.93
    right = result.classifiers[0].predict(x[result.rows]) == labels[result.rows]
    assert right.tolist() == result.correct[:, 0].tolist() and right[result.proved[:, 0]].all()
    result.save(tmp_path / "floor.json")
    again = er.load_result(tmp_path / "floor.json")
    assert repr(again) == repr(result) and "1/2" in repr(again) and again.to_json() == result.to_json()
    again.classifiers[0].save(tmp_path / "model.json")
    measured = er.robust_accuracy(tmp_path / "model.json", x[result.rows], labels[result.rows])
    assert measured.correct.tolist() == right.tolist()
    with pytest.raises(er.InputError, match="one model is needed"):
        er.load_model(tmp_path / "floor.json")
    assert (
        again.to_frame().floor.tolist()
        == result.floor.tolist()
        == again.plot().lines[0].get_ydata()[::-1].tolist()
    )


def test_every_measurement_takes_a_classifier(digits):
    x, _, result = digits
    model, rows = result.classifiers[0], x[result.rows[result.proved[:, 0]][:3]]
    distance = er.adversarial_distance(model, rows, bounds=(0, 1))
    assert (
        distance.method == "gradients" and (distance.distance > 0.5).all() and (distance.distance < 2).all()
    )
    assert (er.noise_radius(model, rows).radius > distance.distance).all()
    assert (er.quantization(model, rows).bits <= 4).all()


def test_a_raw_table_with_rules(loans):
    rules = er.Features(frozen=["age"], unit={"income": 5})
    result = er.accuracy_floor(
        loans[:400], "repaid", budget=1, features=rules, holdout=loans[400:], effort=0.3
    )
    model, held = result.classifiers[0], loans[400:]
    assert result.floor[0] > 0.75
    attacked = er.robust_accuracy(model, held[:30], "repaid", budget=1, features=rules, effort=0.2)
    assert attacked.broken.tolist() == (~result.proved[:30]).tolist()
    # Other codes, another order of columns, a new word and a gap.
    others = pd.DataFrame(
        {"age": 40, "income": [45, 45, np.nan, 120], "job": ["pilot", "cook", "cook", "actor"]}
    )
    assert model.predict(others).tolist() == ["yes", "no", "yes", "yes"]
    swapping = er.Features(frozen=["age"], unit={"income": 5}, swap=1)
    swapped = er.accuracy_floor(loans[:400], "repaid", budget=1, features=swapping, holdout=held, effort=0.3)
    assert swapped.floor[0] < result.floor[0] - 0.03


def test_a_rescaled_table_gives_a_classifier_of_its_raw_values(tmp_path):
    x, labels = gaussians(2200, 3)
    table = pd.DataFrame(x * [1, 1e3, 1e-3] + [0, 1e6, 5], columns=list("abc")).assign(label=labels)
    table[:2000].to_csv(tmp_path / "one.csv", index=False)
    table[2000:].to_csv(tmp_path / "other.csv", index=False)
    one, other = (er.load_data(tmp_path / f"{name}.csv", rescale="standard") for name in ("one", "other"))
    result = er.accuracy_floor(one, budget=0.3, holdout=other, effort=0.2)
    raw, model = table[2000:].drop(columns="label"), result.classifiers[0]
    assert (model.predict(raw) == labels[2000:]).tolist() == result.correct[:, 0].tolist()
    units = er.Features(unit=dict(zip("abc", one.spread, strict=True)))
    attacked = er.robust_accuracy(model, raw, labels[2000:], budget=0.3, features=units)
    assert result.floor[0] > 0.75 and attacked.upper[0] == pytest.approx(result.floor[0], abs=0.02)


def traced(x, labels, **settings):
    er.accuracy_floor(*gaussians(40, 2), budget=1, effort=0.01)  # what is imported late is no working memory
    held = x[:1000], labels[:1000]
    tracemalloc.start()
    result = er.accuracy_floor(x[1000:], labels[1000:], holdout=held, features=er.Features(), **settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def test_memory_is_kept_and_the_cost_is_told():
    result, peak = traced(*gaussians(12_000, 100), budget=0.5, bounds=(-9, 9), effort=0.05, memory=10**7)
    assert peak < 1.1e7
    assert result.floor[0] > 0.75 and "Raise memory" in " ".join(result.notes)


def test_memory_is_kept_with_thousands_of_classes():
    rng = np.random.default_rng(0)
    labels = rng.integers(2000, size=9000)
    x = rng.normal(size=(2000, 12))[labels] + 0.05 * rng.normal(size=(9000, 12))
    result, peak = traced(x, labels, budget=0.1, effort=0.05, memory=10**7)
    assert peak < 1e7 and result.floor[0] > 0.85  # a matrix over pairs of classes would take 3e7
    with pytest.raises(er.InputError, match="needs 3 MB, but memory is 1 MB"):
        er.accuracy_floor(x, labels, holdout=(x + 1, labels), budget=0.1, memory=10**6)


def test_copies_stay_on_one_side_and_count_as_one_draw():
    rng = np.random.default_rng(0)
    x, labels, source = rng.normal(size=(80, 60)), np.arange(80) % 2, rng.permutation(480) % 80
    result = er.accuracy_floor(x[source], labels[source], budget=0.05, effort=0.1)
    assert np.bincount(source[result.rows]).tolist().count(6) == 40 and result.n_search == 240
    exact = stats.binomtest(round(40 * result.floor[0]), 40).proportion_ci()
    assert np.ravel(result.interval()) == pytest.approx(exact) and exact.low < 0.5
    leaky = er.accuracy_floor(x, labels, holdout=(x[:40].astype("f"), labels[:40]), budget=0.05, effort=0.1)
    assert leaky.n_search == 40 and leaky.floor[0] < 0.7 and "leaves out 40 rows" in leaky.notes[0]
    with pytest.raises(er.InputError, match="their copies"):
        er.accuracy_floor(x, labels, holdout=(x, labels), budget=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_four_distinct_rows_are_enough(seed):
    x, labels = [[-2.5], [-1.5], [1.5], [2.5]] * 10, [0, 0, 1, 1] * 10
    result = er.accuracy_floor(x, labels, budget=0.5, effort=0.1, seed=seed)
    assert result.floor[0] == 1 and result.interval()[0][0] == pytest.approx(0.025**0.5)


def test_a_balanced_floor_nears_the_balanced_optimum():
    rng = np.random.default_rng(0)
    labels = rng.random(8000) < 0.05
    x = rng.normal(size=(8000, 3)) + np.outer(labels, [2, 0, 0])
    plain, balanced = (
        er.accuracy_floor(x, labels, budget=0.25, balanced=b, effort=0.2) for b in (False, True)
    )
    by_class = [balanced.proved[labels[balanced.rows] == label].mean() for label in (False, True)]
    assert balanced.floor[0] == pytest.approx(np.mean(by_class)) and "balanced" in balanced.answer()
    low, high = balanced.interval()
    assert low < special.ndtr(0.75) < high < low + 0.08 and plain.floor[0] > 0.93


def test_a_proved_model_competes_on_rows_that_are_new_to_it():
    x, labels = gaussians(440, 100)
    best, worst = er.LinearModel(np.ones(100)), er.LinearModel(np.eye(100)[0])
    settings = {"budget": [0.5, 50], "effort": 0.1}
    with pytest.raises(er.InputError, match="new to them"):
        er.accuracy_floor(x, labels, models=[best], **settings)
    holdout = x[30:], labels[30:]
    result = er.accuracy_floor(x[:40], labels[:40], holdout=holdout, models=[worst, best], **settings)
    margins = (2 * labels[40:] - 1) * x[40:].sum(axis=1) / 10
    assert result.rows.tolist() == list(range(10, 410))
    assert result.proved[:, 0].tolist() == (margins > 0.5).tolist()
    assert "model 2" in result.set_by[0] and result.set_by[1] == "constant" and "model 2" in result.answer()
    exact = stats.binomtest(np.sum(margins > 0.5), 400).proportion_ci(1 - 0.05 / 3)
    assert np.array(result.interval())[:, 0] == pytest.approx(exact)
    result.save("floor.json")
    assert repr(er.load_result("floor.json")) == repr(result)


def test_a_saved_floor_holds_only_the_words_that_it_reads(loans):
    table = loans[:90].assign(email=[f"user{k}@example.org" for k in range(90)])
    table.loc[[3, 4], "job"] = "astronaut"
    rules = er.Features(unit={"income": 5})
    result = er.accuracy_floor(pd.concat([table] * 4), "repaid", budget=0.1, features=rules, effort=0.1)
    assert "pilot" in result.to_json()
    assert "example.org" not in result.to_json() and "astronaut" not in result.to_json()
    result.save("floor.json")
    predicted = er.load_result("floor.json").classifiers[0].predict(table.drop(columns="repaid"))
    assert (predicted == table.repaid).to_numpy()[result.rows % 90].tolist() == result.correct[:, 0].tolist()


def exported(classifier, inputs):
    runtime = pytest.importorskip("onnxruntime")
    classifier.to_onnx("floor.onnx")
    pytest.importorskip("onnx").checker.check_model("floor.onnx", full_check=True)
    return runtime.InferenceSession("floor.onnx").run(None, inputs)[0]


@pytest.mark.parametrize("norm", [2, math.inf])
def test_every_family_is_exported_and_called_alike(digits, norm):
    x, labels, _ = digits
    data, spec = specify([], x[:300], labels[:300], norm=norm)
    allowance = Allowance.of(spec.perturbation, 0.1, 64)
    for classifier in Search(data, Run(effort=0.05), 10**8).candidates(allowance):
        scores = exported(classifier, {"x": np.float32(x / 255)})
        assert scores == pytest.approx(classifier(x), rel=1e-4, abs=0.1), classifier.family
        assert classifier.classes[scores.argmax(axis=1)].tolist() == classifier.predict(x).tolist()


def test_a_raw_table_is_exported_with_its_words_and_gaps(loans):
    table = loans.assign(owner=loans.age > 40, street=[f"n{k % 200}" for k in range(600)])
    rules = er.Features(unit={"income": 5})
    result = er.accuracy_floor(table, "repaid", budget=0.2, features=rules, effort=0.1)
    table = table.drop(columns="repaid")
    table.loc[:5, "job"] = ["actor", None] * 3
    inputs = {name: table[[name]].to_numpy(np.float32) for name in ("income", "age", "owner")}
    inputs |= {name: table[[name]].fillna("").to_numpy(object) for name in ("job", "street")}
    classifier = result.classifiers[0]
    assert exported(classifier, inputs) == pytest.approx(classifier(table), rel=1e-4, abs=0.1)


def test_an_export_takes_raw_values_and_keeps_the_precision_of_those_far_from_zero():
    x, labels = gaussians(200, 2)
    raw = x * [1, 100] + [1.7e9, 0]
    data = er.Dataset(x, labels, offset=np.array([1.7e9, 0]), spread=np.array([1.0, 100]))
    result = er.accuracy_floor(data, budget=0.1, effort=0.1)
    right = exported(result.classifiers[0], {"x": raw}).argmax(axis=1) == labels
    assert right[result.rows].tolist() == result.correct[:, 0].tolist() and right.mean() > 0.85


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_a_device_trains_as_well(p):
    pytest.importorskip("torch")
    settings = {"budget": 0.2, "norm": p, "bounds": (-9, 9), "effort": 0.1}
    here, there = (er.accuracy_floor(*gaussians(500, 4), device=d, **settings) for d in (None, "cpu"))
    assert there.floor == pytest.approx(here.floor, abs=0.02)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"labels": None}, "no labels"),
        ({"labels": np.zeros(40)}, "one label"),
        ({"x": np.eye(6), "labels": [0, 1] * 3}, "3 rows to train on"),
        ({"holdout": np.zeros((5, 2))}, r"\(rows, labels\)"),
        ({"holdout": (np.zeros((2, 3)), [0, 1])}, "must match"),
        ({"holdout": (np.zeros((2, 2)), ["a", "b"])}, "Name them alike"),
        ({"holdout": (np.full((2, 2), 99.0), [0, 1]), "bounds": (-9, 9)}, "outside the bounds"),
        ({"norm": 0}, "needs p >= 1"),
        ({"budget": -1}, "at least 0"),
    ],
)
def test_bad_input_is_named(change, words):
    x, labels = gaussians(40, 2)
    with pytest.raises(er.InputError, match=words):
        er.accuracy_floor(**{"x": x, "labels": labels, "budget": 1} | change)


def test_a_few_rows_may_bring_the_ids_that_training_left_out(loans):
    table = loans.assign(email=[f"user{k}@example.org" for k in range(600)])
    rules = er.Features(unit={"income": 5})
    result = er.accuracy_floor(
        table[6:], "repaid", holdout=table[:6], budget=0.1, features=rules, effort=0.05
    )
    right = result.classifiers[0].predict(table[:2]) == table.repaid[:2]
    assert right.tolist() == result.correct[:2, 0].tolist()
