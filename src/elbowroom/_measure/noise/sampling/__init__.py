"""Noise figures of any model, from its answers to draws."""
