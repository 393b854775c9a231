"""Files of arrays, and the formats of the published image sets."""
