"""What each of torch's operations does to a `Value`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from elbowroom._arrays import to_numpy
from elbowroom._models.graph.activations import BY_NAME, ELU
from elbowroom._models.graph.graph import Unreadable
from elbowroom._models.graph.value import Value, rearranged
from elbowroom._models.graph.windows import (
    Windows,
    adaptive_average,
    adaptive_maximum,
    batch_norm,
    resized,
    total,
)

BRANCHES = "it reads values that depend on the input out of its tensors, as an `if` does"


def apply_operation(operation: Any, args: Any, kwargs: Any, read: Callable[[Any], Any]) -> Value:
    """Its first output. `read` turns the tensors among some arguments into arrays and `Value`s."""
    name = operation.overloadpacket.__name__.removesuffix("_")
    schema = operation._schema.arguments
    given = dict(zip((argument.name for argument in schema), args, strict=False)) | kwargs
    arguments = {a.name: read(given.get(a.name, a.default_value)) for a in schema}
    first, *rest = arguments.values()
    if name in _ON_EITHER_SIDE:
        return _ON_EITHER_SIDE[name](first, *rest)
    if any(map(_varies, rest)):
        raise Unreadable.layer(f"{name} (with a second input that varies)")
    if name in BY_NAME:
        options = dict(zip([*arguments][1:], rest, strict=True))
        return first.activated(BY_NAME[name](**options))
    if name in _RULES:
        return _RULES[name](first, *rest)

    def run(*arrays: Any, dtype: Any = None) -> Any:
        """The operation itself, on other values of its first argument."""
        if isinstance(first, list):
            tensors = [torch.as_tensor(array, device=args[0][0].device) for array in arrays]
        else:
            tensors = torch.as_tensor(arrays[0], dtype=dtype, device=args[0].device)
        return to_numpy(operation(tensors, *args[1:], **kwargs))

    if name.lstrip("_").startswith("upsample_"):
        return resized(first, lambda images: run(images, dtype=args[0].dtype))
    if name in _MOVES or (name == "constant_pad_nd" and arguments["value"] == 0):
        return rearranged(run, first if isinstance(first, list) else [first])
    raise Unreadable.layer(name.strip("_"))


def _varies(argument: Any) -> bool:
    if isinstance(argument, list | tuple):
        return any(map(_varies, argument))
    return isinstance(argument, Value)


def _pooling(n_axes: int, pool: Callable[..., Value]) -> Callable[..., Value]:
    """Torch also pools an input that has channels and no batch."""

    def rule(x: Value, *options: Any) -> Value:
        pooled = pool(x.reshape(1, -1, *x.shape[-n_axes:]), *options)
        return pooled.reshape(*x.shape[:-n_axes], *pooled.shape[2:])

    return rule


def _windows(
    x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any = 1, ceil: bool = False
) -> Windows:
    fields = (kernel, stride or kernel, padding, padding, dilation)
    kernel, stride, before, after, dilation = (np.resize(v, len(x.shape) - 2).tolist() for v in fields)
    return Windows(kernel, stride, before, after, dilation, ceil)


def _convolution(x: Value, weights: Any, bias: Any, *options: Any) -> Value:
    stride, padding, dilation, transposed, output_padding, groups = options[:6]
    windows = _windows(x, weights.shape[2:], stride, padding, dilation)
    if transposed:
        return windows.convolve_transposed(x, weights, bias, groups, output_padding)
    return windows.convolve(x, weights, bias, groups)


def _maximum(x: Value, *options: Any) -> Value:
    return _windows(x, *options).maximum(x)


def _average(
    x: Value, kernel: Any, stride: Any, padding: Any, ceil: bool, padded: bool, divisor: Any
) -> Value:
    if divisor is not None:
        raise Unreadable.layer("avg_pool (with divisor_override)")
    return _windows(x, kernel, stride, padding, 1, ceil).average(x, padded)


def _batch_norm(x: Value, gain: Any, shift: Any, mean: Any, variance: Any, *rest: Any) -> Value:
    if rest[0] is True or not isinstance(mean, np.ndarray):
        raise Unreadable.layer("batch_norm (with the batch's own statistics)")
    variance = variance.astype(np.float64) + rest[-1]
    return batch_norm(x, mean, variance, 1 if gain is None else gain, 0 if shift is None else shift)


def _divide(a: Any, b: Any, rounding: str | None = None) -> Value:
    if rounding:
        raise Unreadable.layer(f"div (with rounding_mode={rounding})")
    return a / b


def _product(a: Any, b: Any) -> Value:
    if not isinstance(a, Value):
        raise Unreadable("it has a matrix product that is not a dense layer")
    return a @ b


def _copy(target: Any, source: Any, _: bool) -> Value:
    return Value.constant(np.zeros(target.shape)) + source


# A rule takes the arguments of the operation of that name, in the order of its schema.
_ON_EITHER_SIDE: dict[str, Callable[..., Value]] = {
    "add": lambda a, b, alpha: a + (b if alpha == 1 else b * alpha),
    "sub": lambda a, b, alpha: a - (b if alpha == 1 else b * alpha),
    "rsub": lambda a, b, alpha: b - a * alpha,
    "mul": lambda a, b: a * b,
    "div": _divide,
    "copy": _copy,
    "addmm": lambda bias, x, weights, beta, alpha: _product(x, weights) * alpha + bias * beta,
    **dict.fromkeys(("mm", "mv"), _product),
}
_RULES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("clone", "_to_copy"), lambda x, *_: x),
    **dict.fromkeys(("clamp", "hardtanh"), Value.clip),
    **dict.fromkeys(("native_batch_norm", "cudnn_batch_norm"), _batch_norm),
    **dict.fromkeys(("_native_batch_norm_legit", "_native_batch_norm_legit_no_training"), _batch_norm),
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    **{f"max_pool{n}d{kind}": _pooling(n, _maximum) for n in (2, 3) for kind in ("", "_with_indices")},
    **{f"avg_pool{n}d": _pooling(n, _average) for n in (2, 3)},
    **{f"adaptive_max_pool{n}d": _pooling(n, adaptive_maximum) for n in (2, 3)},
    **{f"_adaptive_avg_pool{n}d": _pooling(n, adaptive_average) for n in (2, 3)},
    "mean": lambda x, axes, keep=False, _=None: total(x, axes, keep, mean=True),
    "sum": lambda x, axes, keep=False, _=None: total(x, axes, keep, mean=False),
    "neg": lambda x: x * -1,
    "abs": lambda x: x.leaky(-1),
    "leaky_relu": Value.leaky,
    "_prelu_kernel": Value.leaky,
    "clamp_min": Value.maximum,
    "celu": lambda x, alpha: x.activated(ELU(alpha, input_scale=1 / alpha)),
    "hardsigmoid": lambda x: (x / 6 + 0.5).clip(0, 1),
    "_softmax": lambda x, axis, _: x.softmaxed(axis),
    "_log_softmax": lambda x, axis, _: x.softmaxed(axis, log=True),
    "log": lambda x: x.monotone("log"),
    "exp": lambda x: x.monotone("exp"),
}
# These only move entries about, so they are run on the entries' numbers.
_MOVES = {
    "cat",
    "stack",
    "index",
    "index_select",
    "flip",
    "roll",
    "repeat",
    "pixel_shuffle",
    "pixel_unshuffle",
}
_MOVES |= {f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2, 3)}
