"""The floor: classifiers that are trained here, and proved."""

from elbowroom._floor.classifier import FloorClassifier
from elbowroom._floor.floor import accuracy_floor, measure_floor
from elbowroom._floor.result import FloorResult
