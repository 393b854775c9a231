"""Users' files in, and results out."""

from elbowroom._io.load import load_data, splits

__all__ = ["load_data", "splits"]
