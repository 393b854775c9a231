"""A smoothed backward pass for torch code: the forward pass is kept, and each kink's slope is blurred.

    relu'(z)  becomes  sigmoid(sharpness z / sd(z)),  with the spread taken over the row's layer

Most units of a hardened network are off, so its margin is flat up to a cliff, and the true gradient shows
nothing of that cliff. With this one, a unit that is nearly on counts nearly half. It is BPDA (Athalye et al.
2018, "Obfuscated gradients give a false sense of security") with a softplus for each ReLU.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from elbowroom._models.adapters.torch_steps import Call


@dataclass(frozen=True)
class _Kinks:
    """An activation whose slope is 1 between `low` and `high`, and `leak` outside. None is no end."""

    low: Any = 0.0
    high: Any = None
    leak: Any = 0.0


def _prelu(z: Any, weight: Any) -> _Kinks:
    return _Kinks(leak=weight.reshape(-1, *[1] * (z.ndim - 2)))


# From an operation's own arguments to its kinks.
_ACTIVATIONS: dict[str, Callable[..., _Kinks]] = {
    "relu": lambda z, inplace=False: _Kinks(),
    "relu6": lambda z, inplace=False: _Kinks(high=6.0),
    "leaky_relu": lambda z, negative_slope=0.01, inplace=False: _Kinks(leak=negative_slope),
    "prelu": _prelu,
    "hardtanh": lambda z, min_val=-1.0, max_val=1.0, inplace=False: _Kinks(min_val, max_val),
    "clamp": lambda z, min=None, max=None: _Kinks(min, max),
    "clip": lambda z, min=None, max=None: _Kinks(min, max),
    "clamp_min": lambda z, min: _Kinks(min),
}


def smoothed(call: Call, sharpness: float) -> Call:
    def run(x: Any) -> Any:
        with _SmoothedBackward(sharpness):
            return call(x)

    return run


def in_few_shapes(call: Call) -> Call:
    """Pad each batch to a power of two, for a function that is traced anew for every shape."""

    def run(x: Any) -> Any:
        extra = (1 << (len(x) - 1).bit_length()) - len(x)
        return call(torch.cat([x, x[:extra]]))[: len(x)]

    return run


class _SmoothedBackward(TorchFunctionMode):
    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self._sharpness = sharpness

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # One name for a function, a method, an operator of an exported graph and their in-place forms.
        kinks_of = _ACTIVATIONS.get(getattr(function, "__name__", "").partition(".")[0].strip("_"))
        if kinks_of is None or not args or not _is_layer(args[0]):
            return function(*args, **kwargs)
        slope = _slope(args[0].detach(), kinks_of(*args, **kwargs), self._sharpness)
        return _WithSlope.apply(args[0], lambda z: function(z, *args[1:], **kwargs), slope)


def _is_layer(z: Any) -> bool:
    """Whether gradients pass through it, and each row has several units to take a spread from."""
    return isinstance(z, torch.Tensor) and z.requires_grad and z.ndim > 1 and z.numel() > len(z)


@torch.no_grad()
def _slope(z: Any, kinks: _Kinks, sharpness: float) -> Any:
    """It works in place where it can, as a layer's temporaries would cost as much as its convolution."""
    units, layer = z.float(), tuple(range(1, z.ndim))
    mean_square = torch.linalg.vector_norm(units, dim=layer, keepdim=True) ** 2 / z[0].numel()
    variance = mean_square - units.mean(dim=layer, keepdim=True) ** 2
    scale = sharpness * variance.clamp(min=1e-36).rsqrt()

    def above(end: Any) -> Any:
        if isinstance(end, torch.Tensor) or end != 0:
            return (z - end).mul_(scale).sigmoid_()
        return torch.mul(z, scale, out=torch.empty_like(z)).sigmoid_()

    inside = torch.ones_like(z) if kinks.low is None else above(kinks.low)
    if kinks.high is not None:
        inside -= above(kinks.high)
    if isinstance(kinks.leak, torch.Tensor) or kinks.leak != 0:
        inside.mul_(1 - kinks.leak).add_(kinks.leak)
    return inside


class _WithSlope(torch.autograd.Function):
    """`activate(z)`, which may work in place, with `slope` as its derivative."""

    @staticmethod
    def forward(context: Any, z: Any, activate: Call, slope: Any) -> Any:
        context.save_for_backward(slope)
        values = activate(z)
        if values is z:
            context.mark_dirty(z)
        return values

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return context.saved_tensors[0].mul_(gradient), None, None
