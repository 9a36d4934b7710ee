"""The conformance run as a pytest plugin."""

import os

# Before NumPy loads, or the oracle's idle BLAS threads spin on the cores that the frameworks need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
