"""Noise figures of linear models, from their weights."""
