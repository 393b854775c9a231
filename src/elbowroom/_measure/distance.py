"""`adversarial_distance`: the driver, asked for each row's distance."""

from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._data import BoundsLike, Dataset
from elbowroom._files import PathLike
from elbowroom._measure.changes import Given
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.driver import main_method, protocol, solve_rows
from elbowroom._measure.outcome import renumbered
from elbowroom._measure.store import kept_in, point_store
from elbowroom._models import Classifier, bind, low_accuracy
from elbowroom._norm import NormLike
from elbowroom._results.result import Status
from elbowroom._spec import FeaturesLike, Specification, note_on_range
from elbowroom._specify import specify


def adversarial_distance(
    model: Any,
    x: Any,
    *,
    norm: NormLike = None,
    bounds: BoundsLike = None,
    labels: Any = None,
    features: FeaturesLike = None,
    target: Any = None,
    certify: bool = False,
    time_limit: float | None = None,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
    examples: bool = False,
) -> DistanceResult:
    """r*(x) = inf { ||s||_p : the prediction at x + s differs from that at x, x + s inside the bounds }.

    `x` is (n, ...), and the result has a distance, a point and a status for each row. The distance is
    exact for a linear model (Lemma 1 of Franceschi et al.) and for trees, within a cap on work. Otherwise
    it is the length of the shortest step found, and so an upper bound. Every point is checked on the model.

    Args:
        model: A classifier, in any form that `load_model` describes.
        x: Rows, as an array or a `Dataset`.
        norm: Any p in [1, inf], or 0 for the number of features changed.
            The default is 2.
        bounds: (lower, upper), each a number or one for each feature; or such a pair by name. 8-bit
            images get (0, 1); pass (-inf, inf) to lift that.
        labels: True labels, for `correct` and `robust_accuracy`. A `Dataset` brings its own.
        features: What may change, and how: a `Features`, "auto" or a TOML file.
        target: The class that a change must reach, or one for each row. By default any other will do.
        certify: Also prove a `lower` bound for a network, and give each row of a tree ensemble more work.
        time_limit: Seconds for each row's proof. Without it, `effort` fixes the work and results repeat.
        effort: Multiplies the work: at 1, about 500 gradient passes a row, or 6,400 queries and more without.
        seed: Seeds the searches.
        memory: Working memory, in bytes or as text such as "2GB". It limits a proof, and points that do not
            fit go to a temporary file.
        device: A torch device to search on.
        client: A Dask client to spread the rows over.
        checkpoint: A folder in which finished rows are saved, and from which a run resumes.
        examples: Let what is saved hold the points and the rows that they were made from.

    Returns:
        A `DistanceResult`, whose `lower` and `distance` enclose each row's true distance.

    >>> from elbowroom import LinearModel
    >>> result = adversarial_distance(LinearModel([3.0, -4.0], 0.0), [[2.0, -1.0]], norm=2)
    >>> result.distance.round(6).tolist(), result.point.round(6).tolist(), result.status.tolist()
    ([2.0], [[0.8, 0.6]], ['exact'])
    """
    data, spec = specify(
        [model],
        x,
        labels,
        norm=norm,
        bounds=bounds,
        features=features,
        target=target,
        certify=certify,
        time_limit=time_limit,
        effort=effort,
        seed=seed,
        memory=memory,
        device=device,
        client=client,
        checkpoint=checkpoint,
        sparse=True,
    )
    classifier = bind(model, data, spec.run.device)
    found = measure_distance(classifier, data, spec)
    notes = found.notes + low_accuracy(classifier, found.correct)
    if bounds is None and found.bounds is None and found.point is not None:
        notes += note_on_range(data, found.point)
    return replace(found, notes=notes, with_examples=bool(examples))


def measure_distance(model: Classifier, data: Dataset, spec: Specification) -> DistanceResult:
    perturbation, run = spec.perturbation, spec.run
    stores = {name: point_store(model, data, run.memory) for name in ("point", "normal")}
    kept = kept_in(stores, np.arange(len(data)))
    columns, notes = solve_rows(model, data, spec, "Adversarial distance", kept=kept)
    columns |= {name: store.finish() for name, store in stores.items()}
    correct = None if data.labels is None else model.is_right(columns["predicted"], data.labels)
    if correct is not None:
        correct = np.asarray(correct, bool) & (columns["status"] != Status.MODEL_FAILED)
    return DistanceResult(
        distance=columns["distance"],
        lower=columns["lower"],
        found_by=columns["found_by"],
        target=spec.criterion.targets,
        criterion=spec.criterion,
        point=columns["point"].reshape(data.features.shape),
        status=np.array(columns["status"].tolist()),
        predicted=columns["predicted"],
        reached=columns["reached"],
        normal=columns["normal"].reshape(data.features.shape),
        correct=correct,
        labels=data.labels,
        model_labels=renumbered(model, columns["predicted"], data.labels),
        queries=columns["queries"],
        why_open=columns["why_open"],
        finished=columns["finished"],
        protocol=protocol(model, spec),
        norm=perturbation.norm.p,
        bounds=perturbation.bounds,
        rules=perturbation.rules,
        given=Given.of(data, columns["point"], run.memory),
        effort=run.effort,
        method=main_method(model, spec),
        seed=run.seed,
        notes=(*data.notes, *model.notes, *spec.notes, *notes),
    )
