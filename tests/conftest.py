"""Keeps the tests' own process to one PyTorch thread."""

import sys

import pytest


@pytest.fixture(autouse=True)
def one_torch_thread():
    """Beside other workers, PyTorch's threads spend their time waiting for each other."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
