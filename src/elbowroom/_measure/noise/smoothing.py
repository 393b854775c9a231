"""The l2 radius that Gaussian noise certifies for the smoothed version of a model."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from elbowroom._arguments import budgets, positive, whole
from elbowroom._arrays import BoolArray, FloatArray, LabelArray, TextArray, clip_in_place, like, to_numpy
from elbowroom._data import Bounds, BoundsLike, as_dataset, is_raw
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._measure.noise.sampling.normals import block_rows, row_normals
from elbowroom._models import Classifier, bind
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.figures import Figure, FigureKind
from elbowroom._results.result import Result, Status, Table, caveats, distinct, ranked_rows
from elbowroom._spec import Features, Specification
from elbowroom._specify import UNBOUNDED, specify
from elbowroom._statistics import median, proportion_lower, row_generator
from elbowroom._style import COLOURS, count, figure, percent, share_axes

# Draws that choose the class, apart from those that count it. A wrong choice costs only an abstention.
_CHOOSING = 100


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SmoothedResult(Result):
    """Certified l2 radii of the smoothed model, which predicts the model's likeliest class under noise.

    Attributes:
        radius: (n,) no shorter step changes the smoothed model's prediction, at the given confidence for
            each row. It is 0 where the method abstains, and NaN where the model failed.
        predicted: The smoothed model's label for each row; None where the method abstains.
        probability: (n,) the lower confidence limit of the chosen class's probability under the noise.
        status: (n,) words of `Status`.
        correct: Whether each row has a prediction that agrees with its label; None without labels.

    >>> from elbowroom import LinearModel
    >>> result = smoothed_radius(LinearModel([1.0]), [[0.5], [0.0]], labels=[1, 0], draws=1000)
    >>> result.status.tolist()
    ['lower bound', 'abstained']
    """

    radius: FloatArray
    predicted: LabelArray
    probability: FloatArray
    status: TextArray
    correct: BoolArray | None
    noise_sd: float
    draws: int
    confidence: float
    bounds: Bounds | None

    def _columns(self) -> list[Figure]:
        return [
            Figure("radius", self.radius, FigureKind.LOWER_LIMIT),
            Figure("status", self.status),
            Figure("predicted", self.predicted),
            Figure("probability", self.probability, FigureKind.LOWER_LIMIT),
            Figure("correct", self.correct),
        ]

    @property
    def abstained(self) -> BoolArray:
        """(n,) whether no class had a clear majority under the noise."""
        return self.status == Status.ABSTAINED

    def certified_accuracy(self, budget: Any) -> Any:
        """The share of rows on which the smoothed model is right and certified beyond each budget.

        Args:
            budget: One or several, such as 0.5 or "8/255".

        Returns:
            A float for one budget, and an array for several.

        >>> from elbowroom import LinearModel
        >>> result = smoothed_radius(LinearModel([1.0]), [[0.5], [0.0]], labels=[1, 0], draws=1000)
        >>> result.certified_accuracy(0.25)
        0.5
        """
        if self.correct is None:
            raise InputError("Certified accuracy needs labels. Pass labels= to smoothed_radius.")
        shares = (self.correct[:, None] & (self.radius[:, None] > budgets(budget))).mean(axis=0)
        return shares if np.ndim(budget) else float(shares[0])

    def answer(self) -> str:
        n = int(np.sum(~np.isnan(self.radius)))
        middle = median(self.radius)
        if middle > 0:
            rows = "the row" if n == 1 else f"at least half of the {n:,} rows"
            found = f"is certified to keep its prediction of {rows} within an l2 radius of {figure(middle)}"
        else:
            found = f"is certified on {np.sum(self.radius > 0):,} of {count(len(self.radius), 'row')}"
        return f"The smoothed model {found}. That says nothing of the model itself."

    def _details(self) -> list[str]:
        most = _radius(self.draws, self.draws, self.noise_sd, self.confidence)
        sentences = [
            "The smoothed model predicts the class that the model gives most often under Gaussian noise with "
            f"a standard deviation of {figure(self.noise_sd)} in each feature, in the data's units.",
            "The noise is not clipped."
            if self.bounds is None
            else f"Noisy inputs are clipped to {self.bounds}.",
            f"Each radius holds with {percent(self.confidence)} confidence, and {count(self.draws, 'draw')} "
            f"can certify at most {figure(most)}.",
        ]
        sentences += caveats(
            self.status, {Status.ABSTAINED: "no class had a clear majority, so none is certified"}
        )
        if self.correct is not None:
            sentences.append(
                f"The smoothed model is shown right on {percent(self.correct.mean())} of the rows."
            )
        return sentences

    def table(self) -> Table:
        rows = [(f"{name} l2 radius", figure(self.radius[k])) for name, k in ranked_rows(self.radius).items()]
        rows += [(f"rows: {s}", f"{np.sum(self.status == s):,}") for s in Status if s in self.status]
        return Table(("smoothed model", "value"), tuple(rows))

    def plot(self, ax: Any = None) -> Any:
        """The smoothed model's certified accuracy against the radius; without labels, the share certified."""
        what = "Rows certified" if self.correct is None else "Certified accuracy"
        ax = share_axes(ax, "Radius (l2)", f"{what} of the smoothed model")
        radii = np.sort(self.radius[self.radius > 0 if self.correct is None else self.correct])
        shares = np.arange(len(radii), -1, -1) / len(self.radius)
        ax.step(np.append(0, radii), shares, where="post", color=COLOURS[0])
        return ax


def smoothed_radius(
    model: Any,
    x: Any,
    *,
    noise_sd: float = 0.25,
    draws: int = 20_000,
    confidence: float = 0.999,
    labels: Any = None,
    bounds: BoundsLike = None,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> SmoothedResult:
    """noise_sd Phi^-1(p), where p is a lower confidence limit on P(model(x + noise) = its likeliest class).

    Within that l2 radius the smoothed model, which predicts the likeliest class, keeps its prediction
    (Cohen, Rosenfeld and Kolter 2019, Theorem 1). It is no statement about `model` itself. Where p is not
    above 1/2, the method abstains and the radius is 0.

    Args:
        model: Any classifier that `load_model` describes. Labels are enough.
        x: Rows, as an array or a `Dataset`.
        noise_sd: The noise's standard deviation in each feature, in the units of distances: before the
            model's `mean` and `std`, and with 8-bit images counted as value / 255.
        draws: Noisy inputs counted for each row. A hundred more choose the class.
        confidence: Each radius is too large with probability at most 1 - confidence.
        labels: True labels, for `correct` and `certified_accuracy`. A `Dataset` brings its own.
        bounds: Clip noisy inputs to these, which makes the clipping part of the smoothed model. The method
            is defined on unbounded noise, so images have none by default.
        seed, device, client, checkpoint: As for `noise_radius`.

    Returns:
        A `SmoothedResult`, with a radius for each row.

    >>> from elbowroom import LinearModel
    >>> smoothed_radius(LinearModel([1.0]), [[0.5], [0.0]], noise_sd=0.5).radius.round(1).tolist()
    [0.5, 0.0]
    """
    data = as_dataset(x, labels)
    if is_raw(data.columns):
        raise InputError(
            f"{data.name} has words, dates or empty cells, which Gaussian noise cannot be added to. Leave "
            f"those columns out (of a file, with {option('drop')}), or encode them as numbers."
        )
    data, spec = specify(
        [model],
        data,
        bounds=UNBOUNDED if bounds is None else bounds,
        features=Features(),
        in_units=False,
        confidence=confidence,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    if not spec.criterion.on_classes:
        raise InputError(
            "Smoothing certifies the class with the most votes, but a failure of this model is a "
            f"{spec.criterion.words.change}. Use noise_radius, or prove a distance with adversarial_distance."
        )
    job = _Job(spec, positive("noise_sd", noise_sd), whole("draws", draws), spec.confidence)
    classifier = bind(model, data, spec.run.device)
    columns, notes = map_rows(
        _certify, classifier, data, job, spec.run, failed=_failed, piece=1, label="Smoothing"
    )
    radius = columns["radius"]
    right = None if data.labels is None else classifier.is_right(columns["predicted"], data.labels)
    return SmoothedResult(
        radius=radius,
        predicted=columns["predicted"],
        probability=columns["probability"],
        status=np.select(
            [radius > 0, radius == 0], [Status.LOWER_BOUND, Status.ABSTAINED], Status.MODEL_FAILED
        ),
        correct=None if right is None else right & (radius > 0),
        noise_sd=job.noise_sd,
        draws=job.draws,
        confidence=spec.confidence,
        bounds=spec.perturbation.bounds,
        method="sampled",
        seed=spec.run.seed,
        notes=distinct(data.notes, classifier.notes, notes),
    )


class _Job(NamedTuple):
    spec: Specification
    noise_sd: float
    draws: int
    confidence: float  # the specification's, which a checkpoint would otherwise not compare


def _radius(hits: int, draws: int, noise_sd: float, confidence: float) -> float:
    return noise_sd * max(0.0, float(special.ndtri(proportion_lower(hits, draws, 1 - confidence))))


def _certify(model: Classifier, x: FloatArray, job: _Job) -> Columns:
    """Cohen et al.'s CERTIFY, for one row."""
    (row,) = x
    seed = job.spec.run.seed
    box = job.spec.perturbation.bounds
    normals = row_normals(row_generator(seed, row), len(row), model.device, seed)
    # The noise is added in float64. A row that was first rounded to the model's precision is another row.
    centre = model.device.put(row)
    block = block_rows(len(row))

    def votes(n: int) -> Counter[int]:
        counts: Counter[int] = Counter()
        for start in range(0, n, block):
            points = like(normals.draw(min(block, n - start)), centre)
            points *= job.noise_sd
            points += centre
            if box is not None:
                clip_in_place(points, like(box.lower, points), like(box.upper, points))
            counts.update(to_numpy(model.predict(points)).tolist())
        return counts

    ((chosen, _),) = votes(_CHOOSING).most_common(1)
    hits = votes(job.draws)[chosen]
    radius = _radius(hits, job.draws, job.noise_sd, job.confidence)
    return {
        "radius": np.array([radius]),
        "predicted": model.decode(np.array([chosen if radius > 0 else -1])),
        "probability": np.array([proportion_lower(hits, job.draws, 1 - job.confidence)]),
    }


def _failed(model: Classifier, x: FloatArray, job: _Job) -> Columns:
    return {"radius": np.array([np.nan]), "predicted": np.array([None]), "probability": np.array([np.nan])}
