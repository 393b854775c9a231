"""Rows of data, wherever they are stored."""

from elbowroom._dataset.bounds import Bounds, BoundsLike
from elbowroom._dataset.convert import as_dataset, recoded, with_gaps
from elbowroom._dataset.dataset import Dataset, rescaled
from elbowroom._dataset.sources import MappedFile, RowView, Source
from elbowroom._dataset.table import EMPTY, Column, Kind, is_raw
