"""What a solved problem reports. The original model has the last word on every point."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray, LabelArray, TextArray, to_numpy, unit
from elbowroom._errors import InputError, UnsoundProofError, option, warn
from elbowroom._models import Classifier, Forest, Linear, label_key
from elbowroom._parallel import Columns
from elbowroom._problem import Open, Problem
from elbowroom._results.result import Status
from elbowroom._spec import FailureSet, Specification, at_budgets
from elbowroom._style import count

# Rounding differs between batches, so a point goes these shares beyond its step until it succeeds.
_BEYOND_A_SEARCH = 1e-4
_FURTHER = (0, 1e-3, 1e-2, 0.1, 1, 10)
_EQUAL = 1e-9  # ends that differ by this share are one, up to float64's rounding
_CLOSED = 1e-3  # a bracket this narrow is as closed as a model's own rounding lets it be
# A proved end is checked this share inside, and by so many roundings of the row's values more.
_JUST_INSIDE, _ROUNDINGS = 1e-3, 64
_NOW_AND_THEN = 0.05  # of the rows: more failures than chance gives a sound network


def check_sound(lower: FloatArray, length: FloatArray) -> None:
    if (wrong := lower > length * (1 + _EQUAL)).any():
        raise UnsoundProofError(
            f"A proof says that no step shorter than {lower[wrong][0]:g} succeeds, but one of "
            f"{length[wrong][0]:g} does. This is a fault in elbowroom: please report it."
        )


def outcome(problem: Problem, found_by: TextArray, on_boundary: bool) -> Columns:
    """Each row's figures. Points `on_boundary` were placed there with care for rounding."""
    model, spec, x = problem.model, problem.spec, to_numpy(problem.given)
    points, reached = _confirm(problem, on_boundary)
    found = ~np.isnan(points[:, 0])
    length = np.where(found, spec.perturbation.length(np.where(found[:, None], points - x, 0)), np.inf)
    lower, exact = to_numpy(problem.lower), to_numpy(problem.exact)
    check_sound(lower[~exact], length[~exact])
    _check_just_inside(problem, points, length)
    distance = np.where(exact & found, lower, length)
    exact = exact | (length <= lower * (1 + _EQUAL))
    normal = unit(to_numpy(problem.normal).astype(np.float64))[:, : _normal_width(x, spec)]
    searched = to_numpy(problem.searched) & (spec.run.effort >= 1)
    refused = found & problem.is_refusal(reached[:, None])[:, 0]
    closed = found & (lower >= length * (1 - _CLOSED))
    answered = exact | (closed if spec.budgets is None else settled(lower, distance, spec))
    statuses = [Status.NOT_FOUND, Status.EXACT, Status.CLOSED]
    reasons = np.array([reason.value for reason in Open])[to_numpy(problem.why_open)]
    reasons[~to_numpy(problem.open)] = Open.ROUNDING  # its point has turned out a little farther, or to pass
    return {
        "distance": distance,
        "lower": np.where(exact & found, distance, lower),
        "point": points,
        "normal": np.where((found & normal.any(axis=1))[:, None], normal, np.nan),
        "status": np.select([~found, exact, closed], statuses, Status.UPPER_BOUND),
        "why_open": np.where(~answered & (spec.certify or isinstance(model, Forest)), reasons, ""),
        "finished": answered | searched,
        "found_by": np.where(found, found_by, ""),
        "predicted": model.decode(problem.answers),
        "reached": model.decode(reached),
        "queries": to_numpy(problem.queries).astype(np.int64),
        "misled": to_numpy(problem.misled) & ~refused,
        "refused": refused,
        "notes": np.full(len(x), "\n".join(sorted(problem.notes))),
        "refusal": np.full(len(x), "".join(problem.refusals)),
    }


def settled(lower: FloatArray, distance: FloatArray, spec: Specification) -> BoolArray:
    """The rows that are broken or proved at every budget. Without budgets there are none."""
    if spec.budgets is None:
        return np.zeros(len(lower), bool)
    budgets = np.array(spec.budgets)
    return np.asarray((at_budgets(distance, budgets) | ~at_budgets(lower, budgets)).all(axis=1))


def _check_just_inside(problem: Problem, points: FloatArray, length: FloatArray) -> None:
    """Ask the user's own model just inside each proved end, on the way to the row's point.

    A proof is about weights, trees or layers, and the model may decide by something else as well.
    """
    x, perturbation, _ = problem.on_host()
    lower = to_numpy(problem.lower)
    rounding = _ROUNDINGS * np.finfo(problem.model.dtype).eps * (perturbation.length(x) + lower)
    inside = np.where(np.isfinite(length), lower * (1 - _JUST_INSIDE) - np.nan_to_num(rounding), 0)
    rows = np.flatnonzero(inside > 0)
    if len(rows) == 0:
        return
    steps = (points - x)[rows] * (inside[rows] / length[rows])[:, None]
    with problem.part(problem.model.device.put(rows)) as part:
        tried = part.at(part.array(steps)[:, None])
        succeeded = to_numpy(part.succeeds(tried))[:, 0]
        lengths = to_numpy(part.perturbation.length(tried[:, 0] - part.x))
    # A whole step may have been rounded outwards again.
    refuted = succeeded & (lengths < (inside + lower)[rows] / 2)
    if not refuted.any():
        return
    proved = f"What was read from {problem.model.name} proves a distance of {lower[rows][refuted][0]:g}"
    if problem.refusals:
        raise InputError(
            f"{proved}, but it has no answer at {lengths[refuted][0]:g}. {_advice(problem.refusals[0])}"
        )
    raise InputError(
        f"{proved}, but its own prediction changes at {lengths[refuted][0]:g}, so it decides by more than "
        "that. To have it searched by its answers alone, pass a function that calls it."
    )


def failed(model: Classifier, x: FloatArray, spec: Specification) -> Columns:
    """The columns of rows on which the model itself fails. They count as broken, and so as finished."""
    blank = {"distance": np.nan, "lower": 0.0, "status": Status.MODEL_FAILED, "queries": 0, "finished": True}
    blank |= dict.fromkeys(("misled", "refused"), False)
    blank |= dict.fromkeys(("found_by", "why_open", "notes", "refusal"), "")
    columns = {name: np.full(len(x), value) for name, value in blank.items()}
    columns |= dict.fromkeys(("predicted", "reached"), model.unanswered(len(x)))
    return columns | {"point": np.nan * x, "normal": np.nan * x[:, : _normal_width(x, spec)]}


def remarks(columns: Columns, model: Classifier) -> tuple[str, ...]:
    """What the methods noted on any row, with warnings of misleading gradients and refused points."""
    notes = [note for text in np.unique(columns["notes"]).tolist() for note in text.splitlines()]
    # Now and then a sound network fails the check on a row, and the next search then finds nothing better.
    misled = columns["misled"]
    bettered = np.isin(columns["found_by"], ("outside", "scores", "labels"))
    left_open = np.isinf(columns["distance"]) | ~columns["finished"]
    if (misled & bettered).any() or (misled & left_open).mean() > _NOW_AND_THEN:
        notes.append(
            warn(
                f"The gradients vanish or mislead on {count(int(misled.sum()), 'row')}, so {model.name} was "
                "also searched without them there. That search is looser, and the model may be less robust "
                f"than it seems. A smooth version of it, passed as {option('surrogate')}, would help."
            )
        )
    refusal = next(filter(None, columns["refusal"].tolist()), "")
    if refusal:
        n_refused = int(columns["refused"].sum())
        what = "The model refused some changed rows, none of which is counted."
        if n_refused:
            what = f"For {count(n_refused, 'row')} the model refuses the point found, which is a failure."
        notes.append(warn(f"{what} {_advice(refusal)}"))
    return tuple(notes)


def _advice(refusal: str) -> str:
    return f"{refusal.rstrip('.')}. If it takes only a range of values, pass that as {option('bounds')}."


def renumbered(model: Classifier, predicted: LabelArray, labels: LabelArray | None) -> LabelArray | None:
    """The data's labels as the model writes them, if it writes any of them otherwise."""
    if labels is None or (truths := model.truths(predicted, labels)) is None:
        return None
    same = list(map(label_key, truths.tolist())) == list(map(label_key, labels.tolist()))
    return None if same else np.array(truths.tolist())


def _normal_width(x: FloatArray, spec: Specification) -> int:
    """A search at budgets stops short of the boundary, so it has no normals to give."""
    return x.shape[1] if spec.budgets is None else 0


def _confirm(problem: Problem, on_boundary: bool) -> tuple[FloatArray, NDArray[Any]]:
    """Each row's point as its user would store it, and its answer; blank if it fails when asked again."""
    model, x = problem.model, to_numpy(problem.x)
    given, perturbation, failure = problem.on_host()
    upper, budgets = to_numpy(problem.upper), problem.spec.budgets
    beyond = np.full(len(x), 0 if on_boundary else _BEYOND_A_SEARCH)
    if budgets is not None:  # a point that only just fits a budget has no length to spare
        now, then = (
            at_budgets(v, np.array(budgets)) for v in (upper * (1 - beyond), upper * (1 + 2 * beyond))
        )
        beyond[(now != then).any(axis=1)] = 0
    # Trees compare single values, so no batch changes their answers.
    alone = (on_boundary or budgets is None) and not isinstance(model, Forest)
    points = np.full(x.shape, np.nan)
    reached = np.full_like(to_numpy(problem.answers), model.blank)
    for further in (None, *_FURTHER):
        rows = np.flatnonzero(np.isfinite(upper) & np.isnan(points[:, 0]))
        if len(rows) == 0:
            break
        share = problem.array(beyond[rows, None]) if further is None else further
        found, start = (v[model.device.put(rows)] for v in (problem.point, problem.x))
        tried = to_numpy(problem.perturbation.project(start, found + share * (found - start), swaps=True))
        # What did not move keeps the user's own value, and whole steps are counted from that.
        tried = np.where(tried == x[rows], given[rows], tried.astype(model.dtype))
        tried = perturbation.project(given[rows], tried, swaps=True) if perturbation.discrete else tried
        problem.queries[model.device.put(rows)] += 1
        in_doubt = alone and not _clear_of_rounding(model, failure[rows], tried)
        batches = np.split(tried, len(rows) if in_doubt else 1)
        labels = np.concatenate([to_numpy(problem.labels(problem.array(batch))) for batch in batches])
        won = problem.is_failure(labels[:, None], failure[rows])[:, 0]
        points[rows[won]], reached[rows[won]] = tried[won], labels[won]
    return points, reached


def _clear_of_rounding(model: Classifier, failure: FailureSet, points: FloatArray) -> bool:
    """Whether a linear model's points lie so far past its boundary that no batch can round them back."""
    if not isinstance(model, Linear):
        return False
    terms = (np.abs(points) @ np.abs(model.weights).T + np.abs(model.intercept)).max(axis=1)
    rounding = max(_ROUNDINGS, points.shape[1]) * np.finfo(model.dtype).eps * terms
    return bool((failure.margin(model.scores(points)) > rounding).all())
