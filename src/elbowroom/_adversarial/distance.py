"""`adversarial_distance`: the driver, asked for each row's distance."""

from typing import Any

import numpy as np

from elbowroom._adversarial.driver import first_method, solve_rows
from elbowroom._adversarial.result import DistanceResult
from elbowroom._dataset import BoundsLike, Dataset, as_dataset, with_gaps
from elbowroom._files import PathLike
from elbowroom._models import Classifier, bind
from elbowroom._norm import NormLike
from elbowroom._parallel import Run
from elbowroom._result import Status
from elbowroom._threat import Threat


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
    data, run = with_gaps(as_dataset(x, labels)), Run.of(effort, seed, device, client, checkpoint)
    threat = Threat.of(data, norm, bounds)
    return measure_distance(bind(model, data, run.device), data, threat, run)


def measure_distance(model: Classifier, data: Dataset, threat: Threat, run: Run) -> DistanceResult:
    columns, notes = solve_rows(model, data, threat, run, "Adversarial distance")
    correct = None if data.labels is None else model.is_right(columns["predicted"], data.labels)
    if correct is not None:
        correct = np.asarray(correct, bool) & (columns["status"] != Status.MODEL_FAILED)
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
        norm=threat.norm.p,
        bounds=threat.bounds,
        effort=run.effort,
        method=first_method(model),
        seed=run.seed,
        notes=(*data.notes, *model.notes, *notes),
    )
