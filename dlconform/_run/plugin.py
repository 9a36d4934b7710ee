"""The pytest plugin's entry. A checkout's conftest.py loads it, and so does `dlconform run`."""

import io
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import pytest

from dlconform._errors import UsageError
from dlconform._known import KnownDefect, read_defects
from dlconform._machine import workers_that_fit
from dlconform._parts import part
from dlconform._remote import wire
from dlconform._remote.discovery import Discovery, discover, load_backend, registered
from dlconform._run.items import JobPlugin
from dlconform._run.options import Options, add_options, read_options
from dlconform._run.plan import Plan, backends_to_discover
from dlconform._run.preview import Preview
from dlconform._run.recorder import Recorder

_PLAN = pytest.StashKey[Plan]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.help or not _runs_suites(config):
        return
    started = time.time()
    worker: dict[str, Any] | None = getattr(config, "workerinput", None)
    try:
        options = read_options(config)
        users_defects = [defect for path in options.known for defect in read_defects(path, registered())]
        backends = _backends(config, options, worker or {}, users_defects)
        plan = config.stash[_PLAN] = Plan(options, backends)
        defects = users_defects + _shipped_defects(backends)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(JobPlugin(plan, defects))
    if worker is None:
        config.pluginmanager.register(Recorder(config, plan, defects, started))
        _stop_gracefully_on_sigterm(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Workers on this machine are spared loading every framework once more."""
    if _PLAN in node.config.stash and node.gateway.spec.popen and not node.gateway.spec.via:
        node.workerinput["dlconform"] = wire.encode([vars(backend) for backend in node.config.stash[_PLAN].backends])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers() -> int:
    return workers_that_fit()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: Any) -> Any:
    """Work stealing hands each worker a long run of neighbours, and so keeps it on one backend."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None


def _runs_suites(config: pytest.Config) -> bool:
    suites = Path(part("suites").__path__[0]).resolve()
    paths = [(config.invocation_params.dir / str(arg).partition("::")[0]).resolve() for arg in config.args]
    by_module = any(str(arg).startswith(part("suites").__name__) for arg in config.args)
    return by_module or any(path.is_relative_to(suites) or suites.is_relative_to(path) for path in paths)


def _backends(
    config: pytest.Config, options: Options, worker: dict[str, Any], users_defects: list[KnownDefect]
) -> list[Discovery]:
    if "dlconform" in worker:
        return [Discovery(**facts) for facts in wire.decode(io.BytesIO(worker["dlconform"]).read)]
    names = backends_to_discover(options)
    if worker or config.get_verbosity() < 0:
        return discover(names, options.pythons)
    print(f"Looking for {', '.join(names)}", file=sys.stderr, flush=True)
    # pytest's own selection is known only after collection.
    as_planned = not (config.option.collectonly or config.option.keyword or config.option.deselect)
    preview = Preview(options, lambda backend: users_defects + _shipped_defects([backend]))
    return discover(names, options.pythons, preview.offer) if as_planned else discover(names, options.pythons)


def _shipped_defects(backends: list[Discovery]) -> list[KnownDefect]:
    paths = {backend.name: load_backend(backend.name).known_defects for backend in backends if not backend.unavailable}
    return [each for name, path in paths.items() if path and path.exists() for each in read_defects(path, [name], name)]


def _stop_gracefully_on_sigterm(config: pytest.Config) -> None:
    """A cancelled CI job should leave its partial report, as Ctrl-C does."""
    if threading.current_thread() is threading.main_thread():
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)

        def restore() -> None:
            signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)

        config.add_cleanup(restore)
