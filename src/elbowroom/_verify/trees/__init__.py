"""Exact distances for decision trees and their ensembles."""

from elbowroom._verify.trees.grid import misses_swaps
from elbowroom._verify.trees.solve import solve_trees
