"""When a softmax, a sigmoid or the like saturates, and how far to soften it, in any framework."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

# Softened, all but the most confident tenth of the rows have at most this margin in logits. With more, the
# members of an ensemble flatten out; with fewer, its boundary moves away from the model's.
_MARGIN, _CONFIDENT = 4.0, 0.9
# Probabilities are read as logs, which straightens them. A tanh is not, so its input must be this small.
_STRAIGHT = 0.5
# A step is softened once its input is this many times the size wanted, and past 3, where tanh has flattened.
_SATURATED, _FLAT = 1.5, 3.0


def temperature(z: NDArray[Any], n_outputs: int, step: str) -> float:
    """What to divide the input `z` by. The step is "softmax", "sigmoid" or "tanh", as is a clamp."""
    class_axes = [axis for axis in range(1, z.ndim) if z.shape[axis] == max(2, n_outputs)]
    z = z.astype(np.float64)
    if step == "softmax" and class_axes and z.ndim <= 3:
        ordered = np.sort(np.moveaxis(z, class_axes[-1], -1))
        size = np.quantile(ordered[..., -1] - ordered[..., -2], _CONFIDENT)
        wanted = _MARGIN
    elif z[:1].size in (1, n_outputs):
        size = np.quantile(np.abs(z), _CONFIDENT)
        wanted = _STRAIGHT if step == "tanh" else _MARGIN
    elif step == "softmax":  # attention is left alone
        return 1.0
    else:  # a hidden layer
        size = np.median(np.abs(z))
        wanted = 1
    return float(size / wanted) if max(_SATURATED * wanted, _FLAT) < size < np.inf else 1.0


def trial_logits(shape: tuple[int, ...]) -> NDArray[Any]:
    """Values to put in place of a last step's input, to see whether the outputs depend on anything else."""
    return np.random.default_rng(0).uniform(-3, 3, shape)


def is_squashing(logits: NDArray[Any], outputs: NDArray[Any]) -> bool:
    """Whether the outputs are the softmax or the sigmoids of the logits, to their own precision."""
    if logits.size != outputs.size or outputs.dtype.kind != "f":
        return False
    tolerance = 1e-2 if min(logits.itemsize, outputs.itemsize) < 4 else 1e-5
    logits, outputs = (v.reshape(len(outputs), -1).astype(np.float64) for v in (logits, outputs))
    squashed = [special.expit(logits)]
    if logits.shape[1] > 1:
        squashed.append(special.softmax(logits, axis=1))
    return any(np.allclose(outputs, values, rtol=tolerance, atol=1e-7) for values in squashed)
