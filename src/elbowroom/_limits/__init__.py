"""What the data allows any classifier: concentration, the ceiling and the floor."""
