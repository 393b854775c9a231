"""`adversarial_distance`: choose the method that the model allows, and run it over the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._adversarial.confirm import confirm
from elbowroom._adversarial.problem import Problem, batch_scale, unit
from elbowroom._adversarial.proofs.linear import solve_linear
from elbowroom._adversarial.proofs.tree import solve_tree
from elbowroom._adversarial.result import DistanceResult, DistanceStatus
from elbowroom._adversarial.search import search
from elbowroom._arguments import positive, whole
from elbowroom._arrays import Device, FloatArray, to_numpy
from elbowroom._dataset import Bounds, BoundsLike, as_dataset
from elbowroom._files import PathLike
from elbowroom._models import Classifier, Differentiable, Forest, Linear, Scorer, bind
from elbowroom._norm import Norm, NormLike
from elbowroom._parallel import Columns, map_rows

_PIECE_ROWS, _PIECE_VALUES = 64, 400_000
_OTHER_ROWS, _OTHER_VALUES = 256, 2_000_000


@dataclass(frozen=True)
class _Settings:
    norm: Norm
    bounds: Bounds | None
    effort: float
    seed: int
    sample_shape: tuple[int, ...]
    others: FloatArray  # starting points: rows of the data, their mean, and a blank row


def adversarial_distance(
    model: Any,
    x: Any,
    *,
    norm: NormLike = 2,
    bounds: BoundsLike = None,
    labels: Any = None,
    effort: float = 1.0,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> DistanceResult:
    """r*(x) = inf { ||s||_p : the prediction at x + s differs from that at x, x + s inside the bounds }.

    `x` is (n, ...), and the result has a distance, a point and a status for each row. The distance is
    exact for a linear model (Lemma 1 of Franceschi et al.) and for one decision tree. For any other model
    it is the length of the shortest step found, and so an upper bound. Every point is checked on the model.

    Args:
        model: A classifier, in any form that `load_model` describes.
        x: Rows, as an array or a `Dataset`.
        norm: Any p in [1, inf].
        bounds: (lower, upper), each a number or one for each feature.
        labels: True labels, for `correct` and `robust_accuracy`. A `Dataset` brings its own.
        effort: Multiplies the work: at 1, up to 500 gradient passes a row, or 6,400 queries for labels.
        seed: Seeds the searches.
        device: A torch device to search on.
        client: A Dask client to spread the rows over.
        checkpoint: A folder in which finished rows are saved, and from which a run resumes.

    >>> from elbowroom import LinearModel
    >>> result = adversarial_distance(LinearModel([3.0, -4.0], 0.0), [[2.0, -1.0]], norm=2)
    >>> result.distance.round(6).tolist(), result.point.round(6).tolist(), result.status.tolist()
    ([2.0], [[0.8, 0.6]], ['exact'])
    """
    data = as_dataset(x, labels)
    lp, box = Norm.of(norm), Bounds.of(bounds, data)
    effort, seed = positive("effort", effort), whole("seed", seed, least=0)
    classifier = bind(model, data, device=Device.of(device))
    n_others = min(len(data), _OTHER_ROWS, max(2, _OTHER_VALUES // data.n_features))
    others = data.read(np.linspace(0, len(data) - 1, n_others).astype(np.int64))
    others = np.vstack([others, others.mean(axis=0), np.zeros(data.n_features)])
    columns, notes = map_rows(
        _measure,
        classifier,
        data,
        _Settings(lp, box, effort, seed, data.sample_shape, others),
        failed=_failed,
        piece=batch_scale(classifier) * max(1, min(_PIECE_ROWS, _PIECE_VALUES // data.n_features)),
        label="Adversarial distance",
        client=client,
        checkpoint=checkpoint,
    )
    correct = None if data.labels is None else classifier.is_right(columns["predicted"], data.labels)
    if correct is not None:
        correct = np.asarray(correct, bool) & (columns["status"] != DistanceStatus.MODEL_FAILED)
    return DistanceResult(
        distance=columns["distance"],
        point=columns["point"].reshape(data.features.shape),
        status=np.array(columns["status"].tolist()),
        predicted=columns["predicted"],
        reached=columns["reached"],
        normal=columns["normal"].reshape(data.features.shape),
        correct=correct,
        labels=data.labels,
        queries=columns["queries"],
        norm=lp.p,
        bounds=box,
        effort=effort,
        method=_method(classifier),
        seed=seed,
        notes=(*data.notes, *classifier.notes, *notes),
    )


def _method(model: Classifier) -> str:
    kinds = {Linear: "linear", Forest: "trees", Differentiable: "gradients", Scorer: "scores"}
    return next((name for kind, name in kinds.items() if isinstance(model, kind)), "labels")


def _measure(model: Classifier, x: FloatArray, settings: _Settings) -> Columns:
    problem = Problem.of(model, x, settings.norm, settings.bounds, settings.seed)
    exact = None
    if isinstance(model, Linear):
        exact = solve_linear(problem, model, x, settings.bounds)
    elif isinstance(model, Forest) and len(model.trees) == 1:
        exact = solve_tree(problem, model.trees[0], x, settings.bounds)
    else:
        search(problem, settings.others, settings.sample_shape, settings.effort)
    points, reached = confirm(problem, beyond=0 if isinstance(model, Linear | Forest) else 1e-4)
    found = reached >= 0
    distance = settings.norm.length(points - x) if exact is None else exact
    status = DistanceStatus.UPPER_BOUND if exact is None else DistanceStatus.EXACT
    normal = unit(to_numpy(problem.normal).astype(np.float64))
    return {
        "distance": np.where(found, distance, np.inf),
        "point": points,
        "status": np.where(found, status.value, DistanceStatus.NOT_FOUND.value),
        "predicted": model.decode(problem.own),
        "reached": model.decode(reached),
        "normal": np.where((found & normal.any(axis=1))[:, None], normal, np.nan),
        "queries": to_numpy(problem.queries).astype(np.int64),
    }


def _failed(model: Classifier, x: FloatArray, settings: _Settings) -> Columns:
    return {
        "distance": np.full(len(x), np.nan),
        "point": np.full(x.shape, np.nan),
        "status": np.full(len(x), DistanceStatus.MODEL_FAILED.value),
        "predicted": np.full(len(x), None),
        "reached": np.full(len(x), None),
        "normal": np.full(x.shape, np.nan),
        "queries": np.zeros(len(x), np.int64),
    }
