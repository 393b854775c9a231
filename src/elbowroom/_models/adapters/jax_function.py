"""Functions that JAX can trace."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from elbowroom._arrays import Array, to_numpy
from elbowroom._models.adapters.function import name_of, scores_of
from elbowroom._models.backend import Backend, Pullback


class JaxBackend(Backend):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.name = function, name_of(function)
        self.dtype = np.dtype(jax.dtypes.canonicalize_dtype(np.float64))
        self._is_jax = False

        def scores(x: Array) -> Array:
            return scores_of(function(x))

        self._scores = scores
        self._forward = jax.jit(scores)
        self._pull = jax.jit(lambda x, weights: jax.vjp(scores, x)[1](weights)[0])

    def forward(self, x: Array) -> Array:
        # Plain arithmetic traces too, but would then lose float64 to JAX's float32.
        if not self._is_jax and not isinstance(self._scores(np.array(x, np.float64)), jax.Array):
            raise TypeError("it does not return a JAX array")
        self._is_jax = True
        return np.array(self._forward(_padded(x)))[: len(x)]

    def pullback(self, x: Array) -> tuple[Array, Pullback]:
        outputs = self.forward(x)

        def pull(weights: Array) -> Array:
            return np.array(self._pull(_padded(x), _padded(to_numpy(weights).astype(outputs.dtype))))[
                : len(x)
            ]

        return outputs, pull

    def gradients(self) -> Backend:
        return self

    def logits(self) -> Backend:
        def before_squashing(x: Array) -> Array:
            with jax.disable_jit():  # so that nested calls are inlined
                traced = jax.make_jaxpr(self._scores)(x)
            last = [step for step in traced.jaxpr.eqns if step.primitive.name in ("exp", "logistic")][-1]
            return jax.core.eval_jaxpr(traced.jaxpr.replace(outvars=last.invars[:1]), traced.consts, x)[0]

        return JaxBackend(before_squashing)


def _padded(x: Array) -> Array:
    """Up to a power of two, because every new batch size is compiled anew."""
    extra = (1 << (len(x) - 1).bit_length()) - len(x)
    return np.pad(x, [(0, extra)] + [(0, 0)] * (x.ndim - 1), mode="edge")
