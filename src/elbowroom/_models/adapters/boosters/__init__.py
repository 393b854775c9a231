"""XGBoost, LightGBM and CatBoost: their boosters, their scikit-learn classes and their files."""

import json
from pathlib import Path
from typing import Any

from elbowroom._errors import InputError, require
from elbowroom._models.adapters.boosters.booster import Booster
from elbowroom._models.adapters.boosters.catboost import CatBoost
from elbowroom._models.adapters.boosters.lightgbm import LightGBM
from elbowroom._models.adapters.boosters.xgboost import XGBoost

LIBRARIES: dict[str, type[Booster]] = {"xgboost": XGBoost, "lightgbm": LightGBM, "catboost": CatBoost}
SUFFIXES = {".json": "xgboost", ".ubj": "xgboost", ".txt": "lightgbm", ".cbm": "catboost"}


def booster_of(model: Any) -> Booster | None:
    """The model behind scikit-learn's interface, if it is one of these libraries'."""
    modules = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((LIBRARIES[module](model) for module in modules if module in LIBRARIES), None)


def read_file(path: Path) -> Any:
    """The library's own object for a model that it saved."""
    library = SUFFIXES[path.suffix.lower()]
    if path.suffix.lower() == ".json":
        saved = json.loads(path.read_bytes())
        if "features_info" in saved:
            library = "catboost"
        elif "learner" not in saved:
            raise InputError(
                f"{path.name} is not a model that XGBoost or CatBoost saved. Write one with save_model; "
                "what dump_model writes cannot be loaded."
            )
    return LIBRARIES[library].read(require(library, library, f"Reading {path.name}"), path)
