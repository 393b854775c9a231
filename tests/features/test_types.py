"""What a table's declared types and units decide with no option."""

import json

import numpy as np
import pandas as pd
import pytest

import elbowroom as er

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "children": RNG.integers(0, 5, 60),
        "height": RNG.normal(2, 1, 60),
        "owner": RNG.random(60) < 0.5,
        "job": RNG.choice(list("abc"), 60),
    }
)
TABLE = pd.get_dummies(PEOPLE)
MODEL = er.LinearModel([1.0, 0.1, 2.2, 3, -3, 0], -3.3)
LOANS = pd.DataFrame({"income": RNG.normal(50_000, 9_000, 200), "rate": RNG.normal(0.1, 0.02, 200)})
LENDER = er.LinearModel([1 / 9_000, -50], -0.5)
GRANTED = LOANS @ [1 / 9_000, -50] > 0.5


def test_columns_keep_their_types():
    changed = er.adversarial_distance(MODEL, TABLE).changed_rows()
    assert changed.dtypes.equals(TABLE.dtypes)
    assert changed.filter(like="job").equals(TABLE.filter(like="job"))
    assert (changed != TABLE)[["children", "height", "owner"]].any().all()


def test_a_file_gives_what_its_frame_gives(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    from_file = er.adversarial_distance(MODEL, er.load_data(tmp_path / "t.csv"))
    assert from_file.distance == pytest.approx(er.adversarial_distance(MODEL, TABLE).distance)


def test_a_truth_value_among_words_flips():
    def owns(rows):
        return rows["owner"].to_numpy(int)

    assert er.adversarial_distance(owns, PEOPLE[:5], effort=0.05).distance.tolist() == [1] * 5


def test_bare_features_free_every_number():
    weights = np.array([1.0, 0.1, 2.2, 3, -3, 0])
    truth = np.abs(TABLE.to_numpy(float) @ weights - 3.3) / np.linalg.norm(weights)
    for free in (er.Features(), er.Features(step=0)):
        assert er.adversarial_distance(MODEL, TABLE, features=free).distance == pytest.approx(truth)


def test_other_rules_keep_the_types_of_the_columns_that_they_do_not_name():
    changed = er.adversarial_distance(MODEL, TABLE, features=er.Features(frozen="height")).changed_rows()
    assert changed.dtypes.equals(TABLE.dtypes)


@pytest.mark.parametrize(
    ("rows", "distance"), [(np.array([[2, 0]]), 2), (np.array([[2.0, 0]]), 1.5), ([[2, 0]], 1.5)]
)
def test_an_array_declares_its_type_and_a_list_does_not(rows, distance):
    assert er.adversarial_distance(er.LinearModel([1.0, 0], -0.5), rows).distance == pytest.approx(distance)


def test_a_budget_that_moves_no_cell_is_refused():
    with pytest.raises(er.InputError, match=r"cannot move any cell.*scale.*features"):
        er.robust_accuracy(er.LinearModel([1.0, 1.0]), TABLE[["children", "owner"]], TABLE.owner, budget=0.9)


def test_unlike_units_are_refused_and_both_remedies_work():
    with pytest.raises(er.InputError, match=r'Features\(unit="spread"\).*Features\(unit=1\)'):
        er.adversarial_distance(LENDER, LOANS)
    with pytest.raises(er.InputError, match="units differ"):
        er.accuracy_ceiling(LOANS, GRANTED, budget=1)
    weights, gaps = np.array([1 / 9_000, -50]), np.abs(LOANS @ [1 / 9_000, -50] - 0.5).to_numpy()
    for unit, sizes in (("spread", LOANS.std(ddof=0)), (1, 1)):
        found = er.adversarial_distance(LENDER, LOANS, features=er.Features(unit=unit))
        assert found.distance == pytest.approx(gaps / np.linalg.norm(weights * sizes))


def test_what_adds_up_no_changes_needs_no_units():
    assert er.robust_accuracy(LENDER, LOANS, GRANTED).accuracy == 1
    assert er.adversarial_distance(LENDER, LOANS, norm=0).distance.max() == 1


def test_a_spread_leaves_out_empty_cells_and_holds_a_constant_column():
    frame = pd.DataFrame({"a": [1.0, 3.0, np.nan, 5.0], "b": 7.0})
    found = er.accuracy_ceiling(frame, [0, 1, 0, 1], budget=1, features=er.Features(unit="spread"))
    assert found.rules.unit[0] == pytest.approx(np.std([1, 3, 5]))
    assert found.rules.frozen.tolist() == [False, True]


def test_an_audit_measures_in_spreads_inside_the_observed_ranges():
    found = er.audit(LENDER, LOANS, labels=GRANTED, sample=20, effort=0.1)
    changed = found.distance.changed_rows()
    assert ((changed >= LOANS.min()) & (changed <= LOANS.max())).all().all()
    assert found.rules.unit == pytest.approx(LOANS.std(ddof=0))
    assert json.dumps(LOANS.income.max()) not in found.to_json()
