"""What the three boosting libraries have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from elbowroom._errors import InputError
from elbowroom._models.trees import Ensemble, TreeSource, Wire


class Booster(ABC):
    """A boosted model with the methods and attributes of a scikit-learn estimator.

    Its library's scikit-learn classes decide their own labels. A bare booster's highest margin wins.
    """

    n_features_in_: int
    feature_names_in_: Sequence[str] | None
    n_margins: int
    task: str = "classification"
    threshold: float = 0.0  # where a single margin changes class
    has_probabilities: bool = True
    has_trees: bool = True
    notes: tuple[str, ...] = ()

    def __init__(self, model: Any) -> None:
        self.model = model
        try:
            self._inspect()
        except (ValueError, AttributeError) as error:  # scikit-learn's NotFittedError is both
            raise InputError(f"The {type(model).__name__} is not a fitted model ({error}).") from error
        self._has_labels = self.task == "classification" and len(getattr(model, "classes_", ())) > 0
        self.classes_ = model.classes_ if self._has_labels else np.arange(max(2, self.n_margins))

    @staticmethod
    @abstractmethod
    def read(library: Any, path: Path) -> Any:
        """The library's object for one of its files."""

    @abstractmethod
    def _inspect(self) -> None:
        """Set the attributes that describe the model."""

    @abstractmethod
    def _typed(self, x: Any) -> Any:
        """The rows with their categories in the form that the library takes."""

    @abstractmethod
    def _run(self, x: Any, margins: bool) -> Any:
        """The margins, or what the library's own `predict` returns."""

    @abstractmethod
    def trees(self, is_sparse: bool) -> TreeSource | None:
        """The trees, for inputs that arrive as sparse matrices or not."""

    def decision_function(self, x: Any) -> Any:
        return self._run(x, margins=True)

    def predict_proba(self, x: Any) -> Any:
        margins = np.asarray(self.decision_function(x), np.float64)
        exclusive = self.n_margins > 1 and self.task == "classification"
        return special.softmax(margins, axis=1) if exclusive else special.expit(margins)

    def predict(self, x: Any) -> Any:
        own_tags = self.task == "multi-label" and hasattr(self.model, "predict_proba")
        if self._has_labels or own_tags or self.task == "regression":
            return self._run(x, margins=False)
        margins = self.decision_function(x)
        if self.n_margins == 1 or self.task == "multi-label":
            return (margins > self.threshold).astype(np.int64)
        return margins.argmax(axis=1)

    def _source(self, trees: Ensemble, categories: dict[int, list[Any]]) -> TreeSource:
        """For trees that compare numbers as they are, and categories by their places in these lists."""

        def compared(x: Any) -> Any:
            if not hasattr(x, "columns"):
                return x
            columns = (column for _, column in self._typed(x).items())
            return np.column_stack([_numbers(column) for column in columns])

        wires = [Wire(column) for column in range(self.n_features_in_)]
        for column, names in categories.items():
            wires[column] = Wire(column, encoded=True, levels=numbers_among(names))
        return TreeSource(trees, compared, wires)


def with_categories(x: Any, categories: dict[int, list[Any]]) -> Any:
    """A frame whose columns are the model's categoricals, however they were read. Others become missing."""
    import pandas as pd

    if not hasattr(x, "columns") or (isinstance(x, pd.DataFrame) and not categories):
        return x
    frame = x if isinstance(x, pd.DataFrame) else pd.DataFrame(x.to_dict(as_series=False))
    dtypes = frame.dtypes.tolist()
    for column, names in categories.items():
        if isinstance(dtypes[column], pd.CategoricalDtype) and dtypes[column].categories.tolist() == names:
            continue
        if frame is x:
            frame = x.copy(deep=False)
        known = pd.Index(names)
        codes = known.get_indexer(frame.iloc[:, column].to_numpy(object))
        frame.isetitem(column, pd.Categorical.from_codes(codes, known))
    return frame


def numbers_among(names: Any) -> tuple[float, ...]:
    return tuple(float(name) for name in names if isinstance(name, int | float | np.number) and name == name)


def _numbers(column: Any) -> Any:
    if column.dtype == "category":
        return np.where(column.cat.codes < 0, np.nan, column.cat.codes)
    return column.to_numpy(np.float64, na_value=np.nan)
