"""What the tables of optimizers share."""

from dlconform.adapter import require


def epsilon_at(mode: str, epsilon: float, epsilon_mode: str) -> float:
    """Epsilon, for a framework that adds it as `mode` says. Without one, all modes are alike."""
    require(epsilon_mode == mode or not epsilon, "the framework adds epsilon at another place")
    return epsilon
