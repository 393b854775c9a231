"""Attacks: each lowers the upper ends of a problem's brackets."""
