"""Turns samples and variants into concrete cases."""
