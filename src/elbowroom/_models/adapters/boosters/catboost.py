"""CatBoost. It compares in float32, and turns categories into statistics that only it can compute."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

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
# From a saved split to the value that it compares, its threshold, and whether NaN goes left.
_Split = tuple[int, float, bool]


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
        with tempfile.TemporaryDirectory() as folder:
            if self.model.get_text_feature_indices() or self.model.get_embedding_feature_indices():
                raise UnreadableError("it has text or embedding features")
            self.model.save_model(f"{folder}/model.json", format="json")
            saved = json.loads(Path(folder, "model.json").read_bytes())
        info, scale = saved["features_info"], saved["scale_and_bias"][0]
        floats, wires = info.get("float_features", []), [Wire(c) for c in range(self.n_features_in_)]
        # The answer of each test on a category is read from the leaf that one tree with that test reports.
        asked: dict[int, tuple[int, int, int]] = {}

        def split(test: dict[str, Any], place: tuple[int, int] | None = None) -> _Split:
            if test["split_type"] == "FloatFeature":
                known = floats[test["float_feature_index"]]
                return known["flat_feature_index"], test["border"], known["nan_value_treatment"] != "AsTrue"
            if place is None:
                raise UnreadableError("it splits on categories in trees that are not symmetric")
            if test["split_index"] not in asked:
                asked[test["split_index"]] = len(wires), *place
                wires.append(Wire(_column_of(test, info), encoded=True))
            return asked[test["split_index"]][0], 0.5, True

        trees = [_nested(tree, split) for tree in saved.get("trees", ())]
        for number, tree in enumerate(saved.get("oblivious_trees", ())):
            splits = [split(test, (number, bit)) for bit, test in enumerate(tree["splits"] or ())]
            trees.append(_symmetric(splits, tree["leaf_values"]))
        _, numbers, bits = np.array(list(asked.values()), np.int64).reshape(-1, 3).T

        def compared(x: Any) -> Any:
            if not self._categorical:
                return x
            frame = self._typed(x)
            answers = self.model.calc_leaf_indexes(frame)[:, numbers] >> bits & 1
            for column in self._categorical:
                frame.isetitem(column, np.zeros(len(frame)))
            return np.hstack([frame.to_numpy(np.float64, na_value=np.nan), answers])

        joined = join(trees, self.n_margins).with_scores(scale * np.eye(self.n_margins), np.zeros(1))
        return TreeSource(joined, compared, wires)


def _column_of(test: dict[str, Any], info: dict[str, Any]) -> int:
    """The one column on which a test of a category, or of a statistic of one, depends."""
    categorical, parts = info["categorical_features"], [test]
    if test["split_type"] == "OnlineCtr":
        # Tests are numbered through the borders of numbers, then one-hot values, then borders of statistics.
        first = sum(len(known["borders"] or ()) for known in info.get("float_features", ()))
        first += sum(len(known.get("values", ())) for known in categorical)
        ends = first + np.cumsum([len(statistic["borders"]) for statistic in info["ctrs"]])
        parts = info["ctrs"][np.searchsorted(ends, test["split_index"], side="right")]["elements"]
    if len(parts) > 1:
        raise UnreadableError("it splits on combinations of categories, which max_ctr_complexity=1 prevents")
    return int(categorical[parts[0]["cat_feature_index"]]["flat_feature_index"])


def _symmetric(splits: list[_Split], values: list[float]) -> Tree:
    """All nodes of a depth share a split, and the last split sets the highest bit of a leaf's number."""
    n_leaves = 2 ** len(splits)
    nodes = np.arange(2 * n_leaves - 1)
    table = np.repeat(np.array([*splits[::-1], (0, 0, 0)]), 2 ** np.arange(len(splits) + 1), axis=0)
    left, leaves = np.where(nodes < n_leaves - 1, 2 * nodes + 1, -1), np.reshape(values, (n_leaves, -1))
    return Tree(
        left, left + 1, table[:, 0], in_float32(table[:, 1]), table[:, 2], np.vstack([leaves[1:], leaves])
    )


def _nested(root: dict[str, Any], split: Callable[[dict[str, Any]], _Split]) -> Tree:
    nodes, left = [root], []
    for node in nodes:  # grows as children are met
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    table = np.array([split(node["split"]) if "split" in node else (0, 0, 0) for node in nodes], np.float64)
    value = np.array([np.resize(node.get("value", 0.0), np.size(nodes[-1]["value"])) for node in nodes])
    return Tree(left, np.add(left, 1), table[:, 0], in_float32(table[:, 1]), table[:, 2], value)
