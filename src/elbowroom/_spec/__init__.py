"""What is asked: what may change, and what counts as a failure."""

from elbowroom._spec.criteria.base import Cotangent, Criterion, FailureSet
from elbowroom._spec.criteria.classes import ClassChange, OtherClass, TargetClass
from elbowroom._spec.criteria.outputs import OnOutputs, Polytopes, TagChange, Tolerance
from elbowroom._spec.features import Features, FeaturesLike
from elbowroom._spec.geometry import WHOLE
from elbowroom._spec.perturbation import Perturbation
from elbowroom._spec.resolve import marked, rules_of
from elbowroom._spec.rules import Choice, Rules
from elbowroom._spec.specification import Specification, at_budgets, within
from elbowroom._spec.units import clips_noise, note_on_range
from elbowroom._spec.wording import said
