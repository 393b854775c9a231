"""Proofs, which give a distance its lower end."""
