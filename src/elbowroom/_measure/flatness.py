"""`flatness`: how far the boundary strays from its tangent plane around each input."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arguments import numbers, whole
from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import Dataset, as_dataset, is_raw
from elbowroom._errors import InputError
from elbowroom._files import PathLike
from elbowroom._measure.distance import measure_distance
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.flatness_result import FlatnessResult
from elbowroom._models import Classifier, bind
from elbowroom._norm import Norm, NormLike
from elbowroom._norm.ball_sampling import sample_ball
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.result import Status, distinct
from elbowroom._spec import Features
from elbowroom._specify import UNBOUNDED, specify
from elbowroom._statistics import row_generator

_LINES, _HALVINGS, _SECTION_SIDE, _BATCH_VALUES = 64, 10, 61, 2**21


@dataclass(frozen=True)
class _Tangent:
    """x, the step to its nearest boundary point, and the normal scaled so that normal.step = 1."""

    x: FloatArray
    step: FloatArray
    normal: FloatArray
    eta: float

    def pack(self) -> FloatArray:
        return np.concatenate([self.x, self.step, self.normal, [self.eta]])

    @staticmethod
    def unpack(values: FloatArray) -> "_Tangent":
        x, step, normal = np.split(values[:-1], 3)
        return _Tangent(x, step, normal, float(values[-1]))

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
        model: A classifier, in any form that `load_model` describes.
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
    radii, sections = np.array(numbers("eta", eta)), whole("sections", sections, least=0)
    if radii.size not in (1, len(data)) or not (np.isfinite(radii) & (radii > 0)).all():
        raise InputError(f"eta must be positive and finite: one number, or one for each of {len(data)} rows.")
    radii = np.resize(radii, len(data))
    data, spec = specify(
        [model],
        data,
        norm=norm,
        bounds=UNBOUNDED,
        features=Features(),
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    lp, run = spec.perturbation.norm, spec.run
    classifier = bind(model, data, spec.run.device)
    nearest = measure_distance(classifier, data, spec)
    tangents = _tangents(data, nearest, radii)
    columns, notes = map_rows(
        _measure,
        classifier,
        Dataset(np.array([tangent.pack() for tangent in tangents])),
        (lp, math.ceil(_LINES * effort), seed),
        run,
        failed=lambda model, x, settings: {"gamma": np.full(len(x), np.nan)},
        piece=4,
        label="Flatness",
    )
    gamma = np.where(np.isfinite(nearest.distance), columns["gamma"], np.nan)
    has_plane = np.array([tangent.normal.any() for tangent in tangents])
    status = np.select(
        [np.isnan(nearest.distance) | (has_plane & np.isnan(gamma)), ~has_plane, gamma >= 1],
        [Status.MODEL_FAILED, Status.NOT_FOUND, Status.NOT_FLAT],
        Status.ESTIMATE,
    )
    drawn = np.flatnonzero(~np.isnan(gamma))[:sections]
    side = max(15, int(_SECTION_SIDE * min(effort, 4) ** 0.5)) | 1
    return FlatnessResult(
        gamma=gamma,
        status=status,
        eta=radii,
        distance=nearest.distance,
        section_rows=drawn,
        sections=np.array([_section(classifier, tangents[row], lp, side, seed) for row in drawn], bool),
        norm=lp.p,
        effort=run.effort,
        method="probing",
        seed=seed,
        notes=distinct(nearest.notes, notes),
    )


def _tangents(data: Dataset, nearest: DistanceResult, radii: FloatArray) -> list[_Tangent]:
    tangents = []
    for row, eta in enumerate(radii):
        x = data.read([row])[0]
        step, normal = nearest.point[row].ravel() - x, nearest.normal[row].ravel()
        usable = nearest.distance[row] > 0 and normal @ step > 0
        tangents.append(
            _Tangent(x, step, normal / (normal @ step), eta) if usable else _Tangent(x, 0 * x, 0 * x, eta)
        )
    return tangents


def _measure(model: Classifier, packed: FloatArray, settings: tuple[Norm, int, int]) -> Columns:
    norm, lines, seed = settings
    gammas = []
    for tangent in map(_Tangent.unpack, packed):
        rng, batch = row_generator(seed, tangent.x), max(1, _BATCH_VALUES // tangent.x.size)
        sizes = (
            [min(batch, lines - start) for start in range(0, lines, batch)] if tangent.normal.any() else []
        )
        gammas.append(max((_worst_miss(model, tangent, norm, rng, n) for n in sizes), default=math.nan))
    return {"gamma": np.array(gammas)}


def _worst_miss(model: Classifier, tangent: _Tangent, norm: Norm, rng: np.random.Generator, n: int) -> float:
    """The farthest from the plane, in units of r*, that a probed point has the other side's label."""
    own = model.predict(tangent.x[None])[0]
    farthest = min(2.0, tangent.eta / float(norm.length(tangent.step)))
    # Half of the lines lie as far out as they can, where a curved boundary strays most.
    offsets = tangent.sideways(norm, rng, n) * tangent.eta * np.minimum(1, rng.uniform(0, 2, (n, 1)))
    worst, low, high = 0.0, np.zeros(n), np.full(n, farthest)
    for turn in range(2 + _HALVINGS):
        along = (low, high, (low + high) / 2)[min(turn, 2)]
        ahead = np.outer(along, tangent.step)
        flipped = model.predict(tangent.x + ahead + _inside(ahead, offsets, norm, tangent.eta)) != own
        worst = max(worst, float(np.where(flipped, 1 - along, along - 1).max()))
        if turn >= 2:
            low, high = np.where(flipped, low, along), np.where(flipped, along, high)
    return worst


def _inside(ahead: FloatArray, offsets: FloatArray, norm: Norm, eta: float) -> FloatArray:
    """The offsets, shortened where they would leave the ball."""
    low, high = np.zeros((len(ahead), 1)), np.ones((len(ahead), 1))
    for _ in range(8):
        middle = (low + high) / 2
        fits = norm.length(ahead + middle * offsets)[:, None] <= eta
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return low * offsets


def _section(model: Classifier, tangent: _Tangent, norm: Norm, side: int, seed: int) -> BoolArray:
    """Where the label changes, from -1 to 3 adversarial steps ahead and from -eta to eta sideways."""
    own = model.predict(tangent.x[None])[0]
    across = np.outer(
        np.linspace(-1, 1, side) * tangent.eta, tangent.sideways(norm, row_generator(seed, tangent.x, 1), 1)
    )
    return np.array(
        [model.predict(tangent.x + t * tangent.step + across) != own for t in np.linspace(-1, 3, side)]
    )
