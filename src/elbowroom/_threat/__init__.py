"""What counts as a change, and as success."""

from elbowroom._threat.threat import Threat
