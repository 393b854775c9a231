"""The conditions under which torch code runs: evaluation mode and full precision, undone after each call."""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any

# Threads may share a module, and they do share torch's settings.
_MODULES, _SETTINGS = threading.RLock(), threading.Lock()
_WITH_MODES = re.compile("Dropout|BatchNorm|InstanceNorm|RReLU|Attention|RNN|LSTM|GRU")
_OWN_MODE = ContextVar("own_mode", default=False)


@contextmanager
def own_mode(wanted: bool) -> Iterator[None]:
    """If wanted, leave modules in training mode where they are, as a model that answers at random needs."""
    token = _OWN_MODE.set(wanted)
    try:
        yield
    finally:
        _OWN_MODE.reset(token)


class State:
    """The modules that a model runs. Those inside a function are found during its first call."""

    def __init__(self, model: Any) -> None:
        import torch

        self._root = getattr(model, "__self__", model)
        self._is_module = isinstance(self._root, torch.nn.Module)
        self._parts: list[Any] = list(self._root.modules()) if self._is_module else []
        self._writers: list[Any] | None = None  # the parts that write to their buffers; None until known

    @property
    def may_run_modules(self) -> bool:
        return self._writers is None or bool(self._parts)

    @property
    def in_training(self) -> bool:
        """Whether the caller left a part in training mode, other than a stock layer that has no modes."""
        for part in self._parts:
            kind = type(part)
            has_modes = not kind.__module__.startswith("torch.nn.") or _WITH_MODES.search(kind.__name__)
            if getattr(part, "training", False) and has_modes:
                return True
        return False

    @property
    def scripted(self) -> bool:
        import torch

        kinds = (torch.jit.ScriptModule, torch.jit.ScriptFunction)
        return any(isinstance(part, kinds) for part in (self._root, *self._parts))

    @property
    def recorded(self) -> bool:
        """Whether some part is a traced or exported graph, which keeps the mode that it was made in."""
        import torch

        return self.scripted or any(isinstance(part, torch.fx.GraphModule) for part in self._parts)

    @cached_property
    def recurrent(self) -> bool:
        """Whether there is a recurrent layer, also in TorchScript or an exported graph."""
        import torch

        graph = ""
        with suppress(AttributeError, RuntimeError):
            graph = str(getattr(self._root, "inlined_graph", None) or self._root.graph)
        layers = any(isinstance(part, torch.nn.RNNBase) for part in self._parts)
        return layers or bool(re.search(r"aten(::|\.)(lstm|gru|rnn_tanh|rnn_relu)\b", graph))

    @contextmanager
    def kept(self) -> Iterator[None]:
        """One call in evaluation mode and full precision, after which the modules are as they were."""
        with _FULL_PRECISION, ExitStack() as undo:
            with _MODULES:
                # The flags are read at each call, as the caller may have changed them since the last.
                training = [part for part in self._parts if getattr(part, "training", False)]
                if training or self._writers != []:
                    undo.enter_context(_MODULES)
            for part in training:
                _evaluate(part, undo)
            if self._writers is None:
                undo.enter_context(self._learning())
            for part in self._writers or ():
                _lend_buffers(part, undo)
            yield

    @contextmanager
    def _learning(self) -> Iterator[None]:
        import torch

        thread, undo = threading.get_ident(), ExitStack()

        def meet(module: Any, inputs: Any) -> None:
            for part in module.modules() if threading.get_ident() == thread else ():
                if part not in lent:
                    _evaluate(part, undo)
                    lent[part] = _lend_buffers(part, undo)

        with undo:
            lent = {part: _lend_buffers(part, undo) for part in self._parts}
            if not self._is_module:
                undo.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(meet))
            yield
            self._parts = list(lent)
            self._writers = [
                part
                for part, own in lent.items()
                if any(_written(buffer, part._buffers[name]) for name, buffer in own.items())
            ]


def _evaluate(part: Any, undo: ExitStack) -> None:
    # The flag is set directly, as exported modules refuse .eval().
    if getattr(part, "training", False) and not _OWN_MODE.get():
        part.training = False
        undo.callback(setattr, part, "training", True)


def _lend_buffers(part: Any, undo: ExitStack) -> dict[str, Any]:
    """Give a module copies of its buffers, which observers and counters write to even in evaluation mode."""
    import torch

    own = {name: buffer for name, buffer in part._buffers.items() if buffer is not None}
    for name, buffer in own.items():
        with torch.inference_mode(False):
            part._buffers[name] = buffer.detach().clone()
        undo.callback(part._buffers.__setitem__, name, buffer)
    return own


def _written(own: Any, copy: Any) -> bool:
    import torch

    comparable = own.layout == torch.strided and not own.is_meta
    return copy.is_inference() or copy._version > 0 or (comparable and not torch.equal(own, copy))


class _FullPrecision:
    """Turns off TF32 and bfloat16 products, whose few bits would change labels near the boundary."""

    _users = 0

    def __enter__(self) -> None:
        with _SETTINGS:
            if self._users == 0:
                self._undo = _set_full_precision()
            self._users += 1

    def __exit__(self, *error: Any) -> None:
        with _SETTINGS:
            self._users -= 1
            if self._users == 0:
                self._undo.close()


def _set_full_precision() -> ExitStack:
    """Change the settings that need it, and return what changes them back.

    A setting that inherits from its parent reads as the parent's value, and stops inheriting once it is
    written. So parents go first: a child that then still asks for less precision does so itself.
    """
    import torch

    backends, undo = torch.backends, ExitStack()
    cudnn, mkldnn = backends.cudnn, backends.mkldnn

    def change(holder: Any, name: str, value: Any) -> None:
        undo.callback(setattr, holder, name, getattr(holder, name))
        setattr(holder, name, value)

    holders = []
    if hasattr(cudnn, "conv"):  # since torch 2.9
        holders = [backends, cudnn, backends.cuda.matmul, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    products = "highest"
    with suppress(RuntimeError):  # the older setting cannot be read once the newer ones contradict it
        products = torch.get_float32_matmul_precision()
    if products != "highest":
        for holder in holders[2:4]:  # which the older setting writes
            undo.callback(setattr, holder, "fp32_precision", holder.fp32_precision)
        undo.callback(torch.set_float32_matmul_precision, products)
        torch.set_float32_matmul_precision("highest")
    for holder in holders:
        if holder.fp32_precision not in ("none", "ieee"):
            change(holder, "fp32_precision", "ieee")
    if torch.cuda.is_initialized() and not holders:
        change(cudnn, "allow_tf32", False)
    elif torch.cuda.is_initialized():
        for holder in (cudnn, cudnn.conv, cudnn.rnn):  # the last two use TF32 unless told otherwise
            if holder.fp32_precision != "ieee":
                change(holder, "fp32_precision", "ieee")
    return undo


_FULL_PRECISION = _FullPrecision()


@contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN refuses a recurrent layer's backward pass in evaluation mode; torch's own kernels do not."""
    import torch

    with _MODULES:
        enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
        try:
            yield
        finally:
            torch.backends.cudnn.enabled = enabled
