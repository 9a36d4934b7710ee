"""Finite differences: the reference for a function that has no other."""
