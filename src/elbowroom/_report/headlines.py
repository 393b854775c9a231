"""The one figure that stands for each folded section."""

from dataclasses import dataclass

import numpy as np

from elbowroom._norm import Norm
from elbowroom._report.marks import Mark
from elbowroom._report.measured import Measured
from elbowroom._report.tables import Column, amount
from elbowroom._statistics import median
from elbowroom._style import count, figure, percent


@dataclass(frozen=True)
class Headline:
    title: str
    value: str
    mark: Mark


def of_model(model: Measured) -> dict[str, Headline]:
    """By the names of their sections."""
    distance, noise, lines = model.distance, model.noise, {}
    middle, rows = median(distance.distance[distance._summarized]), model.distance_rows
    lines["distance"] = Headline(
        "Adversarial distance",
        f"median {amount(middle)} in {Norm(distance.norm)}, over {rows}",
        model.distance_mark,
    )
    if noisy := model.audit.noise_accuracy:
        k = int(np.argmin(np.abs(noisy.accuracy - noisy.clean_accuracy / 2)))
        value = f"{percent(noisy.accuracy[k])} at {noisy._levels.names[k]}"
        lines["noisy"] = Headline("Accuracy under noise", value, Mark.ESTIMATE)
    value = f"median {amount(median(noise.radius))}"
    if noise.snr_db is not None and np.isfinite(ratio := -median(-noise.snr_db)):
        value += f", or {figure(ratio)} dB"
    lines["noise"] = Headline(
        "Noise radius", f"{value}, over {count(len(noise.radius), 'row')}", model.noise_mark
    )
    value = f"median {amount(median(model.rounded.bits))}, greatest {amount(model.rounded.overall_bits)}"
    return lines | {"bits": Headline("Bits needed", value, Mark.EXACT)}


def side_by_side(models: list[Measured]) -> list[Column]:
    """Accuracy under noise is left out, as each model's headline is at a level of its own."""
    found = [[line for name, line in of_model(model).items() if name != "noisy"] for model in models]
    return [
        Column("Figure", [line.title for line in found[0]]),
        *(
            Column(model.name, [(line.value, line.mark.word) for line in lines])
            for model, lines in zip(models, found, strict=True)
        ),
    ]
