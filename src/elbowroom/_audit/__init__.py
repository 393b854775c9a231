"""Measurements that join others: the measured beside the predicted, and the model beside its data."""

from elbowroom._audit.audit import audit
from elbowroom._audit.comparison import compare_noise_radius
from elbowroom._audit.comparison_result import NoiseComparison
from elbowroom._audit.examples import Example
from elbowroom._audit.flatness import flatness
from elbowroom._audit.flatness_result import FlatnessResult
from elbowroom._audit.quantization import quantization
from elbowroom._audit.quantization_result import QuantizationResult
from elbowroom._audit.result import AuditResult

__all__ = [
    "AuditResult",
    "Example",
    "FlatnessResult",
    "NoiseComparison",
    "QuantizationResult",
    "audit",
    "compare_noise_radius",
    "flatness",
    "quantization",
]
