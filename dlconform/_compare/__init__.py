"""Compares what a framework gave with a reference, and diagnoses what differs."""
