"""The robust accuracy that no classifier exceeds on labelled rows."""

from elbowroom._ceiling.ceiling import accuracy_ceiling
from elbowroom._ceiling.result import CeilingResult
