"""`Features` against a dataset: what the rules come to, and what is refused."""

import numpy as np
import pandas as pd
import pytest

from elbowroom import Features, InputError, load_data
from elbowroom._cli.rules import FeatureOptions
from elbowroom._data import Bounds, as_dataset
from elbowroom._spec import rules_of

pytestmark = pytest.mark.filterwarnings("ignore:The features' units")


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(20, 70, 60), "income": rng.normal(3000, 900, 60)})
    frame["job"], frame["owner"] = rng.choice(["a", "b", "c"], 60), rng.integers(0, 2, 60)
    return frame


@pytest.mark.parametrize(
    "frozen",
    [
        ["age", "owner"],
        [0, -1],
        ("Age", 2),
        {"age", "owner"},
        [True, False, True],
        np.array([2, 0]),
        range(0, 3, 2),
    ],
)
def test_frozen_by_name_index_or_mask(people, frozen):
    data = as_dataset(people.drop(columns="job"))
    assert rules_of(Features(frozen=frozen), data).frozen.tolist() == [True, False, True]


@pytest.mark.parametrize(("shape", "axis"), [((4, 5, 3), 2), ((3, 4, 5), 0)])
def test_pixel_mask_holds_every_channel(shape, axis):
    mask = np.arange(20).reshape(4, 5) % 3 == 0
    rules = rules_of(Features(frozen=mask), as_dataset(np.zeros((2, *shape))))
    assert np.array_equal(rules.frozen.reshape(shape), np.stack([mask] * 3, axis))


def test_sizes_are_in_the_units_before_rescaling(people, tmp_path):
    people.assign(label=0).to_csv(tmp_path / "t.csv", index=False)
    data = load_data(tmp_path / "t.csv", rescale="standard")
    rules = rules_of(Features(step={"age": 1, "owner": 0}, unit={"income": 500}, swap={"job": 2}), data)
    assert rules.step == pytest.approx([1 / people["age"].std(ddof=0), 0, 0, 0])
    assert rules.unit == pytest.approx([1, 500 / people["income"].std(ddof=0), 1, 1])
    assert (rules.choices[0].options.ravel().tolist(), rules.choices[0].price) == ([0, 1, 2], 2)
    assert rules.words == "Step of 1: age. Unit of 500: income. May be swapped: job (3 values, counts as 2)."
    box = Bounds.of({"*": (0, "inf"), "age": (18, 99)}, data)
    assert data.unscaled(np.array([box.lower, box.upper]))[:, :2].round(9).tolist() == [[18, 0], [99, np.inf]]


def test_words_stay_unless_priced(people):
    data = as_dataset(people)
    assert rules_of(None, data).frozen.tolist() == [False, False, True, False]
    assert rules_of(Features(swap=1), data).choices[0].columns.tolist() == [2]
    assert not rules_of(Features(swap=1, frozen="job"), data).choices
    assert rules_of(Features(swap={"owner": 3}), data).choices[0].options.ravel().tolist() == [0, 1]


@pytest.mark.parametrize("named", [True, False])
def test_auto_reads_steps_groups_and_switches(people, named):
    frame = pd.get_dummies(people, dtype=int)
    data = as_dataset(frame if named else frame.to_numpy())
    rules = rules_of("auto", data)
    assert rules.step.tolist() == [1, 0, 0, 0, 0, 0] and rules.frozen.tolist() == [False] * 3 + [True] * 3
    assert [choice.columns.tolist() for choice in rules.choices] == [[2]]
    group = rules_of(Features(auto=True, swap={"job" if named else 4: 1}), data).choices[1]
    assert group.columns.tolist() == [3, 4, 5] and np.array_equal(group.options, np.eye(3))


def test_sparse_flags_that_share_a_prefix_are_no_group():
    flags = pd.DataFrame(np.eye(30, 8, dtype=int)).add_prefix("has_")
    flags.loc[0, "has_7"] = 1
    assert not rules_of("auto", as_dataset(flags)).frozen.any()


def test_group_with_a_dropped_column_has_the_category_of_zeros(people):
    data = as_dataset(pd.get_dummies(people, drop_first=True))
    for features in (Features(one_hot="job", swap=1), Features(auto=True, swap=1)):
        assert rules_of(features, data).choices[-1].options.tolist() == [[1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    "form", [lambda x: x, lambda x: np.float32(x / 255), lambda x: x.reshape(6, -1) / 255]
)
def test_auto_finds_the_levels_of_images(form):
    x = np.random.default_rng(0).integers(0, 256, (6, 4, 4), np.uint8)
    assert rules_of("auto", as_dataset(form(x))).step == pytest.approx(1 / 255)


def test_flags_add_to_the_file(people, tmp_path):
    (path := tmp_path / "rules.toml").write_text(
        'frozen = "age"\nstep = "1/2"\ntarget = "yes"\n[unit]\nincome = 500\n[bounds]\nincome = [0, inf]\n'
    )
    flags = FeatureOptions(str(path), frozen=["job"], step=["owner=1"], unit=["income=100"])
    settings = flags.settings(bounds=None, target="no")
    assert (settings["bounds"], settings["target"]) == ({"income": [0, np.inf]}, "no")
    assert rules_of(settings["features"], as_dataset(people)).words == (
        "Frozen: age and job. Step of 0.5: income. Step of 1: owner. Unit of 100: income."
    )


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (Features(frozen=["agee"]), "'agee'.*Did you mean 'age'"),
        (Features(frozen=[4]), "numbered 0 to 3"),
        (Features(frozen=[True, False]), r"shape \(2,\)"),
        (Features(frozen=[0, 1, 1, 0]), "indices or a mask"),
        (Features(frozen=["age", "income", "owner"]), "No feature"),
        (Features(step={"job": 1}), "no numbers.*swap"),
        (Features(step=-1), "step is -1"),
        (Features(unit={"age": 0}), "unit is 0"),
        (Features(swap={"job": "cheap"}), "swap is 'cheap'"),
        (Features(one_hot=[["age", "owner"]]), "row 0"),
        (Features(one_hot=["owner", "age"]), "two columns or more"),
        (["age"], r"Features\(frozen="),
        ("automatic", "auto or a TOML file"),
        ({"freeze": ["age"]}, "'freeze', which is none of: frozen"),
    ],
)
def test_bad_rule_is_named(people, features, message):
    with pytest.raises(InputError, match=message):
        rules_of(features, as_dataset(people))
