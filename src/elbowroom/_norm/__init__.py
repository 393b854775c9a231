"""Everything that depends on p."""

from elbowroom._norm.norm import Norm, NormLike
