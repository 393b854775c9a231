"""Running torch code with its rounding and saturating steps watched or replaced. The code is not changed.

This is BPDA with the identity for rounding (Athalye, Carlini and Wagner, 2018), also known as the
straight-through estimator. `torch_rules` lists the stand-ins.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from elbowroom._arrays import to_numpy
from elbowroom._models.adapters.saturation import temperature
from elbowroom._models.adapters.torch_rules import CASTS, ROUNDING, SIGNS, in_range

Call = Callable[[Any], Any]

_SOFTMAXES = {"softmax", "special_softmax", "exp"}
_LAST = {*_SOFTMAXES, "sigmoid", "special_expit"}
_CLAMPS = {"clamp": ("min", "max"), "clip": ("min", "max"), "hardtanh": ("min_val", "max_val")}


def traced(call: Call) -> Call:
    """TorchScript as Python calls to the same operations, which can then be replaced."""
    from torch.fx.experimental.proxy_tensor import make_fx

    @lru_cache(maxsize=64)
    def graph(shape: Any, dtype: Any, device: Any) -> Any:
        with torch._C.DisableTorchFunction(), torch.no_grad(), torch.jit.optimized_execution(False):
            return make_fx(lambda x: call(x))(torch.ones(shape, dtype=dtype, device=device))

    return lambda x: graph(x.shape, x.dtype, x.device)(x)


class _Through(torch.autograd.Function):
    """The first tensor's values, with the second's gradient."""

    @staticmethod
    def forward(context: Any, real: Any, smooth: Any) -> Any:
        return (real.dequantize() if real.is_quantized else real).to(smooth.dtype, copy=True)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return None, gradient


class Smoothing:
    """A function with the same values, whose rounding lets gradients through.

    With `signs`, so do signs, comparisons, `detach` and `no_grad`.
    """

    rounds = True

    def __init__(self, call: Call, signs: bool) -> None:
        self.call, self.signs = call, signs
        self.met: set[str] = set()  # the kinds of step that its calls have replaced: "rounding" or "sign"

    def __call__(self, x: Any) -> Any:
        with _Pass(self, x) as run:
            outputs = self.call(x)
        return run.smooth(outputs)

    def soften(self, step: int, name: str, z: Any) -> Any:
        """The input for a pass's step-th saturating operation."""
        return z


class Softening(Smoothing):
    """A function that does not round, and saturates less. The calls before `settle` show by how much."""

    rounds = False

    def __init__(self, call: Call, n_outputs: int) -> None:
        super().__init__(call, signs=False)
        self._n_outputs = n_outputs
        self._settled = False
        self._temperatures: dict[int, float] = {}
        self._last = -1

    def soften(self, step: int, name: str, z: Any) -> Any:
        if not self._settled:
            kind = "softmax" if name in _SOFTMAXES else "sigmoid" if name in _LAST else "tanh"
            needed = temperature(to_numpy(z), self._n_outputs, kind)
            self._temperatures[step] = max(self._temperatures.get(step, 1), needed)
            if name in _LAST:
                self._last = step
        return z / self._temperatures[step] if self._temperatures.get(step, 1) > 1 else z

    def settle(self, ends_at_logits: bool) -> bool:
        """Fix the temperatures, and say whether the function now differs from the original."""
        self._settled = True
        if ends_at_logits:
            self._temperatures.pop(self._last, None)
        return bool(self.met) or any(value > 1 for value in self._temperatures.values())


class _Pass(TorchFunctionMode):
    """One call. Integers and quantized tensors carry no gradient, so each has a float that follows it."""

    def __init__(self, plan: Smoothing, x: Any) -> None:
        super().__init__()
        self._plan = plan
        self._steps = 0
        self._reopens = plan.signs and torch.is_grad_enabled()  # where the model itself turns gradients off
        # Every tensor that depends on the input, and its float if it has one. Weights stay rounded.
        self._floats = WeakIdKeyDictionary({x: None})
        self._ranked = WeakIdKeyDictionary()  # for each result of an argmax, the scores that it came from

    def smooth(self, tensor: Any) -> Any:
        found = self._floats.get(tensor)
        return tensor if found is None else found

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = [v for v in tree_leaves((args, kwargs)) if isinstance(v, torch.Tensor) and v in self._floats]
        if not given or not args:
            return function(*args, **kwargs)
        if self._reopens and not torch.is_grad_enabled():
            self._plan.met.add("sign")
            with torch.inference_mode(False), torch.enable_grad():
                return self._apply(function, given, args, kwargs)
        return self._apply(function, given, args, kwargs)

    def _apply(self, function: Any, given: list[Any], args: Any, kwargs: Any) -> Any:
        """Run an operation whose `given` arguments depend on the input, and join its stand-in to it."""
        name = _name(function, kwargs)
        if not self._plan.rounds and given[0] is args[0] and args[0].is_floating_point():
            args = self._softened(name, args, kwargs)
        rule = self._rule(name, args[0])
        smooth = None  # computed first, as the operation may write to its argument
        if rule is not None:
            smooth = self._on_floats(rule, args, kwargs)
        elif name != "setitem" and any(self._floats[tensor] is not None for tensor in given):
            smooth = self._on_floats(function, args, kwargs)
        real = function(*args, **kwargs)
        for tensor in tree_leaves(args[0] if name == "setitem" else real):
            if isinstance(tensor, torch.Tensor):
                self._floats.setdefault(tensor, None)
        if not isinstance(real, torch.Tensor):
            return real
        if name == "argmax" and not self._plan.rounds and real.shape == args[0].shape[:-1]:
            self._ranked[real] = args[0]
        to_integers = name in CASTS and not real.is_floating_point() and real.dtype != torch.bool
        if to_integers:
            smooth = self.smooth(args[0])
        if not (
            isinstance(smooth, torch.Tensor) and smooth.is_floating_point() and smooth.shape == real.shape
        ):
            return real
        if to_integers or (rule is not None and name != "where"):
            self._plan.met.add("sign" if name in SIGNS else "rounding")
        return self._joined(real, smooth, in_place=real is args[0])

    def _on_floats(self, function: Any, args: Any, kwargs: Any) -> Any:
        """The function of the arguments' floats, with the first one copied. None if it cannot take them."""
        with suppress(RuntimeError, IndexError, TypeError):  # such as an index, which no float can be
            (first, *others), named = tree_map_only(torch.Tensor, self.smooth, (args, kwargs))
            return function(first.clone() if isinstance(first, torch.Tensor) else first, *others, **named)
        return None

    def _rule(self, name: str, first: Any) -> Callable[..., Any] | None:
        if name == "one_hot" and first in self._ranked:
            return lambda *_, **__: self._softened("softmax", [self._ranked[first]], {})[0].softmax(-1)
        if name == "where" and self._floats.get(first) is not None:
            return lambda share, a, b: share * a + (1 - share) * b
        return SIGNS[name] if self._plan.signs and name in SIGNS else ROUNDING.get(name)

    def _joined(self, real: Any, smooth: Any, in_place: bool) -> Any:
        if real.is_quantized:
            smooth = in_range(smooth, real)
        joined = _Through.apply(real.detach(), smooth) if self._plan.rounds else smooth
        if not real.is_floating_point():
            self._floats[real] = joined
            return real
        joined = real.copy_(joined) if in_place else joined.to(real.dtype)
        self._floats[joined] = None
        return joined

    def _softened(self, name: str, args: Any, kwargs: Any) -> Any:
        centre, width = 0.0, 1.0
        if name in _CLAMPS:
            ends = [*args[1:3], *map(kwargs.get, _CLAMPS[name][len(args) - 1 :])]
            if not all(isinstance(end, int | float) for end in ends) or not 0 < ends[1] - ends[0] < 1e30:
                return args
            centre, width = (ends[0] + ends[1]) / 2, (ends[1] - ends[0]) / 2
        elif name not in (*_LAST, "tanh", "hardsigmoid"):
            return args
        self._steps += 1
        z = (args[0] - centre) / width
        softer = self._plan.soften(self._steps, name, z)
        return args if softer is z else (softer * width + centre, *args[1:])


def _name(function: Any, kwargs: Any) -> str:
    """One name for a function, a method, an operator and their in-place forms."""
    library, _, name = str(getattr(function, "overloadpacket", function)).partition(".")
    if library in ("quantized", "quantized_decomposed"):
        return f"{library}.{name}"
    name = getattr(function, "__name__", "").partition(".")[0].strip("_")
    return "rounded_div" if kwargs.get("rounding_mode") else name
