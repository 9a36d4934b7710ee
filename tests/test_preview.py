"""The first result does not wait for the slowest framework."""

import re

from planting import plant
from support import backend, run

WRONG_SINE = """
class Faulty(Wrapper):
    def run(self, call):
        return with_gradients(self.real.run(call), np.negative)
"""


def test_it_is_a_selected_check_and_agrees_with_the_report(tmp_path):
    backend("torch")
    options = ["--backend", "planted,torch", "--op", "Sin", "--profile", "quick", "--no-retry"]
    outcome = run(tmp_path, *options, env=plant(tmp_path, WRONG_SINE, base="numpy"))
    ((name, word),) = re.findall(r"^First result: (\S+): (.+)$", outcome.output, re.MULTILINE)
    assert [result["outcome"] for result in outcome.where(id=name, backend="planted")] == [word] == ["fail"]


def test_listing_the_checks_runs_none(tmp_path):
    backend("torch")
    options = ["--backend", "planted,torch", "--op", "Sin", "--profile", "quick", "--collect-only"]
    outcome = run(tmp_path, *options, env=plant(tmp_path, "", base="numpy"))
    assert "Sin" in outcome.output
    assert "First result" not in outcome.output
