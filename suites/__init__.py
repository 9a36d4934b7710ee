"""The checks, one file a suite. Not public API."""
