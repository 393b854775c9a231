"""What counts as a change, and as success."""

from elbowroom._spec.budgets import at_budgets, within
from elbowroom._spec.features import Features, FeaturesLike
from elbowroom._spec.geometry import WHOLE
from elbowroom._spec.images import clipping_bounds, image_bounds, note_on_range
from elbowroom._spec.perturbation import Threat
from elbowroom._spec.resolve import marked, rules_of
from elbowroom._spec.rules import Choice, Rules
from elbowroom._spec.wording import said
