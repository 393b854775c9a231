"""One class for each nonlinearity: its value, its bounding lines on an interval, and where to split it.

To add one, subclass `Smooth` (or `Activation`) and enter it in `BY_NAME`.
"""

from collections.abc import Callable

from elbowroom._models.graph.activations.base import Activation, Identity, Line, Lines, ReLU
from elbowroom._models.graph.activations.smooth import ELU, GELU, HardSwish, Sigmoid, SiLU, Softplus, Tanh

# By the operator's name in lower case, which torch and ONNX share. Its options are passed by their names.
BY_NAME: dict[str, Callable[..., Activation]] = {
    "relu": ReLU,
    "tanh": Tanh,
    "sigmoid": Sigmoid,
    "gelu": GELU,
    "silu": SiLU,
    "elu": ELU,
    "softplus": Softplus,
    "hardswish": HardSwish,
}
