"""Users' models, behind one interface."""

from elbowroom._models.classifier import Classifier, Differentiable, Forest, Linear, Scorer, Tree

__all__ = ["Classifier", "Differentiable", "Forest", "Linear", "Scorer", "Tree"]
