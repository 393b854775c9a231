"""Measure the room that a dataset and a classifier have under lp perturbations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from elbowroom._version import VERSION

__version__ = VERSION

# Names load on first use, so that the command line starts without NumPy or SciPy.
_PUBLIC = {
    "_adversarial": ["DistanceResult", "adversarial_distance"],
    "_audit": ["AuditResult", "audit", "flatness", "predict_noise_radius", "quantization"],
    "_ceiling": ["CeilingResult", "accuracy_ceiling"],
    "_concentration": ["ConcentrationResult", "Region", "concentration", "concentration_curve"],
    "_dataset": ["Dataset"],
    "_errors": ["ElbowroomWarning", "InputError"],
    "_io": ["load_data", "load_result"],
    "_models": ["LinearModel", "load_model"],
    "_noise": ["NoiseResult", "flip_probability", "noise_radius", "Gaussian", "UniformBall"],
    "_report": ["write_report"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted([*_HOME, "theory"])

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "theory":
            return import_module("elbowroom.theory")
        if name not in _HOME:
            raise AttributeError(f"module 'elbowroom' has no attribute {name!r}")
        return getattr(import_module(f"elbowroom.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
