"""Putting features of unlike units on one scale."""

from dataclasses import replace

import numpy as np

from elbowroom._dataset import Dataset
from elbowroom._errors import option
from elbowroom._io.limits import check_size

RESCALINGS = {
    "standard": "Each feature is rescaled to mean 0 and standard deviation 1, so distances are in standard "
    "deviations. A model still gets the original units.",
    "minmax": "Each feature is rescaled to run from 0 to 1, so distances are shares of a feature's range. "
    "A model still gets the original units.",
}


def rescaled(data: Dataset, method: str) -> Dataset:
    """Features as (raw - offset) / spread. A constant feature keeps its unit."""
    check_size(
        data.name,
        8 * len(data) * data.n_features,
        f"Rescale it before saving, and leave out {option('rescale')}.",
    )
    raw = data.read()
    least, width = raw.min(axis=0), np.ptp(raw, axis=0)
    offset, spread = (raw.mean(axis=0), raw.std(axis=0)) if method == "standard" else (least, width)
    offset, spread = np.where(width > 0, offset, least), np.where((width > 0) & (spread > 0), spread, 1.0)
    return replace(
        data,
        features=((raw - offset) / spread).reshape(data.features.shape),
        scale=None,
        offset=offset,
        spread=spread,
        notes=(*data.notes, RESCALINGS[method]),
    )
