"""LightGBM. It compares in float64, but takes the smallest numbers for zero."""

from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._models.adapters.boosters.booster import Booster, with_categories
from elbowroom._models.trees import TreeSource, UnreadableError
from elbowroom._models.trees.source import Tree, before, join, send

_ZERO = float(np.float32(1e-35))  # the library's kZeroThreshold
# The bits of a node's decision type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_CLASSIFYING = ("binary", "multiclass", "multiclassova", "cross_entropy")


class LightGBM(Booster):
    @staticmethod
    def read(library: Any, path: Path) -> Any:
        # Its parser ends the process on a file that is cut short, so that is ruled out first.
        text = path.read_text(encoding="utf-8")
        if "\nend of trees" not in text:
            raise ValueError("it is not a whole LightGBM model")
        return library.Booster(model_str=text)

    def _inspect(self) -> None:
        booster = self._booster = self.model if hasattr(self.model, "num_trees") else self.model.booster_
        self.n_features_in_, self.feature_names_in_ = booster.num_feature(), booster.feature_name()
        self.n_margins = booster.num_model_per_iteration()
        text = booster.model_to_string(num_iteration=1)
        self._objective = _fields(text.partition("\nTree=")[0]).get("objective", "custom").split()[0]
        is_classifier = (
            self._objective in _CLASSIFYING if booster is self.model else hasattr(self.model, "classes_")
        )
        self.task = "classification" if is_classifier else "regression"
        self.has_probabilities = self._objective in _CLASSIFYING
        # The lists follow the frame's categorical columns in order, but do not say which those were.
        self._lists = booster.pandas_categorical or []
        listed = text.partition("[categorical_feature: ")[2].partition("]")[0].split(",")
        columns = sorted(int(column) for column in listed if column.isdecimal())
        self._categories = (
            dict(zip(columns, self._lists, strict=True)) if len(columns) == len(self._lists) else {}
        )

    def _typed(self, x: Any) -> Any:
        if self._lists and not self._categories and hasattr(x, "iloc"):
            columns = [column for column, dtype in enumerate(x.dtypes) if dtype.kind == "O"]
            if len(columns) == len(self._lists):
                self._categories = dict(zip(columns, self._lists, strict=True))
        return with_categories(x, self._categories)

    def _run(self, x: Any, margins: bool) -> Any:
        if margins:
            return self._booster.predict(self._typed(x), raw_score=True, **self._threads())
        return self.model.predict(self._typed(x))

    def _threads(self) -> dict[str, int]:
        jobs = getattr(self.model, "n_jobs", None)
        return {"num_threads": jobs} if jobs and jobs > 0 else {}

    def predict_proba(self, x: Any) -> Any:
        return self._booster.predict(self._typed(x), **self._threads())

    def trees(self, is_sparse: bool) -> TreeSource:
        text = self._booster.model_to_string().partition("\nend of trees")[0]
        saved = [_fields(block) for block in text.split("\nTree=")[1:]]
        if any(tree.get("is_linear") == "1" for tree in saved):
            raise UnreadableError("its leaves hold linear models")
        read = [_tree(tree, number % self.n_margins) for number, tree in enumerate(saved)]
        trees = join([tree for tree, _ in read], self.n_margins)
        kinds = np.concatenate([kind for _, kind in read])
        nodes = np.flatnonzero(kinds & (_ZERO_IS_MISSING | _CATEGORICAL) == _ZERO_IS_MISSING)
        trees = send(trees, nodes, kinds[nodes] & _DEFAULT_LEFT, before(-_ZERO), _ZERO)
        return self._source(trees, self._categories)


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def _tree(saved: dict[str, str], column: int) -> tuple[Tree, Any]:
    """The tree, with its leaves after its inner nodes, and each node's decision type."""
    value = np.array(saved["leaf_value"].split(), np.float64)

    def numbers(name: str, dtype: Any = np.int64, at_leaves: int = 0) -> Any:
        return np.append(np.array(saved.get(name, "").split(), dtype), np.full(len(value), at_leaves))

    n_inner = len(value) - 1
    inner = np.arange(n_inner + len(value)) < n_inner
    left, right = (numbers(name) for name in ("left_child", "right_child"))
    left, right = (np.where(inner, np.where(side < 0, n_inner + ~side, side), -1) for side in (left, right))
    kind, threshold = numbers("decision_type"), numbers("threshold", np.float64)
    # NaN is zero where training met none, and belongs to no category.
    missing_left = np.where(kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING), kind & _DEFAULT_LEFT, threshold >= 0)
    missing_left = (missing_left > 0) & (kind & _CATEGORICAL == 0)
    cut = np.where(np.abs(threshold) > _ZERO, threshold, np.where(threshold < 0, before(-_ZERO), _ZERO))
    tree = Tree(
        left, right, numbers("split_feature"), cut, missing_left, np.append(np.zeros(n_inner), value), column
    )
    starts, words = numbers("cat_boundaries"), numbers("cat_threshold").astype("<u4")
    for node in np.flatnonzero(kind & _CATEGORICAL).tolist():
        bits = words[starts[int(threshold[node])] : starts[int(threshold[node]) + 1]].view(np.uint8)
        codes = np.flatnonzero(np.unpackbits(bits, bitorder="little")).astype(np.float64)
        # Fractions are cut towards zero.
        tree.sets[node] = zip(np.where(codes > 0, before(codes), -1), before(codes + 1), strict=True)
    return tree, kind
