"""The two papers' theorems, as functions with numbers in place of unnamed constants.

Throughout, r is the noise radius, r* the adversarial distance, eps the flip probability and d the number of
features. Outside a theorem's range, a function raises `InputError` rather than return a number.
"""

from elbowroom.theory.flat import FlatBounds, flat_gaussian_bounds, flat_uniform_bounds, gaussian_reach
from elbowroom.theory.inputs import Interval
from elbowroom.theory.isoperimetry import (
    gaussian_concentration,
    gaussian_half_space,
    half_space_sample_size,
    half_space_tolerance,
    isoperimetric_bound,
)
from elbowroom.theory.linear import (
    gaussian_bounds,
    gaussian_ratio,
    multiclass_bounds,
    shape_factor,
    sharp_uniform_bounds,
    uniform_bounds,
    uniform_ratio,
    uniform_tail_bound,
)
from elbowroom.theory.typical import (
    estimated_bits,
    estimated_ratio,
    typical_gaussian_factor,
    typical_shape_factor,
)

__all__ = [
    "FlatBounds",
    "Interval",
    "estimated_bits",
    "estimated_ratio",
    "flat_gaussian_bounds",
    "flat_uniform_bounds",
    "gaussian_bounds",
    "gaussian_concentration",
    "gaussian_half_space",
    "gaussian_ratio",
    "gaussian_reach",
    "half_space_sample_size",
    "half_space_tolerance",
    "isoperimetric_bound",
    "multiclass_bounds",
    "shape_factor",
    "sharp_uniform_bounds",
    "typical_gaussian_factor",
    "typical_shape_factor",
    "uniform_bounds",
    "uniform_ratio",
    "uniform_tail_bound",
]
