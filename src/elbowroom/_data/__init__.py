"""Rows of data, wherever they are stored."""

from elbowroom._data.bounds import Bounds, BoundsLike
from elbowroom._data.convert import as_dataset, recoded, with_gaps
from elbowroom._data.dataset import Dataset, rescaled
from elbowroom._data.sources import MappedFile, RowView, Source
from elbowroom._data.table import EMPTY, Column, Kind, Originals, is_raw
