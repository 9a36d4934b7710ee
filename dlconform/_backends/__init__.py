"""Finds, installs and runs backends, each in a process of its own."""
