"""Concentration of measure: how far errors must spread under perturbations of a given size."""

from elbowroom._limits.concentration.measure import concentration, concentration_curve, measure_concentration
from elbowroom._limits.concentration.regions.region import Region
from elbowroom._limits.concentration.result import (
    ConcentrationCurve,
    ConcentrationEstimate,
    ConcentrationResult,
)
from elbowroom._limits.concentration.searches.methods import METHODS
