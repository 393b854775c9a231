"""Concentration of measure: how far errors must spread under perturbations of a given size."""

from elbowroom._concentration.measure import concentration, concentration_curve
from elbowroom._concentration.regions.region import Region
from elbowroom._concentration.result import ConcentrationCurve, ConcentrationEstimate, ConcentrationResult
from elbowroom._concentration.searches.methods import METHODS
