"""What joins distance and noise: the measured radius beside its prediction, flatness and quantization."""

from elbowroom._studies.flatness import flatness
from elbowroom._studies.flatness_result import FlatnessResult
from elbowroom._studies.prediction import compare_noise_radius
from elbowroom._studies.prediction_result import NoiseComparison
from elbowroom._studies.quantization import quantization
from elbowroom._studies.quantization_result import QuantizationResult
