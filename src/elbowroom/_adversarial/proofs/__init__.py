"""Proofs: each raises the lower ends of a problem's brackets."""
