"""How far each input is from a change of prediction."""

from elbowroom._adversarial.accuracy import AtBudgets, measure_accuracy, robust_accuracy
from elbowroom._adversarial.accuracy_result import AccuracyResult
from elbowroom._adversarial.distance import adversarial_distance, measure_distance
from elbowroom._adversarial.question import Question
from elbowroom._adversarial.result import DistanceResult
from elbowroom._adversarial.transfer import TRANSFER, with_transfers
