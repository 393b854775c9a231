"""Exact distances for decision trees and their ensembles."""

from elbowroom._verify.trees.solve import axis_normals, solve_ensemble, solve_tree
