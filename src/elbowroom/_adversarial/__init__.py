"""How far each input is from a change of prediction."""

from elbowroom._adversarial.distance import adversarial_distance, measure_distance
from elbowroom._adversarial.result import DistanceResult
