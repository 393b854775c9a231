"""Whether the data or the model limits robust accuracy."""

from enum import StrEnum


class Limit(StrEnum):
    """What accounts for most of the robust accuracy that is lost at a budget."""

    MODEL = "model"
    """Conflicts between the rows explain less than half of the loss."""
    DATA = "data"
    """Conflicts between the rows force half of the loss or more on every classifier."""
    UNCLEAR = "unclear"
    """The ceiling is not tight enough to tell."""
    NEITHER = "neither"
    """No robust accuracy is lost."""


def limit_of(robust_accuracy: float, ceiling: float, n_classes: int) -> Limit:
    """The least loss of any classifier is 1 - ceiling for two classes, and up to twice that for more.

    >>> limit_of(0.2, 0.99, 10).value, limit_of(0.6, 0.7, 2).value, limit_of(0.2, 0.7, 10).value
    ('model', 'data', 'unclear')
    """
    lost, forced = 1 - robust_accuracy, 1 - ceiling
    if lost == 0:
        return Limit.NEITHER
    if forced >= lost / 2:
        return Limit.DATA
    return Limit.UNCLEAR if n_classes > 2 and 2 * forced >= lost / 2 else Limit.MODEL
