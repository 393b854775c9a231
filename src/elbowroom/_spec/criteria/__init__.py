"""What counts as a failure. Each criterion is one small class, in the file of its kind."""
