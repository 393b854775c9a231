"""Readers of users' files."""

from elbowroom._io.load import load_data, splits
