"""Single inputs: images as pictures, and other rows as the features that moved."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._audit import AuditResult, Example
from elbowroom._report.tables import Column
from elbowroom._style import figure

_LEAST_SIDE, _MOST_SIDE = 4, 448
_FEATURES = 5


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
    moved = moved_most(example)[:_FEATURES]
    before, after = (_raw(audit, row).ravel()[moved] for row in (example.original, example.adversarial))
    columns = [
        Column("Feature", [audit.feature_names[j] if audit.feature_names else f"column {j}" for j in moved]),
        Column("Input", [f"{value:.5g}" for value in before]),
        Column("Adversarial change", [f"{value:+.3g}" for value in after - before]),
    ]
    if example.noisy is not None:
        noise = _raw(audit, example.noisy).ravel()[moved] - before
        columns.append(Column("Noise", [f"{value:+.3g}" for value in noise]))
    return columns


def moved_most(example: Example) -> IntArray:
    """The features that moved by more than rounding, farthest first."""
    step = np.abs(example.adversarial - example.original).ravel()
    order = np.argsort(-step, kind="stable")
    return order[step[order] >= 1e-4 * step.max()]
