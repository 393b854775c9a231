"""How far each input is from a change of prediction."""

from elbowroom._adversarial.distance import adversarial_distance
from elbowroom._adversarial.result import DistanceResult, DistanceStatus

__all__ = ["DistanceResult", "DistanceStatus", "adversarial_distance"]
