"""What an adapter supplies: a framework's model as a function of one batch."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from elbowroom._arrays import Array, Device, FloatArray, LabelArray
from elbowroom._models.trees import TreeSource

Pullback: TypeAlias = Callable[[Array], Array]
OutputKey: TypeAlias = int | str


class SeveralOutputs(Exception):
    """What `forward` raises if the model's outputs have names or positions, and none has been chosen."""

    def __init__(self, keys: Sequence[OutputKey], scores: OutputKey | None = None) -> None:
        self.keys, self.scores = list(keys), scores  # `scores` where the model's format tells


class Backend(ABC):
    """A model in its own terms. What it cannot declare is found by probing."""

    name: str
    dtype: np.dtype[Any] = np.dtype(np.float64)
    input_shape: tuple[int | None, ...] | None = None  # without the batch axis
    task: str = "classification"  # or "regression" or "multi-label", where the model says so
    batch_size: int | None = None  # if fixed
    batch_range: tuple[int, int] = (1, sys.maxsize)
    batch_values: int = 2**19  # input values in a batch that keeps a network's activations small
    classes: LabelArray | None = None
    class_names: Sequence[Sequence[str]] | None = None  # for each class, the names that it goes by
    feature_names: tuple[str, ...] | None = None
    threshold: float | None = None  # where a single score changes class
    channels: str | None = None
    white: int | None = None  # where the model declares it: 255 if it takes uint8, or 1 for pixels in [0, 1]
    device: Device = Device()
    takes_tensors: bool = False
    has_trees: bool = False  # their cuts often lie on values of the data, so precision matters
    approximate: bool = False  # whether it is a quantized model's float twin, with slightly other scores
    file_digest: str | None = None  # of its file, as it was when loaded
    notes: tuple[str, ...] = ()

    @abstractmethod
    def forward(self, x: Array) -> Array:
        """Scores or labels for a batch."""

    def pullback(self, x: Array) -> tuple[Array, Pullback]:
        """Scores, and the function from weights on them to the gradient. For what `gradients` returns."""
        raise TypeError(f"{self.name} has no gradients")

    def readings(self) -> list["Backend"]:
        """The ways to call the model, likeliest first, where its type does not tell."""
        return [self]

    def choosing(self, key: OutputKey) -> "Backend":
        """The model with only one of the outputs that `SeveralOutputs` listed."""
        raise TypeError(f"{self.name} has one output")

    def on(self, device: Device) -> "Backend":
        """The model on a torch device, if it can move there. The caller's model stays where it is."""
        return self

    def verdict(self) -> "Backend":
        """The model's own labels, where it gives them apart from its scores."""
        return self

    def probabilities(self) -> "Backend | None":
        """The model's probabilities, where it has them but `forward` gives raw margins."""
        return None

    def logits(self, x: Array) -> "Backend | None":
        """The model without the softmax or sigmoid that alone gives its outputs. `x` is a batch to try."""
        return None

    def straight_through(self, x: Array) -> list["Backend"]:
        """For a model that rounds, the same scores with gradients that pass through the rounding."""
        return []

    def softened(self, batches: Sequence[Array], n_outputs: int) -> "Backend | None":
        """A copy that does not round, or saturate on these batches. None if the model does neither."""
        return None

    def smoothed(self, sharpness: float) -> "Backend":
        """The same scores, with the backward pass that `Differentiable.smoothed_gradient` describes."""
        return self

    def layer_inputs(self, x: Array) -> list[Array]:
        """What the model's first layers of weights are given for a batch, after any scaling of its own."""
        return []

    def is_switched_to_evaluation(self) -> bool:
        """Whether the caller left it in training mode, which it is taken out of for each call."""
        return False

    def is_training(self, x: Array) -> bool:
        """Whether it was saved in training mode, so that it normalises by the statistics of each batch."""
        return False

    def gradients(self) -> "Backend | None":
        """The same scores with `pullback`. It is trusted only after a comparison on a probe batch."""
        return None

    def linear(self) -> tuple[FloatArray, FloatArray] | None:
        """Weights (outputs, features) and intercepts, if the scores are affine."""
        return None

    def trees(self, example: Any) -> TreeSource | None:
        """The trees, if the outputs are their sum and a constant. `example` is an input of one row."""
        return None

    def digest(self) -> str | None:
        """A digest of the parameters, if they can be read."""
        return None
