"""XGBoost. It compares in float32, and goes left strictly below a threshold."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._errors import InputError
from elbowroom._models.adapters.boosters.booster import Booster, with_categories
from elbowroom._models.trees import TreeSource, UnreadableError
from elbowroom._models.trees.source import Tree, before, in_float32, join, send


class XGBoost(Booster):
    @staticmethod
    def read(library: Any, path: Path) -> Any:
        booster = library.Booster(model_file=path)
        # After early stopping, the class that saved the file predicts with fewer trees than a bare booster.
        if booster.attr("scikit_learn") and booster.attr("best_iteration"):
            return booster[: booster.best_iteration + 1]
        return booster

    def _inspect(self) -> None:
        self._is_bare = not hasattr(self.model, "get_booster")
        booster = self.model if self._is_bare else self.model.get_booster()
        learner = json.loads(booster.save_raw("json"))["learner"]
        self.n_features_in_, self.feature_names_in_ = booster.num_features(), booster.feature_names
        sizes, objective = learner["learner_model_param"], learner["objective"]["name"]
        self.n_margins = max(int(sizes["num_class"]), int(sizes["num_target"]))
        kind = self._kind = learner["gradient_booster"]["name"]
        self._saved = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
        self._weights = learner["gradient_booster"].get("weight_drop")
        if kind == "gblinear":
            self.coef_ = np.reshape(self._saved["weights"], (-1, self.n_margins))[:-1].T
        elif booster.attr("best_iteration"):
            best, rounds = booster.best_iteration + 1, booster.num_boosted_rounds()
            if not self._is_bare:
                del self._saved["trees"][self._saved["iteration_indptr"][best] :]
            elif best < rounds:
                self.notes = (f"All {rounds} rounds are used, as in Booster.predict; round {best} was best.",)
        classifies = objective.startswith(("binary:", "multi:", "reg:logistic"))
        if not (classifies if self._is_bare else hasattr(self.model, "predict_proba")):
            self.task = "regression"
        elif int(sizes["num_target"]) > 1:
            self.task = "multi-label"
        self.has_probabilities = objective != "binary:hinge"
        if objective == "binary:logitraw" and not self._is_bare:
            self.threshold = 0.5  # XGBClassifier cuts whatever the booster returns there
        encodings = self._saved.get("cats", {}).get("enc", ())
        self._categories = {
            column: _names(saved) for column, saved in enumerate(encodings) if saved["values"]
        }
        self._unnamed = {c for c, t in enumerate(booster.feature_types or ()) if t == "c"} - {
            *self._categories
        }

    def _run(self, x: Any, margins: bool) -> Any:
        import xgboost

        x = with_categories(x, self._categories)
        for column in self._unnamed if hasattr(x, "iloc") else ():
            if x.dtypes.iloc[column] != "category" and x.dtypes.iloc[column].kind == "O":
                raise InputError(
                    f"the model does not record the categories of {x.columns[column]!r}. Pass that column "
                    "as the pandas categorical that it was fitted on, or fit it with XGBoost 3.1 or later."
                )
        if not self._is_bare:
            return self.model.predict(x, output_margin=margins)
        if self._kind == "gblinear":
            return self.model.predict(xgboost.DMatrix(x), output_margin=margins)
        return self.model.inplace_predict(x, predict_type="margin" if margins else "value")

    def trees(self, is_sparse: bool) -> TreeSource | None:
        if self._kind == "gblinear":
            return None
        saved = self._saved["trees"]
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in saved):
            raise UnreadableError("its leaves hold vectors")
        weights = self._weights or [1.0] * len(saved)
        read = [_tree(*parts) for parts in zip(saved, self._saved["tree_info"], weights, strict=False)]
        trees = join(read, self.n_margins)
        inner = np.flatnonzero(trees.children[:, 0] >= 0)
        default = np.concatenate([tree.missing_left for tree in read])[inner]
        if np.isfinite(missing := np.float32(getattr(self.model, "missing", np.nan))):
            trees = send(
                trees, inner, default, float(in_float32(before(missing))), float(in_float32(missing))
            )
        if is_sparse:  # what the matrix does not store is missing, not zero
            trees = send(trees, inner, default, before(0.0), 0.0)
        return self._source(trees, self._categories)


def _tree(saved: dict[str, Any], column: int, weight: float) -> Tree:
    numbers = np.array(saved["split_conditions"], np.float32)  # at a leaf, its value
    split = saved["split_indices"], in_float32(before(numbers)), saved["default_left"]
    tree = Tree(saved["left_children"], saved["right_children"], *split, numbers * np.float64(weight), column)
    lists = (saved[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*lists, strict=True):
        # The listed categories go right, and a fraction counts as the whole number below it.
        codes = np.array(saved["categories"][start : start + size], np.float32)
        listed = zip(in_float32(before(codes)), in_float32(before(codes + 1)), strict=True)
        tree.sets[node] = [(-np.inf, np.inf), *listed]
    return tree


def _names(saved: dict[str, Any]) -> list[Any]:
    """A column's categories, which are numbers, or the bytes of words one after another."""
    if "offsets" not in saved:
        return list(saved["values"])
    text = bytes(byte % 256 for byte in saved["values"])
    return [text[start:stop].decode() for start, stop in pairwise(saved["offsets"])]
