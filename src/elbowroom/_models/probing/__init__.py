"""Finding out what a model takes, returns and can be trusted with."""
