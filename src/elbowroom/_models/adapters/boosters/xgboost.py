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
        self.has_trees = kind != "gblinear"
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
        if objective == "binary:logitraw" and (not self._is_bare or booster.attr("scikit_learn")):
            self.threshold = 0.5  # XGBClassifier cuts whatever the booster returns there
        encodings = dict(enumerate(self._saved.get("cats", {}).get("enc", ())))
        self._garbled = {column: saved for column, saved in encodings.items() if _is_garbled(saved)}
        self._categories = {column: _names(saved) for column, saved in encodings.items() if saved["values"]}
        categorical = {column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"}
        self._unnamed = categorical - set(self._categories)

    def _typed(self, x: Any) -> Any:
        """XGBoost counts a name's letters but keeps that many bytes, so accents cut its list of names short.

        It reads a frame's list in the same way, so the names are completed from the frame.
        """
        x, categories = with_categories(x, {}), dict(self._categories)
        for column, saved in self._garbled.items() if hasattr(x, "iloc") else ():
            categories[column] = _completed(saved, x.iloc[:, column])
        return with_categories(x, categories)

    def _run(self, x: Any, margins: bool) -> Any:
        import xgboost

        x = self._typed(x)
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
        trees = join(read, self.n_margins, np.float32)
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
    """A column's categories, which are numbers, or the letters of words one after another."""
    if "offsets" not in saved:
        return list(saved["values"])
    text = _bytes(saved).decode(errors="ignore")
    return [text[start:stop] for start, stop in pairwise(saved["offsets"])]


def _bytes(saved: dict[str, Any]) -> bytes:
    return bytes(byte % 256 for byte in saved["values"])


def _is_garbled(saved: dict[str, Any]) -> bool:
    return "offsets" in saved and not _bytes(saved).isascii()


def _completed(saved: dict[str, Any], cells: Any) -> list[Any]:
    """The names that the model was fitted on, with the help of a column's own."""
    kept, sizes = _bytes(saved), np.diff(saved["offsets"]).tolist()

    def reads_alike(names: list[Any]) -> bool:
        texts = [str(name) for name in names]
        return list(map(len, texts)) == sizes and "".join(texts).encode().startswith(kept)

    if cells.dtype == "category" and reads_alike(list(cells.cat.categories)):
        return list(cells.cat.categories)
    names, words = _names(saved), set(cells.dropna())
    if all(len(name) == size for name, size in zip(names[:-1], sizes, strict=False)):
        # Only the last is cut. If no row has it, any name that begins with the same bytes keeps its place.
        filled = ((kept + b"\xa0" * n).decode(errors="ignore") for n in range(4))
        stand_ins = [text[saved["offsets"][-2] :].ljust(sizes[-1]) for text in filled]
        others = words - set(names[:-1])
        for last in (others or stand_ins) if len(others) <= 1 else ():
            if reads_alike([*names[:-1], last]):
                return [*names[:-1], last]
    raise InputError(
        f"the model does not record all the accented categories of {cells.name!r}. Pass that column as the "
        "pandas categorical that it was fitted on."
    )
