"""Functions that JAX can trace."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from elbowroom._arrays import Array, to_numpy
from elbowroom._models.adapters.saturation import is_squashing, temperature, trial_logits
from elbowroom._models.adapters.signature import name_of, picked
from elbowroom._models.backend import Backend, OutputKey, Pullback

_LAST = ("exp", "logistic")
_LAYERS = ("dot_general", "conv_general_dilated")
_ROUNDING = {"round": 0.0, "floor": -0.5, "ceil": 0.5}  # and what each adds on average
_WITHOUT_SLOPE = (*_LAST, "tanh", *_ROUNDING)

# From a step's number, its name, its first input and the function that applies it, to its result.
Change = Callable[[int, str, Array, Callable[[Array], Array]], Array]


class JaxBackend(Backend):
    _ends_at_logits = False

    def __init__(self, function: Callable[..., Any], key: OutputKey | None = None) -> None:
        self._function, self.name = function, name_of(function)
        self.dtype = np.dtype(jax.dtypes.canonicalize_dtype(np.float64))
        self._is_jax = False

        def scores(x: Array) -> Array:
            return picked(function(x), key, len(x))

        self._scores = scores
        self._forward = _compiled(scores)
        self._pull = _compiled(lambda x, weights: jax.vjp(scores, x)[1](weights)[0])
        self._smoothed_pull = _compiled(self._smoothed_pullback)

    def forward(self, x: Array) -> Array:
        # Plain arithmetic traces too, but would then lose float64 to JAX's float32.
        if not self._is_jax:
            answer = self._function(np.array(x, np.float64))
            parts = jax.tree.leaves(getattr(answer, "__dict__", None) or answer)
            if not any(isinstance(part, jax.Array) for part in (answer, *parts)):
                raise TypeError("it does not return a JAX array")
            self._scores(np.array(x, np.float64))
        self._is_jax = True
        return np.array(self._forward(_padded(x)))[: len(x)]

    def pullback(self, x: Array) -> tuple[Array, Pullback]:
        outputs = self.forward(x)

        def pull(weights: Array) -> Array:
            weights = to_numpy(weights).astype(outputs.dtype)
            return np.array(self._pull(_padded(x), _padded(weights)))[: len(x)]

        return outputs, pull

    def choosing(self, key: OutputKey) -> Backend:
        chosen = JaxBackend(self._function, key)
        chosen.name, chosen.white = self.name, self.white
        return chosen

    def layer_inputs(self, x: Array) -> list[Array]:
        traced = self._traced(x)
        layers = [step for step in traced.jaxpr.eqns if step.primitive.name in _LAYERS][:4]
        operands = [value for step in layers for value in step.invars]
        return list(jax.core.eval_jaxpr(traced.jaxpr.replace(outvars=operands), traced.consts, x))

    def gradients(self) -> Backend:
        return self

    def logits(self, x: Array) -> Backend | None:
        steps = [(i, z) for (i, name), z in jax.eval_shape(self._inputs, x).items() if name in _LAST]
        if not steps:
            return None
        last, trial = steps[-1][0], trial_logits(steps[-1][1].shape).astype(steps[-1][1].dtype)
        outputs = jax.jit(self._changed(lambda i, name, z, apply: apply(trial if i == last else z)))(x)
        if not is_squashing(trial, np.array(outputs)):
            return None

        def before_squashing(x: Array) -> Array:
            traced = self._traced(x)
            step = [step for step in traced.jaxpr.eqns if step.primitive.name in _LAST][-1]
            return jax.core.eval_jaxpr(traced.jaxpr.replace(outvars=step.invars[:1]), traced.consts, x)[0]

        inner = JaxBackend(before_squashing)
        inner._ends_at_logits = True
        return inner

    def straight_through(self, x: Array) -> list[Backend]:
        def through(i: int, name: str, z: Array, apply: Callable[[Array], Array]) -> Array:
            return apply(z) + (z - jax.lax.stop_gradient(z)) if name in _ROUNDING else apply(z)

        rounds = any(name in _ROUNDING for _, name in jax.eval_shape(self._inputs, x))
        return [JaxBackend(self._changed(through))] if rounds else []

    def softened(self, batches: Sequence[Array], n_outputs: int) -> Backend | None:
        temperatures: dict[int, float] = {}
        inputs = jax.jit(self._inputs)
        steps = [(i, name, np.array(z)) for batch in batches for (i, name), z in inputs(batch).items()]
        spared = max((i for i, name, _ in steps if name in _LAST and self._ends_at_logits), default=-1)
        for i, name, z in steps:
            if name not in _ROUNDING and i != spared:
                needed = temperature(z, n_outputs, {"exp": "softmax", "logistic": "sigmoid"}.get(name, name))
                temperatures[i] = max(temperatures.get(i, 1), needed)

        def soften(i: int, name: str, z: Array, apply: Callable[[Array], Array]) -> Array:
            return z + _ROUNDING[name] if name in _ROUNDING else apply(z / temperatures.get(i, 1))

        differs = any(name in _ROUNDING or temperatures.get(i, 1) > 1 for i, name, _ in steps)
        return JaxBackend(self._changed(soften)) if differs else None

    def smoothed(self, sharpness: float) -> Backend:
        other = copy.copy(self)
        other._pull = partial(self._smoothed_pull, np.float32(sharpness))
        return other

    def _smoothed_pullback(self, sharpness: Array, x: Array, weights: Array) -> Array:
        """As `torch_smoothing` does, for ReLUs."""

        def blur(i: int, name: str, z: Array, apply: Callable[[Array], Array]) -> Array:
            fixed = jax.lax.stop_gradient(z)
            spread = fixed.std(axis=range(1, z.ndim), keepdims=True)
            slope = jax.nn.sigmoid(sharpness * fixed / (spread + 1e-30)).astype(z.dtype)
            return jax.nn.relu(fixed) + slope * (z - fixed)

        return jax.vjp(self._changed(blur, ("relu",)), x)[1](weights)[0]

    def _traced(self, x: Array) -> Any:
        with jax.disable_jit():  # so that nested calls are inlined
            return jax.make_jaxpr(self._scores)(x)

    def _inputs(self, x: Array) -> dict[tuple[int, str], Array]:
        """The input of each rounding or saturating step, by the step's number and name."""
        inputs = {}

        def record(i: int, name: str, z: Array, apply: Callable[[Array], Array]) -> Array:
            inputs[i, name] = z
            return apply(z)

        self._changed(record)(x)
        return inputs

    def _changed(self, change: Change, kinds: Sequence[str] = _WITHOUT_SLOPE) -> Callable[[Array], Array]:
        """The function with `change` at each step of these kinds that depends on the input."""

        def run(x: Array) -> Array:
            traced = self._traced(x)
            graph, count = traced.jaxpr, 0
            values = dict(zip([*graph.constvars, *graph.invars], [*traced.consts, x], strict=True))
            varying = {id(graph.invars[0])}
            for step in graph.eqns:
                names = list(dict.fromkeys(v for v in step.invars if not hasattr(v, "val")))
                alone = graph.replace(constvars=[], invars=names, outvars=step.outvars, eqns=[step])
                inputs, name = [values[v] for v in names], "relu" if _is_relu(step) else step.primitive.name
                if varying & set(map(id, names)):
                    varying |= set(map(id, step.outvars))
                if name in kinds and id(step.outvars[0]) in varying:
                    count += 1
                    results = [change(count, name, inputs[0], partial(step.primitive.bind, **step.params))]
                else:
                    results = jax.core.eval_jaxpr(alone, [], *inputs)
                values |= zip(step.outvars, results, strict=True)
            return values[graph.outvars[0]]

        return run


def _is_relu(step: Any) -> bool:
    """max(z, 0), as it is written or inside `jax.nn.relu`."""
    inner = step.params["call_jaxpr"].eqns if step.primitive.name == "custom_jvp_call" else [step]
    if len(inner) != 1 or inner[0].primitive.name != "max":
        return False
    return any(np.all(getattr(operand, "val", 1) == 0) for operand in inner[0].invars)


def _compiled(function: Callable[..., Array]) -> Callable[..., Array]:
    """On a GPU or TPU, JAX's products default to TF32 or bfloat16, which change labels near the boundary."""
    compiled = jax.jit(function)

    def in_full_precision(*arguments: Array) -> Array:
        with jax.default_matmul_precision("highest"):
            return compiled(*arguments)

    return in_full_precision


def _padded(x: Array) -> Array:
    """Up to a power of two, because every new batch size is compiled anew."""
    extra = (1 << (len(x) - 1).bit_length()) - len(x)
    return np.pad(x, [(0, extra)] + [(0, 0)] * (x.ndim - 1), mode="edge")
