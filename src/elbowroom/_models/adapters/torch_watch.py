"""What a torch model does inside, seen from the operations that it dispatches. This sees into TorchScript."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from elbowroom._arrays import like, to_numpy
from elbowroom._models.adapters.saturation import is_squashing, trial_logits

Call = Callable[[Any], Any]

_LAYERS = ("convolution", "addmm", "mm", "bmm", "mv", "addmv", "quantize_per_tensor")
_FIRST_LAYERS = 4  # a few products of weights alone may come before the one that takes the input


class _Watch(TorchDispatchMode):
    supports_higher_order_operators = True  # such as torch.cond, which runs unseen

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not hasattr(operation, "overloadpacket"):
            return operation(*args, **(kwargs or {}))
        name = operation.overloadpacket.__name__.lstrip("_")
        return operation(*self.see(name, operation, args), **(kwargs or {}))

    def see(self, name: str, operation: Any, args: Any) -> Any:
        """The arguments with which the operation is to run."""
        return args

    def run(self, call: Callable[[], Any]) -> Any:
        with torch.jit.optimized_execution(False), self:
            return call()


class _Squashings(_Watch):
    """Counts softmaxes and sigmoids, and keeps the last one's input. One of the inputs can be replaced."""

    def __init__(self, replaced: int = 0) -> None:
        super().__init__()
        self.count = 0
        self._replaced = replaced

    def see(self, name: str, operation: Any, args: Any) -> Any:
        if name in ("softmax", "sigmoid", "exp"):
            self.count += 1
            if self.count == self._replaced:
                args = (like(trial_logits(args[0].shape), args[0]), *args[1:])
            self.logits = args[0]
        return args


def ends_in_squashing(forward: Callable[[], Any]) -> bool:
    """Whether the outputs follow the last softmax or sigmoid alone, whatever its input is made to be."""
    plain = _Squashings()
    plain.run(forward)
    if plain.count == 0:
        return False
    altered = _Squashings(replaced=plain.count)
    outputs = altered.run(forward)
    return is_squashing(to_numpy(altered.logits), to_numpy(outputs))


def before_squashing(call: Call) -> Call:
    """The function that gives the input of `call`'s last softmax or sigmoid."""

    def logits(x: Any) -> Any:
        watch = _Squashings()
        watch.run(lambda: call(x))
        return watch.logits

    return logits


class _Layers(_Watch):
    def __init__(self) -> None:
        super().__init__()
        self.operands: list[list[Any]] = []

    def see(self, name: str, operation: Any, args: Any) -> Any:
        if name in _LAYERS and len(self.operands) < _FIRST_LAYERS:
            self.operands.append([value for value in args if isinstance(value, torch.Tensor)])
        return args


def layer_inputs(forward: Callable[[], Any]) -> list[Any]:
    """The operands of the first convolutions and matrix products, in order."""
    watch = _Layers()
    watch.run(forward)
    return [tensor for operands in watch.operands for tensor in operands]


class _BatchNorms(_Watch):
    training = False

    def see(self, name: str, operation: Any, args: Any) -> Any:
        if "batch_norm" in name:
            given = dict(zip((argument.name for argument in operation._schema.arguments), args, strict=False))
            if given.get("running_mean") is not None and (given.get("training") or "with_update" in name):
                self.training = True
        return args


def trains_batch_norm(forward: Callable[[], Any]) -> bool:
    """Whether a batch normalisation has learnt statistics, and uses those of the batch instead."""
    watch = _BatchNorms()
    watch.run(forward)
    return watch.training
