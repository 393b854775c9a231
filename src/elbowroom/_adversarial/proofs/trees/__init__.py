"""Exact distances for decision trees and their ensembles."""

from elbowroom._adversarial.proofs.trees.solve import axis_normals, solve_ensemble, solve_tree
