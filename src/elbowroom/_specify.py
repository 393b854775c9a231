"""`specify`: from the documented arguments to a `Specification`. Every default is decided here, once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, budget_names, budgets, listed, positive, probability
from elbowroom._arrays import FloatArray
from elbowroom._data import Bounds, BoundsLike, Dataset, as_dataset, with_gaps
from elbowroom._data.columns import warn_of_step
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._models import Classifier, Model
from elbowroom._models.left_out import with_needed_columns
from elbowroom._norm import Norm, NormLike
from elbowroom._parallel import Run
from elbowroom._results.records import encode
from elbowroom._spec import (
    ClassChange,
    Criterion,
    FeaturesLike,
    Perturbation,
    Specification,
    TargetClass,
    marked,
    rules_of,
)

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
) -> tuple[Dataset, Specification]:
    """Check a public function's arguments, and return its rows and what it asks.

    A measurement of the data alone has no `models`. One that `changes` no row, as clean accuracy, needs no
    feature that may move. One that allows `sparse` changes takes a norm of 0.
    The other arguments are those of `robust_accuracy`.
    """
    data = as_dataset(x, labels)
    run = Run.of(effort, seed, device, client, checkpoint, memory)
    if models:
        data = with_gaps(with_needed_columns(data, models))
    typed = [] if budget is None else listed(budget)
    sizes = None if budget is None else tuple(budgets(typed))
    box, notes = _bounds(bounds, data)
    rules = rules_of(features, data) if changes or features is not None else None
    if sizes and features is None:
        notes += warn_of_step(data, sizes)
    data = marked(data, rules)
    spec = Specification(
        perturbation=Perturbation(norm_of(norm, typed, sparse), box, rules),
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
