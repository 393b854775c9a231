"""What a row's figure is, and how to say so."""

from enum import StrEnum

import numpy as np

from elbowroom._arrays import TextArray
from elbowroom._style import count


class NoiseStatus(StrEnum):
    """What a row's figure is."""

    EXACT = "exact"
    """From a closed form. Both ends of the interval equal it."""
    COMPUTED = "computed"
    """From a linear model's weights, by a numerical integral or series that is close to exact."""
    ESTIMATE = "estimate"
    """Sampled, with a confidence interval."""
    PREDICTED = "predicted"
    """From the fast method's few hundred queries, with a wide interval."""
    RAYS_RETURN = "rays return"
    """More noise can restore the prediction, so scales were tested one by one; the interval is wider."""
    UPPER_BOUND = "upper bound"
    """The draws bound the figure only from above. The interval starts at 0."""
    NOT_FOUND = "not found"
    """No scale that was tried flips the prediction often enough. The radius is inf."""
    UNDEFINED = "noise undefined"
    """The noise has no distribution at this row. The figure is NaN."""
    MODEL_FAILED = "model failed"
    """The model raised, or answered NaN. The figure is NaN."""


_CAVEATS = {
    NoiseStatus.RAYS_RETURN: "more noise can restore the prediction, which widens the interval",
    NoiseStatus.UPPER_BOUND: "the draws give only an upper bound",
    NoiseStatus.NOT_FOUND: "no scale tried flips the prediction that often; the radius counts as infinite",
    NoiseStatus.UNDEFINED: "the noise is undefined",
    NoiseStatus.MODEL_FAILED: "the model failed",
}


def caveats(status: TextArray) -> list[str]:
    """A sentence for each unusual status."""
    return [
        f"For {np.sum(status == kind):,} of {count(len(status), 'row')} {text}."
        for kind, text in _CAVEATS.items()
        if kind in status
    ]
