"""The logits inside a torch model that ends in a softmax or a sigmoid."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from elbowroom._arrays import like, to_numpy
from elbowroom._models.adapters.saturation import is_squashing, trial_logits

Call = Callable[[Any], Any]


class _Watch(TorchDispatchMode):
    """Counts softmaxes and sigmoids, and keeps the last one's input. It sees inside TorchScript too."""

    def __init__(self, replaced: int = 0) -> None:
        super().__init__()
        self.count, self._replaced = 0, replaced

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operation.overloadpacket.__name__.lstrip("_") in ("softmax", "sigmoid", "exp"):
            self.count += 1
            if self.count == self._replaced:
                args = (like(trial_logits(args[0].shape), args[0]), *args[1:])
            self.logits = args[0]
        return operation(*args, **(kwargs or {}))

    def run(self, call: Callable[[], Any]) -> Any:
        with torch.jit.optimized_execution(False), self:
            return call()


def ends_in_squashing(forward: Callable[[], Any]) -> bool:
    """Whether the outputs follow the last softmax or sigmoid alone, whatever its input is made to be."""
    (first := _Watch()).run(forward)
    outputs = (second := _Watch(replaced=first.count)).run(forward)
    return first.count > 0 and is_squashing(to_numpy(second.logits), to_numpy(outputs))


def before_squashing(call: Call) -> Call:
    def logits(x: Any) -> Any:
        (watch := _Watch()).run(lambda: call(x))
        return watch.logits

    return logits
