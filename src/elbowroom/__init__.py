"""Measure the room that a dataset and a classifier have under lp perturbations."""

import lazy_loader as _lazy_loader

from elbowroom._version import VERSION as _VERSION

__version__ = _VERSION

# The public names stand in __init__.pyi. They load on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
