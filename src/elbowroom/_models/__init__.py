"""Users' models, behind one interface."""

from elbowroom._models.adapters.linear import LinearModel
from elbowroom._models.classifier import WIDE, Classifier, Differentiable, Forest, Linear, Scorer
from elbowroom._models.graph.graph import Network, Unreadable
from elbowroom._models.labels import label_key
from elbowroom._models.lockstep import in_lockstep, rows_in_lockstep
from elbowroom._models.model import Model, load_model
from elbowroom._models.probing.accuracy import low_accuracy
from elbowroom._models.probing.binding import bind
from elbowroom._models.refusals import answers_or
