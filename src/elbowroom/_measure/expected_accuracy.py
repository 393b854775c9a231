"""Robust accuracy for a model that answers at random: its expected accuracy at the worst points found."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, LabelArray
from elbowroom._attacks.expectation import RandomRows
from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._measure.accuracy_result import AccuracyResult
from elbowroom._measure.changes import Given
from elbowroom._measure.store import kept_in, point_store
from elbowroom._models import Classifier, Differentiable
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.figures import Figure, FigureKind
from elbowroom._results.result import Status, caveats, distinct
from elbowroom._spec import Specification, said
from elbowroom._statistics import number_copies, row_generator
from elbowroom._style import percent

_DRAWS = 200  # at each point, which keeps the draws' share of the interval small beside the rows'
_PIECE_ROWS, _PIECE_VALUES = 32, 2**17
_ESTIMATED_GRADIENTS = (
    "The model has no gradients, so the attack estimated them from its answers, which is weaker among many "
    "features. A surrogate would help."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExpectedAccuracyResult(AccuracyResult):
    """`accuracy` and `upper` are estimated shares of right answers, and nothing is proved.

    A row is `correct` or `broken` as most of its answers are. Its `point` is the first that breaks it, or
    else the worst that was found.

    Attributes:
        right: (n, 1 + budgets) the share of right answers at each row, and at its worst point in each budget.
        draws: The fresh answers behind each of those shares.
    """

    right: FloatArray
    draws: int

    @property
    def _right(self) -> FloatArray:
        return self.right[:, 0]

    @property
    def _unbroken(self) -> FloatArray:
        return self.right[:, 1:]

    @property
    def _interval_from(self) -> FloatArray:
        return self.upper

    def _bracket(self, k: int) -> str:
        return f"an estimated {percent(self.upper[k], self._digits)}"

    def _details(self) -> list[str]:
        return [
            f"The model answers at random, so each figure is an estimate of its expected accuracy, from "
            f"{self.draws} fresh answers at each point.",
            "A stronger attack may find worse points, and nothing is proved.",
            *caveats(self.status, {}),
            "The intervals say how the figures would vary on other rows like these, and on other answers.",
            *said(self.rules if len(self.budget) else None),
        ]

    def _outcome_columns(self) -> list[Figure]:
        names = ("right", *(f"right at {name}" for name in self.budget_names))
        return [
            Figure(name, share, FigureKind.ESTIMATE) for name, share in zip(names, self.right.T, strict=True)
        ]


def measure_expected_accuracy(
    model: Classifier, data: Dataset, spec: Specification, balanced: bool
) -> ExpectedAccuracyResult:
    assert data.labels is not None
    if spec.certify or spec.criterion.targets is not None or spec.perturbation.norm.sparse:
        raise InputError(
            f"A model that answers at random takes neither {option('certify')}, {option('target')} nor "
            f"{option('norm', 0)}."
        )
    if spec.budgets and spec.perturbation.geometry.choices:
        raise InputError(
            "The attack on a model that answers at random makes no swap or flip. Name the categories and "
            f"truth values in {option('frozen')}, and give no {option('swap')}."
        )
    piece = max(1, min(_PIECE_ROWS, _PIECE_VALUES // data.n_features))
    points = point_store(model, data, spec.run.memory, wanted=bool(spec.budgets))
    columns, notes = map_rows(
        _measure,
        model,
        data,
        spec,
        spec.run,
        failed=_failed,
        piece=piece,
        label="Expected accuracy",
        beside=(data.labels,),
        kept=kept_in({"point": points}, np.arange(len(data))),
    )
    point = points.finish()
    if spec.budgets and not any(isinstance(m, Differentiable) for m in (model, *model.surrogates)):
        notes += (_ESTIMATED_GRADIENTS,)
    answered = ~np.isnan(columns["distance"])
    return ExpectedAccuracyResult(
        right=columns["right"],
        draws=_DRAWS,
        budget=np.array(spec.budgets or ()),
        budget_names=spec.budget_names,
        correct=columns["right"][:, 0] > 0.5,
        distance=columns["distance"],
        proved_distance=np.zeros(len(data)),
        status=np.where(answered, Status.ESTIMATE, Status.MODEL_FAILED),
        found_by=np.where(answered, "expectation", ""),
        point=point.reshape(data.features.shape) if spec.budgets else None,
        given=Given.of(data, point, spec.run.memory) if spec.budgets else None,
        predicted=columns["predicted"],
        labels=data.labels,
        classes=model.classes_of(data, columns["predicted"]),
        balanced=balanced,
        criterion=spec.criterion,
        clusters=number_copies(data),
        queries=columns["queries"],
        norm=spec.perturbation.norm.p,
        bounds=spec.perturbation.bounds,
        rules=spec.perturbation.rules,
        certify=False,
        confidence=spec.confidence,
        effort=spec.run.effort,
        method="expectation",
        seed=spec.run.seed,
        notes=distinct(data.notes, model.notes, spec.notes, notes),
    )


def _measure(model: Classifier, x: FloatArray, spec: Specification, labels: LabelArray) -> Columns:
    budgets, rng = np.array(spec.budgets or ()), row_generator(spec.run.seed, x[0])
    right, worst, point = np.zeros((len(x), 1 + len(budgets))), x, x
    with torch_seeded(rng):
        predicted = model.decode(model.predict(x))
        failure = spec.criterion.for_accuracy(labels).failure_set(
            model, _as_answers(model, predicted, labels)
        )
        rows = RandomRows(model, x, spec.perturbation, failure.on_host(), rng, spec.run.effort)
        right[:, 0] = rows.share_right(x, _DRAWS)
        broken: BoolArray = right[:, 0] <= 0.5
        for k in np.argsort(budgets):
            if budgets[k] > 0:
                worst = rows.worst_points(budgets[k], worst)
            right[:, 1 + k] = rows.share_right(worst, _DRAWS)  # these draws had no part in choosing the point
            point = np.where(broken[:, None], point, worst)
            broken |= right[:, 1 + k] <= 0.5
    return {
        "right": right,
        "point": point if spec.budgets else point[:, :0],
        "distance": np.where(broken, spec.perturbation.length(point - x), np.inf),
        "predicted": predicted,
        "queries": np.full(len(x), rows.queries),
    }


def _as_answers(model: Classifier, predicted: LabelArray, labels: LabelArray) -> Any:
    """The labels as the model would answer them, if it were right."""
    if model.is_right(predicted, labels) is None:
        raise InputError(f"The labels are not classes of {model.name}, so it has no accuracy.")
    if not model.criterion.on_classes:
        return labels.reshape(len(labels), -1).astype(np.float64)
    return model.encode(np.asarray(model.truths(predicted, labels)))


def _failed(model: Classifier, x: FloatArray, spec: Specification) -> Columns:
    return {
        "right": np.zeros((len(x), 1 + len(spec.budgets or ()))),
        "point": np.nan * x if spec.budgets else x[:, :0],
        "distance": np.full(len(x), np.nan),
        "predicted": model.unanswered(len(x)),
        "queries": np.zeros(len(x), np.int64),
    }


@contextmanager
def torch_seeded(rng: np.random.Generator) -> Iterator[None]:
    """A torch model's draws then follow the call's seed, and the caller's own generator is left as it was."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    with torch.random.fork_rng():
        torch.manual_seed(int(rng.integers(2**62)))
        yield
