"""The floor: classifiers that are trained here, and proved."""

from elbowroom._limits.floor.classifier import FloorClassifier
from elbowroom._limits.floor.floor import accuracy_floor, measure_floor, with_rival
from elbowroom._limits.floor.result import FloorResult
from elbowroom._limits.floor.rows import aligned, check_search
