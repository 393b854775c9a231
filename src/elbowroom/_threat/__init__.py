"""What counts as a change, and as success."""

from elbowroom._threat.features import Features, FeaturesLike
from elbowroom._threat.geometry import WHOLE
from elbowroom._threat.images import clipping_bounds, image_bounds, note_on_range
from elbowroom._threat.resolve import marked, rules_of
from elbowroom._threat.rules import Choice, Rules
from elbowroom._threat.threat import Threat
from elbowroom._threat.wording import said
