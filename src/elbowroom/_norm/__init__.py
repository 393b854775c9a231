"""Everything that depends on p."""

from elbowroom._norm.norm import Norm, NormLike

__all__ = ["Norm", "NormLike"]
