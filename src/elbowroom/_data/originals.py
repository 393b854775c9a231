"""Moved to `table`."""

from elbowroom._data.table import Originals

__all__ = ["Originals"]
