"""Single inputs: images as pictures, and other rows as the features that moved."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from elbowroom._adversarial import DistanceResult
from elbowroom._arrays import FloatArray, IntArray
from elbowroom._audit import AuditResult, Example
from elbowroom._dataset.table import spelt_change
from elbowroom._report.tables import Column
from elbowroom._style import figure, percent

_LEAST_SIDE, _MOST_SIDE = 4, 448
_FEATURES, _RANKED = 5, 15


@dataclass(frozen=True)
class Picture:
    url: str
    title: str
    caption: str


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether rows are grey or RGB images, with channels first or last.

    >>> is_image((1, 28, 28)), is_image((32, 32, 3)), is_image((784, 1)), is_image((8, 16, 16))
    (True, True, False, False)
    """
    upright = _upright(np.broadcast_to(0.0, shape)).shape
    return len(upright) > 1 and upright[2:] in ((), (3,)) and min(upright[:2]) >= _LEAST_SIDE


def _upright(values: FloatArray) -> FloatArray:
    values = values.squeeze()
    return np.moveaxis(values, 0, -1) if values.ndim == 3 and len(values) == 3 else values


def _url(shades: FloatArray) -> str:
    """A PNG, as JPEG's artefacts would outweigh the perturbation."""
    image = Image.fromarray(np.rint(255 * _upright(shades).clip(0, 1)).astype(np.uint8))
    image.thumbnail((_MOST_SIDE, _MOST_SIDE))
    image.save(content := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _raw(audit: AuditResult, values: FloatArray) -> FloatArray:
    """Rescaled features in their own units again."""
    if audit.offset is None or audit.spread is None:
        return values
    return values * audit.spread.reshape(audit.sample_shape) + audit.offset.reshape(audit.sample_shape)


def urls(audit: AuditResult, rows: FloatArray) -> list[str]:
    """Pictures of rows, all on the first one's scale from black to white."""
    rows = _raw(audit, rows)
    black, white = rows[0].min(), rows[0].max()
    if black >= -1e-6 and white <= 1 + 1e-6:
        black, white = 0, 1
    return [_url((row - black) / (white - black or 1)) for row in rows]


def pictures(audit: AuditResult, example: Example) -> list[Picture]:
    rows = [row for row in (example.original, example.adversarial, example.noisy) if row is not None]
    original, adversarial, *noisy = urls(audit, np.array(rows))
    change = example.adversarial - example.original
    largest = np.abs(change).max()
    # A few large entries would leave the rest of the change invisible.
    full = np.quantile(np.abs(change), 0.995) or largest or 1
    return [
        Picture(original, "Input", example.predicted),
        Picture(adversarial, "Adversarial", example.reached),
        Picture(_url(0.5 + change / (2 * full)), "The change", f"up to {figure(largest)}"),
        *(Picture(url, "Noisy", example.noisy_predicted or "") for url in noisy),
    ]


def moved_features(audit: AuditResult, example: Example) -> list[Column]:
    """The features with the largest share in the adversarial step, in their own units."""
    moved = moved_most(audit, example)[:_FEATURES]
    rows = [row for row in (example.original, example.adversarial, example.noisy) if row is not None]
    before, after, *noisy = (_raw(audit, row).ravel()[moved] for row in rows)
    kinds = [audit.columns[j] if audit.columns else None for j in moved]
    spelt = list(map(spelt_change, kinds, before, after))
    numeric = [kind is None or not kind.coded for kind in kinds]

    def changes(values: FloatArray) -> list[str]:
        return [
            f"{change:+.3g}" if shown else "" for change, shown in zip(values - before, numeric, strict=True)
        ]

    return [
        Column("Feature", [audit.feature_names[j] if audit.feature_names else f"column {j}" for j in moved]),
        Column("Input", [start for start, _ in spelt]),
        Column("Adversarial change", changes(after)),
        Column("Changed to", [end for _, end in spelt]),
        *(Column("Noise", changes(values)) for values in noisy),
    ]


def used_features(distance: DistanceResult) -> list[Column]:
    """The features that the changes use most; nothing if the result has not kept its rows."""
    if distance.given is None or (ranking := distance.feature_ranking()[:_RANKED]).empty:
        return []
    shares = {name: [percent(share) for share in ranking[name]] for name in ranking}
    return [
        Column("Feature", [name if isinstance(name, str) else f"column {name}" for name in ranking.index]),
        Column("Share of the change", shares["share"], bars=ranking["share"].to_numpy()),
        *(Column(f"Rows {name}", shares[name]) for name in ("changed", "raised", "lowered")),
    ]


def moved_most(audit: AuditResult, example: Example) -> IntArray:
    """The features that moved by more than rounding, farthest first."""
    step = np.abs(example.adversarial - example.original).ravel()
    if audit.rules is not None:
        step = step / audit.rules.unit
        for choice in audit.rules.choices:
            step[choice.columns] = choice.price * (step[choice.columns] > 0)
    order = np.argsort(-step, kind="stable")
    return order[step[order] >= 1e-4 * step.max()]
