"""Single rows on the page: images with their captions, and other rows as the features that moved."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._audit import AuditResult, Example
from elbowroom._audit.pictures import Picture, Pictures, PixelRange, Pixels, upright
from elbowroom._data.table import spelt_change
from elbowroom._report.tables import TableColumn
from elbowroom._style import count, figure

_MOST_SIDE = 448
_MOVED_FEATURES = 5


@dataclass(frozen=True)
class Shown:
    url: str
    title: str
    caption: str


def raw(audit: AuditResult, values: FloatArray) -> FloatArray:
    """Rescaled features in their own units again."""
    if audit.offset is None or audit.spread is None:
        return values
    return values * audit.spread.reshape(audit.sample_shape) + audit.offset.reshape(audit.sample_shape)


def _versions(example: Example) -> list[FloatArray]:
    """The row, its adversarial point, and its noisy draw if it has one."""
    return [row for row in (example.original, example.adversarial, example.noisy) if row is not None]


def moved_features(audit: AuditResult, example: Example) -> list[TableColumn]:
    """The features with the largest share in the adversarial step, in their own units."""
    moved = moved_most(audit, example)[:_MOVED_FEATURES]
    before, after, *noisy = (raw(audit, row).ravel()[moved] for row in _versions(example))
    columns = [audit.columns[j] if audit.columns else None for j in moved]
    spelt = list(map(spelt_change, columns, before, after))
    coded = [column is not None and column.coded for column in columns]

    def changes(values: FloatArray) -> list[str]:
        return ["" if word else f"{change:+.3g}" for change, word in zip(values - before, coded, strict=True)]

    names = [audit.feature_names[j] if audit.feature_names else f"column {j}" for j in moved]
    return [
        TableColumn("Feature", names),
        TableColumn("Input", [start for start, _ in spelt]),
        TableColumn("Adversarial change", changes(after)),
        TableColumn("Changed to", [end for _, end in spelt]),
        *(TableColumn("Noise", changes(values)) for values in noisy),
    ]


def moved_most(audit: AuditResult, example: Example) -> IntArray:
    """The features that moved by more than rounding, farthest first."""
    original, adversarial, *_ = _versions(example)
    step = np.abs(adversarial - original).ravel()
    if audit.rules is not None:
        step = step / audit.rules.unit
        for choice in audit.rules.choices:
            step[choice.columns] = np.where(step[choice.columns] > 0, choice.price, 0)
    order = np.argsort(-step, kind="stable")
    return order[step[order] >= 1e-4 * step.max()]


def _url(audit: AuditResult, pixels: Pixels, whole: bool = False) -> str:
    """A PNG, as JPEG's artefacts would outweigh the perturbation. Shrinking it would undo it too."""
    image = Image.fromarray(upright(pixels.reshape(audit.sample_shape)))
    if not whole:
        image.thumbnail((_MOST_SIDE, _MOST_SIDE))
    content = io.BytesIO()
    image.save(content, "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def urls(audit: AuditResult, rows: FloatArray) -> list[str]:
    """Pictures of rows, all on one scale from black to white."""
    values = raw(audit, rows)
    return [_url(audit, pixels) for pixels in PixelRange.of(values).pixels(values)]


def pictures(audit: AuditResult, example: Example) -> list[Shown]:
    found = example.pictures
    if found is None:
        titles = zip(
            urls(audit, np.array(_versions(example))), ("Input", "Adversarial", "Noisy"), strict=False
        )
        return [Shown(url, title, "") for url, title in titles]

    def shown(title: str, picture: Picture) -> Shown:
        return Shown(_url(audit, picture.pixels, whole=True), title, picture.predicted)

    change = found.adversarial.pixels.astype(np.float64) - found.original.pixels
    largest = np.abs(change).max()
    # A few large entries would leave the rest of the change invisible.
    full = np.quantile(np.abs(change), 0.995) or largest or 1
    return [
        shown("Input", found.original),
        shown("Adversarial", found.adversarial),
        Shown(
            _url(audit, PixelRange(-full, full).pixels(change)), "The change", f"up to {largest:.0f} of 255"
        ),
        *([shown("Noisy", found.noisy)] if found.noisy else []),
    ]


def remarks(example: Example) -> list[str]:
    """Where the pictures differ from what was measured."""
    found = example.pictures
    if found is None:
        return [
            f"Before rounding and clipping, the change turns {example.predicted} into {example.reached}. "
            "This audit was saved without the model's answers to the pictures themselves."
        ]
    if found.adversarial.predicted == example.predicted:
        sentences = [f"The change found gives {example.reached}, but is lost when it is made a picture."]
    else:
        sentences = [f"In whole levels, the picture's change has a size of {figure(found.distance)}."]
    if found.original.predicted != example.predicted:
        sentences.append(f"Before it is made a picture, the input is called {example.predicted}.")
    return sentences + _of_noise(found, example)


def _of_noise(found: Pictures, example: Example) -> list[str]:
    if found.noisy is None:
        return []
    sentences = []
    if found.clipped:
        sentences.append("The noise was measured unclipped, but a picture is clipped.")
    if found.noisy.predicted == example.predicted:
        how = "Clipped and rounded" if found.clipped else "Rounded"
        sentences.append(f"{how}, none of {count(found.draws, 'draw')} changed the answer.")
    return sentences
