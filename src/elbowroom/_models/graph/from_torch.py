"""Reading a torch function by watching the operations that it runs, which sees inside TorchScript too.

One run stands for every input only if nothing but those operations depended on the input. So the trace is
refused if a value leaves its tensor, decides a shape, or is drawn at random.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from elbowroom._arrays import IntArray, to_numpy
from elbowroom._models.graph.graph import Unreadable
from elbowroom._models.graph.torch_layers import BRANCHES, apply_operation
from elbowroom._models.graph.value import Value, rearranged

# The ways out of a tensor that bypass torch's operations.
_EXITS = {"numpy", "tolist", "__array__", "__dlpack__", "__repr__", "__format__", "__reduce_ex__"}
_EXITS |= {"data_ptr", "storage", "untyped_storage", "apply_", "map_", "map2_"}
# Torch's own marks for operations whose shapes follow from their arguments' shapes, and for those that don't.
_FIXED_SHAPE = {"core", "pointwise", "reduction"}
_DEPENDS_ON_VALUES = {"dynamic_output_shape", "data_dependent_output"}
# These give another view of the same memory, though their schemas do not say so.
_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
_VIEWS |= {"squeeze_", "unsqueeze_", "t_", "transpose_", "as_strided_", "detach_"}


def read_torch(forward: Callable[[Any], Any], example: Any, x: Value) -> Value:
    """The outputs of `forward` for `x`, found by running it on `example`."""
    tensor = torch.tensor(example).contiguous()
    trace = _Trace()
    trace.write(tensor, x)
    try:
        with torch.inference_mode(False), torch.jit.optimized_execution(False), _Exits(trace), trace:
            outputs = forward(tensor)
    except Exception as error:  # the same call has succeeded without the trace
        raise trace.refusal or Unreadable(f"it cannot be traced ({type(error).__name__})") from error
    if trace.refusal is not None:
        raise trace.refusal
    if not trace.follows(outputs):
        raise Unreadable(BRANCHES)
    return trace.read(outputs)


class _Trace(TorchDispatchMode):
    """Holds a `Value` for each storage that depends on the input, so that views need no rules."""

    supports_higher_order_operators = True  # so that torch.cond and its kind arrive here

    def __init__(self) -> None:
        super().__init__()
        # An unreadable result matters only if the outputs use it. A view keeps the address taken.
        self._held: dict[int, tuple[Any, Value | Unreadable]] = {}
        self.refusal: Unreadable | None = None  # why the whole trace is void, whatever the outputs use
        self.is_busy = False  # whether our own code is running, and not the model's

    def refuse(self, reason: Unreadable) -> None:
        """Kept and not raised, since the model may catch exceptions."""
        if self.refusal is None:
            self.refusal = reason

    def follows(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and x.numel() > 0 and _address(x) in self._held

    def read(self, x: Any) -> Any:
        if not self.follows(x):
            return to_numpy(x.clone()) if isinstance(x, torch.Tensor) else x
        written, value = self._held[_address(x)]
        if isinstance(value, Unreadable):
            raise value
        if x.dtype != written.dtype:
            raise Unreadable.layer(f"view (as {x.dtype})")
        return value.take(_places(x))

    def write(self, x: Any, value: Value | Unreadable) -> None:
        if not x.untyped_storage().resizable():  # NumPy shares this memory, and can read it unseen
            self.refuse(Unreadable(BRANCHES))
        if isinstance(value, Value):
            value = self._whole_storage(x, value)
        self._held[_address(x)] = x.detach(), value

    def _whole_storage(self, x: Any, value: Value) -> Value | Unreadable:
        """What x's storage holds once x, which may be a part of it, has this value."""
        size = x.untyped_storage().nbytes() // x.element_size()
        places = _places(x).ravel()
        if len(places) == size:
            return value.take(np.argsort(places))
        if _address(x) in self._held:
            old: Any = self._held[_address(x)][1]
        else:
            old = to_numpy(x.as_strided((size,), (1,), 0).clone())
        if isinstance(old, Unreadable):
            return old
        order = np.arange(size)
        order[places] = size + np.arange(len(places))
        return rearranged(lambda a, b: np.append(a, b)[order], [old, value])

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not hasattr(operation, "overloadpacket"):
            self.refuse(Unreadable(f"it branches or loops on its input, by torch's {operation.name()}"))
            raise self.refusal  # type: ignore[misc]
        self.is_busy = True
        try:
            return self._follow(operation, args, kwargs or {})
        finally:
            self.is_busy = False

    def _follow(self, operation: Any, args: Any, kwargs: Any) -> Any:
        name = operation.overloadpacket.__name__
        tags = {tag.name for tag in operation.tags}
        if "nondeterministic_seeded" in tags:
            self.refuse(Unreadable.layer(f"{name} (which is random)"))
        inputs = [x for x in tree_leaves((args, kwargs)) if self.follows(x)]
        written = _written_by(operation, args, kwargs)
        needs_only_shapes = name.endswith("_like") or name.startswith(("new_", "sym_", "_assert"))
        if not inputs or operation.is_view or name in _VIEWS or (needs_only_shapes and not written):
            return operation(*args, **kwargs)
        value = self._value_of(operation, args, kwargs)
        result = operation(*args, **kwargs)
        outputs = [x for x in tree_leaves(result) if x is not None]
        if not all(isinstance(x, torch.Tensor) for x in outputs):
            self.refuse(Unreadable(BRANCHES))
            return result
        if isinstance(value, Unreadable) and tags & _DEPENDS_ON_VALUES:
            self.refuse(Unreadable(f"the shapes in it depend on its input, through {name}"))
        elif isinstance(value, Unreadable) and not tags & _FIXED_SHAPE:
            self.refuse(value)
        # A rule gives the first output. Whatever else the operation made or wrote to is lost from sight.
        for x in [*written, *outputs[1:]]:
            if x.numel() > 0 and not (outputs and x is outputs[0]):
                self.write(x, Unreadable.layer(name.strip("_")))
        if outputs and outputs[0].numel() > 0:
            self.write(outputs[0], _unless_rounded(value, name, inputs[0], outputs[0]))
        return result

    def _value_of(self, operation: Any, args: Any, kwargs: Any) -> Value | Unreadable:
        def read_all(arguments: Any) -> Any:
            return tree_map(self.read, arguments)

        try:
            return apply_operation(operation, args, kwargs, read_all)
        except Unreadable as reason:
            return reason
        except (TypeError, ValueError, IndexError):  # arguments or shapes that its rule does not expect
            return Unreadable.layer(f"{operation.overloadpacket.__name__} (in this form)")


class _Exits(TorchFunctionMode):
    """Refuses a trace in which the model takes values out of a tensor that depends on the input."""

    def __init__(self, trace: _Trace) -> None:
        super().__init__()
        self._trace = trace

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_exit = getattr(function, "__name__", "") in _EXITS and not self._trace.is_busy
        if is_exit and any(map(self._trace.follows, args)):
            self._trace.refuse(Unreadable(BRANCHES))
        return function(*args, **(kwargs or {}))


def _written_by(operation: Any, args: Any, kwargs: Any) -> list[Any]:
    """The tensors that an operation changes in place, whether or not it returns them."""
    schema = operation._schema.arguments
    given = dict(zip((argument.name for argument in schema), args, strict=False)) | kwargs
    changed = [given.get(a.name) for a in schema if a.alias_info is not None and a.alias_info.is_write]
    return [x for x in tree_leaves(changed) if isinstance(x, torch.Tensor)]


def _unless_rounded(value: Value | Unreadable, name: str, source: Any, output: Any) -> Value | Unreadable:
    """A cast to a coarser type rounds, which no rule allows for."""
    is_as_fine = output.is_floating_point() and output.element_size() >= source.element_size()
    if is_as_fine or isinstance(value, Unreadable):
        return value
    return Unreadable.layer(f"{name} (to {output.dtype})")


def _address(x: Any) -> int:
    return int(x.untyped_storage().data_ptr())


def _places(x: Any) -> IntArray:
    """Where each entry of x lies in its storage."""
    steps = np.ix_(*(stride * np.arange(size) for size, stride in zip(x.shape, x.stride(), strict=True)))
    return np.asarray(sum(steps, x.storage_offset()))
