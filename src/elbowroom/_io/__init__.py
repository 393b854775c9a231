"""Users' files in, and results out."""

from elbowroom._io.load import load_data, splits
from elbowroom._io.results import load_result, write_csv
