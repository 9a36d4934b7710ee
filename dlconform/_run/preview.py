"""A first result while the slower frameworks still load, which alone can take ten seconds."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import replace

from dlconform._known import KnownDefect
from dlconform._parts import part
from dlconform._remote.discovery import Discovery
from dlconform._results import CHECKED
from dlconform._run.jobs import Check
from dlconform._run.options import Options, names_target
from dlconform._run.plan import Plan
from dlconform._run.runner import Runner
from dlconform._run.workshop import Workshop


class Preview:
    """Runs and prints one check of the first backend that has any. The report takes it from the run itself."""

    def __init__(self, options: Options, defects_of: Callable[[Discovery], list[KnownDefect]]) -> None:
        self._options, self._defects_of = replace(options, profile="quick", retry=False), defects_of
        self._shown = bool(options.shard)  # the deal depends on the profile

    def offer(self, backend: Discovery) -> None:
        if self._shown or backend.unavailable:
            return
        plain, patterns = backend.target_name(backend.targets[0]), self._options.targets
        if patterns and not any(names_target(pattern, plain) for pattern in patterns):
            return
        check: Check = importlib.import_module(f"{part('suites').__name__}.test_gradients").test_gradients
        jobs = Plan(replace(self._options, targets=(plain,)), [backend]).jobs(check)
        workshop = Workshop(self._options, [])
        runner = Runner(workshop, self._defects_of(backend))
        try:
            results = (runner.run(name, check, job) for name, job in jobs)
            result = next((each for each in results if each.outcome in CHECKED), None)
        finally:
            workshop.pool.close()
        if result:
            outcome = f"known defect {result.known}" if result.known else result.outcome
            print(f"First result: {result.id}: {outcome}", file=sys.stderr, flush=True)
            self._shown = True
