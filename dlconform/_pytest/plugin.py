"""The pytest plugin's entry. A checkout's conftest.py loads it, and so does `dlconform run`."""

import functools
import importlib.util
import io
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import pytest

import dlconform.reports as reports
import dlconform.suites as suites
from dlconform._backends import wire
from dlconform._backends.discovery import Discovery, discover
from dlconform._backends.machine import workers_that_fit
from dlconform._known.index import DefectIndex
from dlconform._model.errors import UsageError
from dlconform._model.result import SUITES
from dlconform._pytest.collector import ResultCollector
from dlconform._pytest.known_files import read_known
from dlconform._pytest.options import Options, add_options, read_options
from dlconform._pytest.pruning import ReportPruner
from dlconform._pytest.running import CheckPlugin
from dlconform._pytest.searching import SearchPlugin
from dlconform._pytest.selection import Selection, backends_to_discover

_SELECTION = pytest.StashKey[Selection]()
_SUITES = Path(suites.__file__).resolve().parent


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("dlconform").addoption)
    parser.addini("dlconform_report_dir", "the default of --report-dir, relative to the root folder")


def pytest_configure(config: pytest.Config) -> None:
    for name in (*SUITES, "cases", "each", "needs"):
        config.addinivalue_line(
            "markers", f"{name}: {'a suite of' if name in SUITES else 'parametrizes the checks of'} dlconform"
        )
    if config.option.pyargs:
        config.args[:] = map(_installed, config.args)
    if config.option.help or not _runs_suites(config):
        return
    started = time.time()
    worker: dict[str, Any] | None = getattr(config, "workerinput", None)
    try:
        options = read_options(config)
        defects = read_known(options.known, backends_to_discover(options))
        backends = _backends(config, options, worker or {})
        selection = config.stash[_SELECTION] = Selection(
            options, backends, [each for defect in defects for each in defect.witnesses]
        )
    except UsageError as error:
        raise pytest.UsageError(reports.printable(str(error))) from None
    config.pluginmanager.register(checks := CheckPlugin(selection, defects))
    config.pluginmanager.register(ReportPruner(config))
    if options.search:
        config.pluginmanager.register(SearchPlugin(checks, selection, DefectIndex(defects)))
    if worker is None:
        config.pluginmanager.register(ResultCollector(config, selection, defects, checks.census, started))
        _stop_gracefully(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Workers on this machine are spared loading every framework once more."""
    if _SELECTION in node.config.stash and node.gateway.spec.popen and not node.gateway.spec.via:
        node.workerinput["dlconform"] = wire.encode(
            [vars(backend) for backend in node.config.stash[_SELECTION].backends]
        )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers() -> int:
    return workers_that_fit()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: Any) -> Any:
    """Work stealing hands each worker a long run of neighbours, and so keeps it on one backend."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    """A node id is the same wherever the package is installed, as xdist demands of several machines."""
    if module_path.resolve().parent != _SUITES:
        return None
    return pytest.Module.from_parent(parent, path=module_path, nodeid=f"suites/{module_path.name}")


def _installed(argument: str) -> str:
    """A node id, as pytest prints it, with the path of the installed file."""
    path, colons, rest = argument.partition("::")
    if not (os.path.exists(path) or Path(path).parent == Path("suites") or _is_module(path)):
        raise pytest.UsageError(f"{argument!r} is no option, file or node id. A list takes commas, as in --op Sin,Exp")
    file = _SUITES / Path(path).name
    return f"{file}{colons}{rest}" if Path(path).parent == Path("suites") and file.is_file() else argument


def _is_module(name: str) -> bool:
    package = name.partition(".")[0]
    return package.isidentifier() and importlib.util.find_spec(package) is not None


def _runs_suites(config: pytest.Config) -> bool:
    paths = [(config.invocation_params.dir / str(arg).partition("::")[0]).resolve() for arg in config.args]
    by_module = any(str(arg).startswith(suites.__name__) for arg in config.args)
    return by_module or any(path.is_relative_to(_SUITES) or _SUITES.is_relative_to(path) for path in paths)


def _backends(config: pytest.Config, options: Options, worker: dict[str, Any]) -> list[Discovery]:
    if "dlconform" in worker:
        return [Discovery(**facts) for facts in wire.decode(io.BytesIO(worker["dlconform"]).read)]
    names = backends_to_discover(options)
    if not worker and config.get_verbosity() >= 0:
        print(f"Looking for {', '.join(names)}", file=sys.stderr, flush=True)
    return discover(names, options.pythons, options.preloads, options.compilers or None)


def _stop_gracefully(config: pytest.Config) -> None:
    """A cancelled CI job or a closed terminal should leave its partial report, as Ctrl-C does."""

    def interrupt(number: int, frame: object) -> None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # it comes twice: from the shell, and from the terminal
        raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ():
        if (previous := signal.getsignal(number)) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
            config.add_cleanup(functools.partial(_restore, number, previous or signal.SIG_DFL))


def _restore(number: int, handler: Any) -> None:
    signal.signal(number, handler)
