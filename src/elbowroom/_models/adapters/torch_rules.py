"""For each torch operation that has no useful gradient, the smooth function that stands in for it."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

Rules = dict[str, Callable[..., Any]]


def _same(x: Any, *args: Any, **kwargs: Any) -> Any:
    return x


def _sign(x: Any) -> Any:
    """A sign has no scale of its own, so its stand-in takes one from the values of each row."""
    size = x.detach().abs().reshape(len(x), -1).mean(1).reshape(-1, *[1] * (x.ndim - 1))
    return torch.tanh(x / (size + 1e-30) if x[0].numel() > 1 else x)


def _convolved(x: Any, packed: Any, *quantizer: Any) -> Any:
    weight, bias = packed.unpack()
    settings = [packed.stride(), packed.padding(), packed.dilation()]
    if x.ndim == 3:  # kept as a convolution in two dimensions
        return _convolved(x[:, :, None], packed)[:, :, 0]
    convolve = functional.conv2d if x.ndim == 4 else functional.conv3d
    return convolve(x, weight.dequantize(), bias, *settings, packed.groups())


def _linear(x: Any, packed: Any, *quantizer: Any, **options: Any) -> Any:
    weight, bias = packed.unpack()
    return functional.linear(x, weight.dequantize(), bias)


def _each(names: str, rule: Callable[..., Any]) -> Rules:
    return dict.fromkeys(names.split(), rule)


# These apply where a float becomes an integer.
CASTS = {"to", "to_copy", "type", "type_as", "byte", "char", "short", "int", "long"}

ROUNDING: Rules = {
    **_each("round special_round trunc fix fused_moving_avg_obs_fake_quant", _same),
    "floor": lambda x: x - 0.5,
    "ceil": lambda x: x + 0.5,
    **_each("floor_divide floordiv ifloordiv rounded_div", lambda x, step, **mode: x / step - 0.5),
    **_each("remainder mod fmod", lambda x, step: 0 * x + step / 2),
    **_each("rshift bitwise_right_shift", lambda x, bits: x / 2**bits),
    **_each("lshift bitwise_left_shift", lambda x, bits: x * 2**bits),
    **_each("and bitwise_and", lambda x, mask: x if isinstance(mask, int) else x * mask),
    "fake_quantize_per_tensor_affine": lambda x, scale, zero, low, high: x.clamp(
        (low - zero) * scale, (high - zero) * scale
    ),
    # A quantized tensor is stood in for by its real values. Its range clips them, which also gives the ReLU.
    **_each("quantize_per_tensor quantize_per_tensor_dynamic dequantize", _same),
    **_each("quantized.linear quantized.linear_relu quantized.linear_dynamic", _linear),
    "quantized.linear_dynamic_fp16": _linear,
    "quantized.linear_relu_dynamic": lambda *args: _linear(*args).relu(),
    **{f"quantized.conv{d}d{last}": _convolved for d in (1, 2, 3) for last in ("", "_relu")},
    **_each("quantized.add quantized.add_relu quantized.add_scalar", lambda a, b, *args, **kw: a + b),
    **_each("quantized.mul quantized.mul_relu quantized.mul_scalar", lambda a, b, *args, **kw: a * b),
    "quantized.cat": lambda parts, dim, *args, **kwargs: torch.cat(parts, dim),
    "quantized.hardswish": lambda x, *quantizer: functional.hardswish(x),
    "quantized.relu6": lambda x, *options: x.clamp(0, 6),
    "quantized_decomposed.quantize_per_tensor": lambda x, scale, zero, low, high, *kind: (
        x / scale + zero
    ).clamp(low, high),
    "quantized_decomposed.dequantize_per_tensor": lambda q, scale, zero, *args, **kw: (q - zero) * scale,
}

# These also occur in continuous functions, such as x * (x > 0), whose true gradients they would spoil.
SIGNS: Rules = {
    "detach": _same,
    **_each("sign sgn", _sign),
    "heaviside": lambda x, values: (1 + _sign(x)) / 2,
    **_each("gt ge greater greater_equal", lambda a, b: (1 + _sign(a - b)) / 2),
    **_each("lt le less less_equal", lambda a, b: (1 - _sign(a - b)) / 2),
}


def in_range(smooth: Any, quantized: Any) -> Any:
    """Real values, clipped to those that a quantized tensor can hold."""
    limits, scale, zero = torch.iinfo(quantized.dtype), quantized.q_scale(), quantized.q_zero_point()
    return smooth.clamp((limits.min - zero) * scale, (limits.max - zero) * scale)
