"""CatBoost. It compares in float32, and turns categories into statistics that only it can compute."""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from elbowroom._models.adapters.boosters.booster import Booster, with_categories
from elbowroom._models.trees import TreeSource, UnreadableError, Wire
from elbowroom._models.trees.source import Tree, in_float32, join

_TASKS = {
    **dict.fromkeys(
        ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll"), "classification"
    ),
    **dict.fromkeys(("MultiLogloss", "MultiCrossEntropy"), "multi-label"),
}


class _Split(NamedTuple):
    """A row goes left if a value is at most the border."""

    value: int  # its number among those that the trees compare
    border: float
    missing_left: bool


_AT_A_LEAF = _Split(0, 0.0, False)


class CatBoost(Booster):
    @staticmethod
    def read(library: Any, path: Path) -> Any:
        return library.CatBoost().load_model(str(path), format=path.suffix.lower()[1:])

    def _inspect(self) -> None:
        if not self.model.is_fitted():
            raise ValueError("it has no trees")
        names = self.model.feature_names_
        self.n_features_in_ = len(names)
        self.feature_names_in_ = None if names == [str(i) for i in range(len(names))] else names
        self._loss = self.model.get_all_params().get("loss_function", "").partition(":")[0]
        self.task = _TASKS.get(
            self._loss, "classification" if hasattr(self.model, "predict_proba") else "regression"
        )
        self.n_margins = np.size(self.model.get_scale_and_bias()[1])
        cut = self.model.get_metadata().get("binclass_probability_threshold", 0.5)
        self.threshold = float(special.logit(float(cut)))
        self._categorical = self.model.get_cat_feature_indices()

    def _typed(self, x: Any) -> Any:
        """CatBoost takes a category as text or as an integer, and hashes the two alike."""
        import pandas as pd

        if not self._categorical or sparse.issparse(x):
            return with_categories(x, {})
        frame = pd.DataFrame(with_categories(x, {}))
        for column in self._categorical:
            values = frame.iloc[:, column]
            if values.dtype.kind == "f" and (values % 1 == 0).all():
                frame.isetitem(column, values.astype(np.int64))
        return frame

    def _run(self, x: Any, margins: bool) -> Any:
        kind = {"prediction_type": "RawFormulaVal" if margins else "Class"}
        return self.model.predict(
            self._typed(x), **({} if self.task == "regression" and not margins else kind)
        )

    def predict_proba(self, x: Any) -> Any:
        return self.model.predict(self._typed(x), prediction_type="Probability")

    def trees(self, is_sparse: bool) -> TreeSource:
        if self.model.get_text_feature_indices() or self.model.get_embedding_feature_indices():
            raise UnreadableError("it has text or embedding features")
        with tempfile.TemporaryDirectory() as folder:
            self.model.save_model(f"{folder}/model.json", format="json")
            saved = json.loads(Path(folder, "model.json").read_bytes())
        tests = _Tests(saved["features_info"], self.n_features_in_, saved.get("oblivious_trees", ()))
        trees = [_nested(tree, tests) for tree in saved.get("trees", ())]
        trees += [_symmetric(tree, tests) for tree in saved.get("oblivious_trees", ())]
        scale = saved["scale_and_bias"][0] * np.eye(self.n_margins)
        return TreeSource(
            join(trees, self.n_margins).with_scores(scale, np.zeros(self.n_margins)),
            partial(self._compared, tests),
            tests.wires,
            joint_wires=sorted(tests.joint_columns),
            joint_values=partial(self._joint_values, tests, tests.settings()) if tests.joint else None,
        )

    def _answers(self, frame: Any, places: list[tuple[int, int]]) -> Any:
        """A test's answer is a bit of the leaf that CatBoost reports for a tree which has that test."""
        trees, bits = np.array(places, np.int64).reshape(-1, 2).T
        return self.model.calc_leaf_indexes(frame)[:, trees] >> bits & 1

    def _compared(self, tests: "_Tests", x: Any) -> Any:
        """The numbers, and then the answer of each test on one column's category."""
        if not self._categorical:
            return x
        frame = self._typed(x)
        answers = self._answers(frame, [tests.places[index] for index in tests.single])
        for column in self._categorical:
            frame.isetitem(column, np.zeros(len(frame)))
        return np.hstack([frame.to_numpy(np.float64, na_value=np.nan), answers])

    def _joint_values(self, tests: "_Tests", settings: list["_Setting"], x: Any) -> Any:
        """The answer of each test on a combination, for each side of the borders that are part of it."""
        frame, indices = self._typed(x), [index for index, _ in tests.joint]
        values = np.zeros((len(frame), len(indices)))
        for setting in settings:
            for column, (low, high) in setting.ranges.items():
                frame.isetitem(column, np.full(len(frame), high if high < np.inf else low + abs(low) + 1))
            values[:, setting.served] = self._answers(
                frame, [tests.places[indices[k]] for k in setting.served]
            )
        return values


class _Setting(NamedTuple):
    """Ranges (low, high] of some numbers, which put them on the right sides for some joint values at once."""

    ranges: dict[int, tuple[float, float]]
    served: list[int]


class _Tests:
    """A model's tests, as values to compare. Those on categories become values of 0 or 1 after the columns.

    A statistic of a combination may also depend on the sides of some numbers' borders. It then becomes one
    joint value for each choice of those sides, which depends on the categories alone.
    """

    def __init__(self, info: dict[str, Any], n_columns: int, symmetric: list[dict[str, Any]]) -> None:
        self._info = info
        # Tests are numbered through the borders of numbers, then one-hot values, then borders of statistics.
        first = sum(len(known["borders"] or ()) for known in info.get("float_features", ()))
        first += sum(len(known.get("values", ())) for known in info.get("categorical_features", ()))
        self._statistic_ends = first + np.cumsum([len(known["borders"]) for known in info.get("ctrs", ())])
        self.wires = [Wire(column) for column in range(n_columns)]
        self.places: dict[int, tuple[int, int]] = {}  # by a test's index: a tree that has it, and its bit
        self.single: dict[int, int] = {}  # by a test's index: its wire
        self.joint: dict[tuple[int, tuple[tuple[_Split, bool], ...]], int] = {}  # by an index and sides
        self.joint_columns: set[int] = set()
        for number, tree in enumerate(symmetric):
            for bit, test in enumerate(tree["splits"] or ()):
                if test["split_type"] != "FloatFeature" and test["split_index"] not in self.places:
                    self.places[test["split_index"]] = number, bit
                    self._register(test)

    def _register(self, test: dict[str, Any]) -> None:
        parts, known = self._parts(test), self._info["categorical_features"]
        numbers = [part["cat_feature_index"] for part in parts if "cat_feature_index" in part]
        columns = [known[number]["flat_feature_index"] for number in numbers]
        if len(parts) == 1:
            self.single[test["split_index"]] = len(self.wires)
            self.wires.append(Wire(columns[0], encoded=True))
        else:
            self.joint_columns.update(columns)

    def _parts(self, test: dict[str, Any]) -> list[dict[str, Any]]:
        if test["split_type"] != "OnlineCtr":
            return [test]
        statistic = np.searchsorted(self._statistic_ends, test["split_index"], side="right")
        return list(self._info["ctrs"][statistic]["elements"])

    def on_numbers(self, test: dict[str, Any]) -> list[_Split]:
        """The borders of numbers that a test depends on."""
        found = []
        for part in self._parts(test):
            if "float_feature_index" in part:
                known = self._info["float_features"][part["float_feature_index"]]
                border = float(np.float32(part["border"]))
                found.append(
                    _Split(known["flat_feature_index"], border, known["nan_value_treatment"] != "AsTrue")
                )
        return found

    def split(self, test: dict[str, Any], sides: tuple[tuple[_Split, bool], ...] = ()) -> _Split:
        """The test, for rows that go right at those of its borders where `sides` is true."""
        if test["split_type"] == "FloatFeature":
            return self.on_numbers(test)[0]
        index = test["split_index"]
        if index not in self.places:
            raise UnreadableError("it splits on categories in trees that are not symmetric")
        if index in self.single:
            return _Split(self.single[index], 0.5, True)
        return _Split(len(self.wires) + self.joint.setdefault((index, sides), len(self.joint)), 0.5, True)

    def settings(self) -> list[_Setting]:
        """A few settings of the numbers that serve all the joint values, packed first fit."""
        settings: list[_Setting] = []
        for (_, sides), number in self.joint.items():
            if _narrowed({}, sides) is None:  # no row has these sides
                continue
            setting = next((s for s in settings if _narrowed(s.ranges, sides) is not None), None)
            if setting is None:
                setting = _Setting({}, [])
                settings.append(setting)
            setting.ranges.update(_narrowed(setting.ranges, sides) or {})
            setting.served.append(number)
        return settings


def _narrowed(
    ranges: dict[int, tuple[float, float]], sides: tuple[tuple[_Split, bool], ...]
) -> dict[int, tuple[float, float]] | None:
    """The ranges that these sides change; None if they leave one empty."""
    changed: dict[int, tuple[float, float]] = {}
    for split, goes_right in sides:
        low, high = changed.get(split.value, ranges.get(split.value, (-np.inf, np.inf)))
        low, high = (max(low, split.border), high) if goes_right else (low, min(high, split.border))
        if low >= high:
            return None
        changed[split.value] = low, high
    return changed


def _symmetric(saved: dict[str, Any], tests: _Tests) -> Tree:
    """All nodes of a depth share a test, and the k-th test sets bit k of a leaf's number.

    A combination's borders are earlier tests of its tree as a rule. Any other gets a depth of its own.
    """
    depth_of: dict[_Split, int] = {}
    levels: list[list[_Split]] = []  # the splits of each depth's nodes
    leaf_bits = []  # the depth of each of the tree's own tests
    for test in saved["splits"] or ():
        borders = [] if test["split_type"] == "FloatFeature" else tests.on_numbers(test)
        for border in borders:
            if border not in depth_of:
                depth_of[border] = len(levels)
                levels.append([border] * 2 ** len(levels))
        depth = len(levels)
        shifts = {border: depth - 1 - depth_of[border] for border in borders}
        sides = [
            tuple((b, bool(node >> shift & 1)) for b, shift in shifts.items()) for node in range(2**depth)
        ]
        split_by = {choice: tests.split(test, choice) for choice in dict.fromkeys(sides)}
        levels.append([split_by[choice] for choice in sides])
        depth_of.setdefault(levels[-1][0], depth)
        leaf_bits.append(depth)
    paths = np.arange(2 ** len(levels))
    number = np.zeros(len(paths), np.int64)
    for bit, depth in enumerate(leaf_bits):
        number += (paths >> (len(levels) - 1 - depth) & 1) << bit
    leaves = np.reshape(saved["leaf_values"], (2 ** len(leaf_bits), -1))[number]
    nodes = np.arange(2 * len(paths) - 1)
    left = np.where(nodes < len(paths) - 1, 2 * nodes + 1, -1)
    splits = [split for level in levels for split in level] + [_AT_A_LEAF] * len(paths)
    return _tree(left, splits, np.vstack([np.zeros_like(leaves[1:]), leaves]))


def _nested(root: dict[str, Any], tests: _Tests) -> Tree:
    nodes, left = [root], []
    for node in nodes:  # grows as children are met
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    splits = [tests.split(node["split"]) if "split" in node else _AT_A_LEAF for node in nodes]
    value = np.array([np.resize(node.get("value", 0.0), np.size(nodes[-1]["value"])) for node in nodes])
    return _tree(np.array(left), splits, value)


def _tree(left: Any, splits: list[_Split], value: Any) -> Tree:
    features, borders, missing_left = zip(*splits, strict=True)
    return Tree(left, left + 1, np.array(features), in_float32(borders), np.array(missing_left), value)
