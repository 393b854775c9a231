"""`flatness`: how far the boundary strays from its tangent plane around each input."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arguments import numbers, whole
from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import Dataset, as_dataset, is_raw
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._measure.distance import measure_distance
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.flatness_result import FlatnessResult
from elbowroom._measure.store import by_blocks
from elbowroom._models import Classifier, bind
from elbowroom._norm import Norm, NormLike
from elbowroom._norm.ball_sampling import sample_ball
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.result import Status, distinct
from elbowroom._spec import Features, Specification
from elbowroom._specify import UNBOUNDED, specify
from elbowroom._statistics import row_generator

_LINES = 64  # along which the boundary is sought, at effort 1
_HALVINGS = 10  # place it within 0.2% of the distance
_SECTION_SIDE = 61  # points along each side of a cross-section, at effort 1
_BATCH_VALUES = 2**21


@dataclass(frozen=True)
class _Tangent:
    """x, the step to its nearest boundary point, and the normal scaled so that normal.step = 1."""

    x: FloatArray
    step: FloatArray
    normal: FloatArray
    eta: float

    def sideways(self, norm: Norm, rng: np.random.Generator, n: int) -> FloatArray:
        """Random directions of unit length within the tangent plane."""
        v = sample_ball(norm, rng, n, self.x.size)
        v = v - np.outer(v @ self.normal, self.step)
        length = norm.length(v)[:, None]
        return v / np.where(length > 1e-9, length, np.inf)  # one feature leaves no such direction


def flatness(
    model: Any,
    x: Any,
    *,
    eta: Any,
    norm: NormLike = 2,
    sections: int = 1,
    effort: float = 1.0,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> FlatnessResult:
    """gamma = the least g such that, within eta of x, the boundary lies 1 - g to 1 + g times r* away.

    The two limits are planes parallel to the tangent at the nearest boundary point found, at distance r*.
    This is the assumption of Franceschi et al.'s Theorems 3 and 4. The boundary is probed along lines
    parallel to the adversarial step, at random offsets. Random offsets miss the worst directions, so the
    estimate is too low if anything: sampling cannot certify flatness.

    Args:
        model: A model, in any form that `load_model` describes.
        x: Rows, as an array or a `Dataset`.
        eta: The radius of the ball, one number or one for each row.
        norm: Any p in [1, inf].
        sections: How many of the first rows get a cross-section for `plot`.
        effort, seed, device, client, checkpoint: As for `adversarial_distance`.

    Returns:
        A `FlatnessResult`, with a `gamma` for each row.

    >>> from elbowroom import LinearModel
    >>> float(flatness(LinearModel([3.0, 4.0]), [[1.0, 1.0]], eta=10).gamma.round(6)[0])
    0.0
    """
    data = as_dataset(x)
    if is_raw(data.columns):
        raise InputError(
            f"{data.name} has words, dates or empty cells, but flatness moves every feature. Give it numbers."
        )
    sections = whole("sections", sections, least=0)
    radii = np.array(numbers("eta", eta))
    if radii.size not in (1, len(data)) or not (np.isfinite(radii) & (radii > 0)).all():
        raise InputError(
            f"{option('eta')} must be positive and finite: one number, or one for each of {len(data)} rows."
        )
    radii = np.resize(radii, len(data))
    data, spec = specify(
        [model],
        data,
        norm=norm,
        bounds=UNBOUNDED,
        features=Features(),
        in_units=False,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    return _measure_flatness(bind(model, data, spec.run.device), data, spec, radii, sections)


def _measure_flatness(
    model: Classifier, data: Dataset, spec: Specification, radii: FloatArray, sections: int
) -> FlatnessResult:
    nearest = measure_distance(model, data, spec)
    steps, normals = _tangent_planes(data, nearest)
    columns, notes = map_rows(
        _measure,
        model,
        data,
        spec,
        spec.run,
        failed=lambda model, x, spec: {"gamma": np.full(len(x), np.nan)},
        piece=4,
        label="Flatness",
        beside=(steps, normals, radii),
    )
    gamma = columns["gamma"]
    has_plane = normals.any(axis=1)
    status = np.select(
        [np.isnan(nearest.distance) | (has_plane & np.isnan(gamma)), ~has_plane, gamma >= 1],
        [Status.MODEL_FAILED, Status.NOT_FOUND, Status.NOT_FLAT],
        Status.ESTIMATE,
    )
    drawn = np.flatnonzero(~np.isnan(gamma))[:sections]
    grids = [
        _section(model, _Tangent(data.read([i])[0], steps[i], normals[i], radii[i]), spec) for i in drawn
    ]
    return FlatnessResult(
        gamma=gamma,
        status=status,
        eta=radii,
        distance=nearest.distance,
        section_rows=drawn,
        sections=np.array(grids, bool),
        norm=spec.perturbation.norm.p,
        effort=spec.run.effort,
        method="probing",
        seed=spec.run.seed,
        notes=distinct(nearest.notes, notes),
    )


def _tangent_planes(data: Dataset, nearest: DistanceResult) -> tuple[FloatArray, FloatArray]:
    """Each row's `step` and `normal`, as a `_Tangent` has them. Both are zero where there is no plane."""
    assert nearest.point is not None and nearest.normal is not None
    points, normals = (values.reshape(len(data), -1) for values in (nearest.point, nearest.normal))

    def planes(block: slice) -> tuple[FloatArray, FloatArray]:
        steps = points[block] - data.read(block)
        ahead = np.vecdot(normals[block], steps)[:, None]
        usable = ahead > 0
        return np.where(usable, steps, 0), np.where(usable, normals[block], 0) / np.where(usable, ahead, 1)

    return by_blocks(data, lambda b: planes(b)[0], None), by_blocks(data, lambda b: planes(b)[1], None)


def _judge(model: Classifier, x: FloatArray, spec: Specification) -> Callable[[FloatArray], BoolArray]:
    """A function that tells at which (n, features) points the prediction for x has failed."""
    failure = spec.criterion.failure_set(model, model.predict(model.device.put(x[None]))).on_host()
    return lambda points: failure.contains(model.predict(points)[None])[0]


def _measure(
    model: Classifier,
    x: FloatArray,
    spec: Specification,
    steps: FloatArray,
    normals: FloatArray,
    radii: FloatArray,
) -> Columns:
    lines = math.ceil(_LINES * spec.run.effort)
    batch = max(1, _BATCH_VALUES // x.shape[1])
    sizes = [min(batch, lines - start) for start in range(0, lines, batch)]
    gamma = np.full(len(x), np.nan)
    for i in np.flatnonzero(normals.any(axis=1)):
        tangent = _Tangent(x[i], steps[i], normals[i], radii[i])
        fails = _judge(model, x[i], spec)
        rng = row_generator(spec.run.seed, x[i])
        gamma[i] = max(_worst_miss(fails, tangent, spec.perturbation.norm, rng, n) for n in sizes)
    return {"gamma": gamma}


def _worst_miss(
    fails: Callable[[FloatArray], BoolArray], tangent: _Tangent, norm: Norm, rng: np.random.Generator, n: int
) -> float:
    """On n lines: the farthest from the plane, in units of r*, that a point is on the other side of it."""
    # Half of the lines lie as far out as they can, where a curved boundary strays most.
    offsets = tangent.sideways(norm, rng, n) * tangent.eta * np.minimum(1, rng.uniform(0, 2, (n, 1)))
    misses = [0.0]

    def probe(along: FloatArray) -> BoolArray:
        ahead = np.outer(along, tangent.step)
        flipped = fails(tangent.x + ahead + _inside(ahead, offsets, norm, tangent.eta))
        misses.append(float(np.where(flipped, 1 - along, along - 1).max()))
        return flipped

    low = np.zeros(n)
    high = np.full(n, min(2.0, tangent.eta / float(norm.length(tangent.step))))
    probe(low)
    probe(high)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        flipped = probe(middle)
        low = np.where(flipped, low, middle)
        high = np.where(flipped, middle, high)
    return max(misses)


def _inside(ahead: FloatArray, offsets: FloatArray, norm: Norm, eta: float) -> FloatArray:
    """The offsets, shortened where they would leave the ball."""
    low = np.zeros((len(ahead), 1))
    high = np.ones((len(ahead), 1))
    for _ in range(8):
        middle = (low + high) / 2
        fits = norm.length(ahead + middle * offsets)[:, None] <= eta
        low = np.where(fits, middle, low)
        high = np.where(fits, high, middle)
    return low * offsets


def _section(model: Classifier, tangent: _Tangent, spec: Specification) -> BoolArray:
    """Where the prediction fails, from -1 to 3 adversarial steps ahead and from -eta to eta sideways."""
    side = max(15, int(_SECTION_SIDE * min(spec.run.effort, 4) ** 0.5)) | 1  # odd, so that one line meets x
    sideways = tangent.sideways(spec.perturbation.norm, row_generator(spec.run.seed, tangent.x, 1), 1)
    across = np.outer(np.linspace(-1, 1, side) * tangent.eta, sideways)
    fails = _judge(model, tangent.x, spec)
    return np.array([fails(tangent.x + t * tangent.step + across) for t in np.linspace(-1, 3, side)])
