"""The searches for regions that expand little."""
