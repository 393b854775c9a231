"""`specify`: from the documented arguments to a `Specification`. Every default is decided here, once."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, budget_names, budgets, listed, positive, probability
from elbowroom._arrays import FloatArray
from elbowroom._data import Bounds, BoundsLike, Dataset, as_dataset, with_gaps
from elbowroom._data.columns import warn_of_step
from elbowroom._errors import InputError, option, rule
from elbowroom._files import PathLike
from elbowroom._models import Classifier, Model
from elbowroom._models.left_out import with_needed_columns
from elbowroom._norm import Norm, NormLike
from elbowroom._parallel import Run
from elbowroom._results.records import encode
from elbowroom._spec import (
    ClassChange,
    Criterion,
    Features,
    FeaturesLike,
    Perturbation,
    Rules,
    Specification,
    TargetClass,
    marked,
    rules_of,
    within,
)
from elbowroom._spec.features import as_features
from elbowroom._spec.units import observed_bounds

UNBOUNDED = (-math.inf, math.inf)  # as `bounds`, it lifts the range that images have by default

# Rows and values kept as starting points: enough to hold every class, and cheap to send to workers.
_START_ROWS, _START_VALUES = 256, 2_000_000
_ROUND_LEVELS = 51  # 51/255 is 0.2, which is a budget in any norm


def specify(
    models: Sequence[Any],
    x: Any,
    labels: Any = None,
    *,
    budget: Numbers | None = None,
    norm: NormLike = None,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    target: Any = None,
    certify: bool = False,
    time_limit: float | None = None,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
    changes: bool = True,
    sparse: bool = False,
    in_units: bool = True,
    own_units: bool = False,
    random: bool = False,
) -> tuple[Dataset, Specification]:
    """Check a public function's arguments, and return its rows and what it asks.

    The arguments are those of `robust_accuracy`, and a measurement of the data alone has no `models`. The
    last five say what kind of measurement asks.

    Args:
        changes: Whether it changes rows at all. Clean accuracy does not, so no feature needs to move.
        sparse: Whether it takes a norm of 0.
        in_units: Whether it adds up the changes of different features, which must then be in like units.
        own_units: Whether a table that was given no units is measured in its columns' standard deviations,
            inside their observed ranges.
        random: Whether it has a meaning for a model that answers at random.
    """
    if any(map(answers_at_random, models)):
        _check_random(random, checkpoint)
    if isinstance(x, list | tuple):
        x = _as_floats(x)
    data = as_dataset(x, labels)
    run = Run.of(effort, seed, device, client, checkpoint, memory)
    if models:
        data = with_gaps(with_needed_columns(data, models))
    typed = [] if budget is None else listed(budget)
    sizes = None if budget is None else tuple(budgets(typed))
    lp = norm_of(norm, typed, sparse)
    if features is not None and not isinstance(features, Rules):
        features = as_features(features)
    box, notes = _bounds(bounds, data)
    if not _has_units(features, data):
        if own_units and data.feature_names and not data.is_image:
            assert not isinstance(features, Rules)  # which have units
            features = replace(features or Features(), unit="spread")
            box = observed_bounds(data) if bounds is None else box
        elif changes and in_units and not lp.sparse:
            _check_like_units(data)
    rules = rules_of(features, data) if changes or features is not None else None
    if sizes and not lp.sparse and not _has_steps(features):
        notes += _check_steps(Perturbation(lp, box, rules), data, sizes)
    data = marked(data, rules)
    spec = Specification(
        perturbation=Perturbation(lp, box, rules),
        criterion=_criterion(models, target, data),
        run=run,
        shape=data.sample_shape,
        starts=_starts(data) if models else np.zeros((0, data.n_features)),
        budgets=sizes,
        certify=bool(certify),
        time_limit=_time_limit(time_limit, certify),
        budget_names=budget_names(typed),
        confidence=probability("confidence", confidence),
        notes=notes if changes else (),
    )
    return data, spec


def norm_of(norm: NormLike, typed_budgets: Sequence[Any], sparse: bool = True) -> Norm:
    """The norm is l2 unless one is given, but papers mean l-inf by a budget such as 8/255."""
    if norm is not None:
        return Norm.of(norm, sparse)
    for typed in typed_budgets:
        levels = 255 * budgets(typed)[0]
        whole_levels = 0 < round(levels) < _ROUND_LEVELS and math.isclose(levels, round(levels))
        if whole_levels or str(typed).replace(" ", "").endswith("/255"):
            raise InputError(
                f"A budget of {levels:g}/255 usually means l-inf, but the norm is l2 unless one is given. "
                f"Pass {option('norm', 'inf')}, or {option('norm', 2)} if l2 is meant."
            )
    return Norm(2)


def _bounds(bounds: BoundsLike, data: Dataset) -> tuple[Bounds | None, tuple[str, ...]]:
    """The checked bounds, which are [0, 1] for images unless some are given; and a note if so."""
    if bounds is UNBOUNDED:
        return None, ()
    if bounds is None and data.is_image:
        note = f"Changed images are kept inside [0, 1]. To lift that, pass {option('bounds', UNBOUNDED)}."
        return Bounds(np.zeros(1), np.ones(1)), (note,)
    box = Bounds.of(bounds, data)
    if box is None or not np.isfinite([*box.lower, *box.upper]).any():
        return None, ()
    return box, ()


def answers_at_random(model: Any) -> bool:
    return isinstance(model, Model) and model.random


def _check_random(has_meaning: bool, checkpoint: PathLike | None) -> None:
    if not has_meaning:
        raise InputError(
            "The model answers at random, so it has no fixed decision boundary, which this measurement "
            "needs. Its robust accuracy and its accuracy under noise can be measured."
        )
    if checkpoint is not None:
        raise InputError(
            "A checkpoint knows a model by its answers, so it cannot serve one that answers at random. "
            f"Leave out {option('checkpoint')}."
        )


def _as_floats(rows: list[Any] | tuple[Any, ...]) -> Any:
    """A plain list declares no types, so a number that was typed without a point is no integer column."""
    values = rows[0] if rows and isinstance(rows[0], list | tuple) else rows
    if values and all(type(value) is int for value in values):
        with suppress(ValueError, TypeError):  # `as_dataset` names what is wrong with them
            return np.array(rows, np.float64)
    return rows


def _has_units(features: Features | Rules | None, data: Dataset) -> bool:
    return data.spread is not None or (features is not None and features.unit is not None)


def _has_steps(features: Features | Rules | None) -> bool:
    """Whether the user has said how features move, so that the columns' types do not decide it alone."""
    if features is None:
        return False
    return isinstance(features, Rules) or features.auto or features.step is not None or features._is_bare


def _check_like_units(data: Dataset) -> None:
    if data.unlike_units:
        raise InputError(
            f"The features' units differ widely ({data.unlike_units}), so a length that adds them up means "
            f"little. Pass {rule('unit', 'spread')} to measure each in its standard deviation, or "
            f"{rule('unit', 1)} to measure them as they are."
        )


def _check_steps(perturbation: Perturbation, data: Dataset, sizes: Sequence[float]) -> tuple[str, ...]:
    """Refuse a budget within which nothing can change. Returns a note on floats that look like steps."""
    if not perturbation.discrete:
        return warn_of_step(data, sizes)
    least = perturbation.least_change()
    too_small = [size for size in sizes if size > 0 and not within(np.array(least), np.array(size))]
    if too_small:
        raise InputError(
            f"A budget of {max(too_small):g} cannot move any cell of {data.name}, whose columns are whole "
            f"numbers or categories: the least change is {least:g}. If they are levels, such as pixels, "
            f"divide them by 255, as {option('scale', 255)} does for a file. To let them move by any amount, "
            f"say so in {option('features')}, as with {rule('step', 0)}."
        )
    return ()


def _criterion(models: Sequence[Any], target: Any, data: Dataset) -> Criterion:
    """What the models' options make a failure, unless a target is given."""
    criteria = [m.criterion if isinstance(m, Model | Classifier) else ClassChange() for m in models]
    criterion = criteria[0] if criteria else ClassChange()
    if any(encode(other) != encode(criterion) for other in criteria):
        raise InputError(
            f"The models must be judged alike. Load both with the same {option('tolerance')} and "
            f"{option('decision')}."
        )
    if criterion.on_classes and data.labels is not None and data.labels.ndim > 1:
        raise InputError(
            f"{data.name} has labels of shape {data.labels.shape}, but classes need one label a row. For "
            f"one-hot labels, pass labels.argmax(axis=1). For tags, load the model with "
            f"{option('decision', 'each')}, and for a regressor with {option('tolerance')}."
        )
    if target is None:
        return criterion
    if not criterion.on_classes:
        raise InputError(
            f"{option('target')} names a class, but a failure here is a {criterion.words.change}."
        )
    return TargetClass.of(target, len(data))


def _time_limit(time_limit: float | None, certify: bool) -> float | None:
    if time_limit is None:
        return None
    if not certify:
        raise InputError(f"{option('time_limit')} limits a proof, so it needs {option('certify', True)}.")
    return positive("time_limit", time_limit)


def _starts(data: Dataset) -> FloatArray:
    n_rows = min(len(data), _START_ROWS, max(2, _START_VALUES // data.n_features))
    rows = data.read(np.linspace(0, len(data) - 1, n_rows).astype(np.int64))
    return np.vstack([rows, rows.mean(axis=0), np.zeros(data.n_features)])
