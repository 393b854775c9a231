"""The measurements of a model: distance, robust accuracy, noise, flatness and quantization."""

from elbowroom._measure.accuracy import AtBudgets, measure_accuracy, robust_accuracy
from elbowroom._measure.accuracy_result import AccuracyResult
from elbowroom._measure.distance import adversarial_distance, measure_distance
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.flatness import flatness
from elbowroom._measure.flatness_result import FlatnessResult
from elbowroom._measure.prediction import compare_noise_radius
from elbowroom._measure.prediction_result import NoiseComparison
from elbowroom._measure.quantization import quantization
from elbowroom._measure.quantization_result import QuantizationResult
from elbowroom._measure.transfer import TRANSFER, with_transfers
from elbowroom._spec.question import Question
