"""`robust_accuracy`: the driver, asked on which side of some budgets each row's distance lies."""

from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, budget_names
from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import BoundsLike, Dataset
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._measure.accuracy_result import AccuracyResult, check_balanced
from elbowroom._measure.candidates import read_candidates, with_candidates
from elbowroom._measure.changes import Given
from elbowroom._measure.driver import main_method, protocol, solve_rows
from elbowroom._measure.expected_accuracy import measure_expected_accuracy
from elbowroom._measure.outcome import renumbered
from elbowroom._measure.store import RowStore, kept_in, point_store
from elbowroom._models import Classifier, bind, low_accuracy
from elbowroom._norm import NormLike
from elbowroom._parallel import Columns, map_rows
from elbowroom._problem import working_rows
from elbowroom._results.result import Status, distinct
from elbowroom._spec import FeaturesLike, Specification
from elbowroom._specify import answers_at_random, specify
from elbowroom._statistics import number_copies

_PIECE_VALUES = 2**21  # of a clean pass, which is cheap enough to take many rows at once


def robust_accuracy(
    model: Any,
    x: Any,
    labels: Any = None,
    *,
    budget: Numbers | None = None,
    norm: NormLike = None,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    target: Any = None,
    candidates: Any = None,
    balanced: bool = False,
    certify: bool = False,
    time_limit: float | None = None,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
    examples: bool = False,
) -> AccuracyResult:
    """The share of rows x for which the model is right at every x + s with ||s||_p <= budget.

    Attacks give the upper end, and proofs the lower. A wrong row costs one pass, and a row's search ends
    once it is settled at every budget, so this is `adversarial_distance` at a third of the cost. For a model
    that was loaded as `random`, `upper` is an estimate of the expected accuracy at the worst points found.

    Args:
        model: A classifier, in any form that `load_model` describes.
        x: Rows, as an array or a `Dataset`.
        labels: One for each row. A `Dataset` brings its own.
        budget: One or several, such as 0.5 or "8/255". Without any, only clean accuracy is measured.
        norm: Any p in [1, inf], or 0 for the number of features changed.
            The default is 2, but a budget such as 8/255 needs its norm given.
        bounds: The range of valid inputs. 8-bit images get (0, 1); pass (-inf, inf) to lift that.
        candidates: Points from any other attack, one for each row and shaped like `x`. Each is moved inside
            the bounds and the rules and tried on the model, and counts at the budgets that it fits.
        balanced: Let each class weigh the same in every share, and not each row.
        confidence: Of the sampling intervals.
        memory: Working memory, in bytes or as text such as "2GB". Points that do not fit go to a temporary
            file.
        features, target, certify, time_limit: As for `adversarial_distance`.
        effort, seed, device, client, checkpoint: As for `adversarial_distance`.
        examples: Let what is saved hold the points and the rows that they were made from.

    Returns:
        An `AccuracyResult`, whose `lower` and `upper` enclose the robust accuracy at each budget.

    >>> from elbowroom import LinearModel
    >>> x, labels = [[-3.5], [1.5], [2.5], [4.5]], [0, 1, 0, 1]
    >>> result = robust_accuracy(LinearModel([1.0]), x, labels, budget=[0.5, 2])
    >>> result.accuracy, result.lower.tolist(), result.upper.tolist()
    (0.75, [0.75, 0.5], [0.75, 0.5])
    """
    data, spec = specify(
        [model],
        x,
        labels,
        budget=budget,
        norm=norm,
        bounds=bounds,
        features=features,
        target=target,
        certify=certify,
        time_limit=time_limit,
        confidence=confidence,
        effort=effort,
        seed=seed,
        memory=memory,
        device=device,
        client=client,
        checkpoint=checkpoint,
        sparse=True,
        random=True,
        changes=budget is not None,
    )
    if candidates is not None:
        if budget is None or answers_at_random(model):
            raise InputError(
                f"{option('candidates')} are counted at a {option('budget')}, on a model that does not "
                "answer at random. Pass a budget, or measure the plain accuracy on those points."
            )
        candidates = read_candidates(candidates, data, spec.run.memory)
    classifier = bind(model, data, spec.run.device)
    found = measure_accuracy(classifier, data, spec, balanced=balanced, is_random=answers_at_random(model))
    if candidates is not None:
        found = with_candidates(found, candidates, classifier, data, spec)
    notes = distinct(found.notes, low_accuracy(classifier, found.correct))
    return replace(found, notes=notes, with_examples=bool(examples))


def measure_accuracy(
    model: Classifier, data: Dataset, spec: Specification, *, balanced: bool = False, is_random: bool = False
) -> AccuracyResult:
    if data.labels is None:
        raise InputError(f"{data.name} has no labels, but accuracy needs one for each row.")
    check_balanced(balanced, spec.criterion)
    if is_random:
        return measure_expected_accuracy(model, data, spec, bool(balanced))
    run, sizes = spec.run, np.array(spec.budgets or ())
    points = point_store(model, data, run.memory, wanted=len(sizes) > 0)
    piece = max(1, _PIECE_VALUES // data.n_features)
    clean, notes = map_rows(_predict, model, data, None, run, failed=_failed, piece=piece, label="Accuracy")
    right = model.is_right(clean["predicted"], data.labels)
    if right is None:
        raise InputError(f"The labels of {data.name} are not classes of {model.name}, so it has no accuracy.")
    correct = np.asarray(right, bool) & ~clean["failed"]
    columns, more = _attack(model, data, spec, correct, clean["failed"], points)
    point = points.finish()
    return AccuracyResult(
        budget=sizes,
        budget_names=spec.budget_names or budget_names(sizes),
        correct=correct,
        distance=columns["distance"],
        proved_distance=columns["lower"],
        status=columns["status"],
        found_by=columns["found_by"],
        point=point.reshape(data.features.shape) if len(sizes) else None,
        predicted=clean["predicted"],
        labels=data.labels,
        classes=model.classes_of(data, clean["predicted"]),
        balanced=bool(balanced),
        model_labels=renumbered(model, clean["predicted"], data.labels),
        target=spec.criterion.targets,
        criterion=spec.criterion,
        clusters=number_copies(data),
        queries=columns["queries"] + 1,
        why_open=columns["why_open"],
        finished=columns["finished"],
        protocol=protocol(model, spec) if len(sizes) else "",
        norm=spec.perturbation.norm.p,
        bounds=spec.perturbation.bounds,
        rules=spec.perturbation.rules,
        given=Given.of(data, point, run.memory) if len(sizes) else None,
        certify=spec.certify,
        confidence=spec.confidence,
        effort=run.effort,
        method=main_method(model, spec),
        seed=run.seed,
        notes=distinct(data.notes, model.notes, spec.notes, notes, more),
    )


def _attack(
    model: Classifier,
    data: Dataset,
    spec: Specification,
    correct: BoolArray,
    failed: BoolArray,
    points: RowStore,
) -> tuple[Columns, tuple[str, ...]]:
    """Every row's columns, for which only those at risk are searched; and any notes."""
    assert data.labels is not None
    n, at_risk = len(data), correct.copy()
    if (targets := spec.criterion.targets) is not None:  # a change to a row's own class does no harm
        at_risk &= ~np.asarray(model.is_right(model.decode(model.encode(targets)), data.labels), bool)
    columns: Columns = {
        "distance": np.where(correct, np.inf, 0.0),  # a wrong row is its own witness
        "lower": np.where(correct & ~at_risk, np.inf, 0.0),
        "status": np.select([failed, at_risk], [Status.MODEL_FAILED, Status.NOT_FOUND], Status.EXACT),
        "found_by": np.full(n, ""),
        "why_open": np.full(n, ""),
        "queries": np.zeros(n, np.int64),
        "finished": np.ones(n, bool),
    }
    if not spec.budgets:
        return columns, ()
    searched = at_risk & any(spec.budgets)
    for block in data.slices():
        if len(others := np.flatnonzero(~searched[block]) + block.start):
            values = np.full((len(others), data.n_features), np.nan)
            wrong = ~correct[others] & ~failed[others]
            values[wrong] = data.read(others[wrong]) if wrong.any() else np.nan
            points.put(others, values)
    rows = np.flatnonzero(searched)
    if len(rows) == 0:
        return columns, ()
    judged = replace(spec, criterion=spec.criterion.for_accuracy(data.labels)).take(rows)
    kept = kept_in({"point": points}, rows)
    found, notes = solve_rows(model, data.take(rows), judged, "Robust accuracy", kept=kept)
    for name, values in columns.items():
        columns[name] = values.astype(np.promote_types(values.dtype, found[name].dtype))
        columns[name][rows] = found[name]
    return columns, notes


def _predict(model: Classifier, x: FloatArray, settings: None) -> Columns:
    return {
        "predicted": model.decode(model.predict(working_rows(model, x))),
        "failed": np.zeros(len(x), bool),
    }


def _failed(model: Classifier, x: FloatArray, settings: None) -> Columns:
    return {"predicted": model.unanswered(len(x)), "failed": np.ones(len(x), bool)}
