"""The robust accuracy that no classifier exceeds on labelled rows."""

from elbowroom._limits.ceiling.ceiling import accuracy_ceiling, measure_ceiling
from elbowroom._limits.ceiling.result import CeilingResult
