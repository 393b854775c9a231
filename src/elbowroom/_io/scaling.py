"""Putting features of unlike units on one scale."""

from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._data import EMPTY, Dataset
from elbowroom._data.table import Originals
from elbowroom._errors import option
from elbowroom._io.limits import check_size

RESCALINGS = {
    "standard": "Each feature is rescaled to mean 0 and standard deviation 1, so distances are in standard "
    "deviations. A model still gets the original units.",
    "minmax": "Each feature is rescaled to run from 0 to 1, so distances are shares of a feature's range. "
    "A model still gets the original units.",
}


def rescaled(data: Dataset, method: str) -> Dataset:
    """Features as (raw - offset) / spread. A constant feature keeps its unit, and words their codes."""
    check_size(
        data.name,
        8 * len(data) * data.n_features,
        f"Rescale it before saving, and leave out {option('rescale')}.",
    )
    raw = data.read()
    empty = raw == EMPTY
    coded = np.array([column.coded for column in data.columns or ()] or False)
    kept = coded | empty.all(axis=0)
    counted: dict[str, Any] = {"axis": 0, "where": ~empty | kept} if empty.any() else {"axis": 0}
    least = raw.min(initial=np.inf, **counted)
    width = raw.max(initial=-np.inf, **counted) - least
    offset, spread = (raw.mean(**counted), raw.std(**counted)) if method == "standard" else (least, width)
    offset = np.where(kept, 0.0, np.where(width > 0, offset, least))
    spread = np.where(~kept & (width > 0) & (spread > 0), spread, 1.0)
    scaled = np.where(empty, EMPTY, (raw - offset) / spread)
    return replace(
        data,
        features=scaled.reshape(data.features.shape),
        scale=None,
        offset=offset,
        spread=spread,
        originals=Originals(raw, scaled),
        notes=(*data.notes, RESCALINGS[method]),
    )
