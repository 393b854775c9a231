"""Single images, as PNG data URLs with their captions."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from elbowroom._arrays import FloatArray
from elbowroom._audit import AuditResult, Example
from elbowroom._audit.pictures import Picture, Pictures, Pixels, Shades, upright
from elbowroom._report.rows import raw
from elbowroom._style import count, figure

_MOST_SIDE = 448


@dataclass(frozen=True)
class Shown:
    url: str
    title: str
    caption: str


def _url(audit: AuditResult, pixels: Pixels, whole: bool = False) -> str:
    """A PNG, as JPEG's artefacts would outweigh the perturbation. Shrinking it would undo it too."""
    image = Image.fromarray(upright(pixels.reshape(audit.sample_shape)))
    if not whole:
        image.thumbnail((_MOST_SIDE, _MOST_SIDE))
    image.save(content := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def urls(audit: AuditResult, rows: FloatArray) -> list[str]:
    """Pictures of rows, all on one scale from black to white."""
    values = raw(audit, rows)
    return [_url(audit, pixels) for pixels in Shades.of(values).pixels(values)]


def of_example(audit: AuditResult, example: Example) -> list[Shown]:
    if (found := example.pictures) is None:
        rows = [row for row in (example.original, example.adversarial, example.noisy) if row is not None]
        titles = zip(urls(audit, np.array(rows)), ("Input", "Adversarial", "Noisy"), strict=False)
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
        Shown(_url(audit, Shades(-full, full).pixels(change)), "The change", f"up to {largest:.0f} of 255"),
        *([shown("Noisy", found.noisy)] if found.noisy else []),
    ]


def remarks(example: Example) -> list[str]:
    """Where the pictures differ from what was measured."""
    if (found := example.pictures) is None:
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
    sentences = ["The noise was measured unclipped, but a picture is clipped."] * found.clipped
    if found.noisy.predicted == example.predicted:
        how = "Clipped and rounded" if found.clipped else "Rounded"
        sentences.append(f"{how}, none of {count(found.draws, 'draw')} changed the answer.")
    return sentences
