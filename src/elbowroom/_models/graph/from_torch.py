"""Reading a torch function by watching the operations that it runs, which sees inside TorchScript too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from elbowroom._arrays import IntArray, to_numpy
from elbowroom._models.graph.graph import Unreadable
from elbowroom._models.graph.value import Value, rearranged
from elbowroom._models.graph.windows import Windows, adaptive_average, batch_norm, total

_BRANCHES = "it reads values that depend on the input out of its tensors, as an `if` does"


def read_torch(forward: Callable[[Any], Any], example: Any, x: Value) -> Value:
    """The outputs of `forward` for `x`, found by running it on `example`."""
    tensor = torch.as_tensor(example).contiguous()
    trace = _Trace()
    trace.write(tensor, x)
    with torch.inference_mode(False), torch.jit.optimized_execution(False), _Exits(trace), trace:
        outputs = forward(tensor)
    if trace.branches or not trace.follows(outputs):
        raise Unreadable(_BRANCHES)
    return trace.read(outputs)


class _Trace(TorchDispatchMode):
    """Holds a `Value` for each storage that depends on the input, so that views need no rules."""

    def __init__(self) -> None:
        super().__init__()
        # An unreadable result matters only if the outputs use it. The tensor keeps its address taken.
        self._held: dict[int, tuple[Any, Value | Unreadable]] = {}
        self.branches = False

    def follows(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and x.numel() > 0 and _address(x) in self._held

    def read(self, x: Any) -> Any:
        if not self.follows(x):
            return to_numpy(x) if isinstance(x, torch.Tensor) else x
        if isinstance(value := self._held[_address(x)][1], Unreadable):
            raise value
        return value.take(_places(x))

    def write(self, x: Any, value: Value | Unreadable) -> None:
        old: Any = self._held.get(_address(x), (x, None))[1]
        size, places = x.untyped_storage().nbytes() // x.element_size(), _places(x).ravel()
        if isinstance(value, Value) and len(places) == size:
            value = value.take(np.argsort(places))
        elif isinstance(value, Value):
            order = np.arange(size)
            order[places] = size + np.arange(len(places))
            old = to_numpy(x.as_strided((size,), (1,), 0)) if old is None else old
            if not isinstance(old, Unreadable):
                old = rearranged(lambda a, b: np.append(a, b)[order], [old, value])
            value = old
        self._held[_address(x)] = x, value

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        inputs = [x for x in tree_leaves((args, kwargs)) if self.follows(x)]
        if not inputs or name.endswith("_like") or name.startswith(("new_", "sym_", "_assert")):
            return operation(*args, **kwargs)
        value: Value | Unreadable
        try:
            value = self._apply(name, operation, args, kwargs)
        except Unreadable as reason:
            value = reason
        except (TypeError, ValueError, IndexError):  # arguments or shapes that its rule does not expect
            value = Unreadable.layer(f"{name} (in this form)")
        result = operation(*args, **kwargs)
        outputs = tree_leaves(result)
        self.branches |= not all(x is None or isinstance(x, torch.Tensor) for x in outputs)
        writes = operation._schema.is_mutable
        for k, x in enumerate(outputs):
            if isinstance(x, torch.Tensor) and x.numel() and (writes or not self.follows(x)):
                # A cast to a coarser type rounds, which no rule allows for.
                fine = x.is_floating_point() and x.element_size() >= inputs[0].element_size()
                readable = isinstance(value, Unreadable) or (k == 0 and fine)
                self.write(x, value if readable else Unreadable.layer(f"{name} (to {x.dtype})"))
        return result

    def _apply(self, name: str, operation: Any, args: Any, kwargs: Any) -> Value:
        schema = operation._schema.arguments
        given = dict(zip((argument.name for argument in schema), args, strict=False)) | kwargs
        ordered = [given.get(argument.name, argument.default_value) for argument in schema]
        rule = name.removesuffix("_")
        if rule in _RULES:
            first, *rest = tree_map(self.read, ordered)
            if rule not in _ON_EITHER_SIDE and any(isinstance(v, Value) for v in rest):
                raise Unreadable.layer(f"{name} (with weights that depend on the input)")
            return _RULES[rule](first, *rest)
        moved = tree_leaves(args[0])
        if rule not in _MOVES or (rule == "constant_pad_nd" and ordered[2] != 0):
            tree_map(self.read, ordered)  # an earlier layer's reason comes first
            raise Unreadable.layer(name.strip("_"))
        if any(isinstance(v, Value) for v in tree_leaves(tree_map(self.read, ordered[1:]))):
            raise Unreadable(_BRANCHES)

        def move(*numbers: Any) -> Any:
            tensors = [torch.as_tensor(n, device=moved[0].device) for n in numbers]
            return to_numpy(
                operation(tensors if rule in ("cat", "stack") else tensors[0], *args[1:], **kwargs)
            )

        return rearranged(move, [self.read(x) for x in moved])


class _Exits(TorchFunctionMode):
    """Notices the ways out of a tensor that bypass torch's operations."""

    def __init__(self, trace: _Trace) -> None:
        super().__init__()
        self._trace = trace

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("numpy", "tolist", "__array__", "__dlpack__"):
            self._trace.branches |= self._trace.follows(args[0])
        return function(*args, **(kwargs or {}))


def _address(x: Any) -> int:
    return int(x.untyped_storage().data_ptr())


def _places(x: Any) -> IntArray:
    steps = np.ix_(*(stride * np.arange(size) for size, stride in zip(x.shape, x.stride(), strict=True)))
    return np.asarray(sum(steps, x.storage_offset()))


def _windows(
    x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any = 1, ceil: bool = False
) -> Windows:
    fields = (kernel, stride or kernel, padding, padding, dilation)
    kernel, stride, before, after, dilation = (np.resize(v, len(x.shape) - 2).tolist() for v in fields)
    return Windows(kernel, stride, before, after, dilation, ceil)


def _convolution(
    x: Value, weights: Any, bias: Any, stride: Any, padding: Any, dilation: Any, transposed: bool, *rest: Any
) -> Value:
    if transposed:
        raise Unreadable.layer("conv_transpose")
    return _windows(x, weights.shape[2:], stride, padding, dilation).convolve(x, weights, bias, rest[-1])


def _average(
    x: Value, kernel: Any, stride: Any, padding: Any, ceil: bool, padded: bool, divisor: Any
) -> Value:
    if divisor is not None:
        raise Unreadable.layer("avg_pool (with divisor_override)")
    return _windows(x, kernel, stride, padding, 1, ceil).average(x, padded)


def _batch_norm(x: Value, gain: Any, shift: Any, mean: Any, variance: Any, *rest: Any) -> Value:
    if rest[0] is True or not isinstance(mean, np.ndarray):
        raise Unreadable.layer("batch_norm (with the batch's own statistics)")
    gain, shift = 1 if gain is None else gain, 0 if shift is None else shift
    return batch_norm(x, mean, variance.astype(np.float64) + rest[-1], gain, shift)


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
_RULES: dict[str, Callable[..., Value]] = _ON_EITHER_SIDE | {
    **dict.fromkeys(("clone", "_to_copy"), lambda x, *_: x),
    **dict.fromkeys(("clamp", "hardtanh"), Value.clip),
    **dict.fromkeys(("native_batch_norm", "cudnn_batch_norm"), _batch_norm),
    **dict.fromkeys(("_native_batch_norm_legit", "_native_batch_norm_legit_no_training"), _batch_norm),
    **dict.fromkeys(("max_pool2d", "max_pool2d_with_indices"), lambda x, *a: _windows(x, *a).maximum(x)),
    "convolution": _convolution,
    "_convolution": lambda *a: _convolution(*a[:9]),
    "avg_pool2d": _average,
    "_adaptive_avg_pool2d": adaptive_average,
    "mean": lambda x, axes, keep=False, _=None: total(x, axes, keep, mean=True),
    "sum": lambda x, axes, keep=False, _=None: total(x, axes, keep, mean=False),
    "neg": lambda x: x * -1,
    "abs": lambda x: x.activated(-1),
    "relu": lambda x: x.activated(0),
    "leaky_relu": Value.activated,
    "_prelu_kernel": Value.activated,
    "clamp_min": Value.maximum,
    "tanh": lambda x: x.activated(None),
    "sigmoid": Value.sigmoid,
    "_softmax": lambda x, axis, _: x.softmaxed(axis),
    "_log_softmax": lambda x, axis, _: x.softmaxed(axis, log=True),
    "log": lambda x: x.monotone("log"),
    "exp": lambda x: x.monotone("exp"),
}
_MOVES = {"cat", "stack", "index", "index_select", "flip", "roll", "repeat", "constant_pad_nd"}
_MOVES |= {f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2)}
