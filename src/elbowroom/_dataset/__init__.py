"""Rows of data, wherever they are stored."""

from elbowroom._dataset.bounds import Bounds, BoundsLike
from elbowroom._dataset.convert import as_dataset
from elbowroom._dataset.dataset import Dataset
from elbowroom._dataset.sources import MappedFile, RowView, Source
