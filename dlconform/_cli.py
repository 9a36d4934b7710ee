"""The `dlconform` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from dlconform._model.errors import UsageError, match_name

_FAILED, _USAGE_ERROR, _INTERRUPTED = 1, 4, 130
_ENDS_A_SEARCH = ("--minutes", "--programs", "--case", "--replay")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """With pytest's status for a usage error. argparse's own is pytest's for an interruption."""
        self.exit(_USAGE_ERROR, f"{self.format_usage()}{self.prog}: error: {message}\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a report's text need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if words[:1] in (["run"], ["search"]):
            return _run(*words)
        args = _parser().parse_args(words)
        return int(args.handler(args))
    except UsageError as error:
        print(_printable(f"dlconform: {error}"), file=sys.stderr)
        return _USAGE_ERROR
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails aloud
        return _FAILED
    except KeyboardInterrupt:
        print("dlconform: interrupted", file=sys.stderr)
        return _INTERRUPTED


def _printable(text: str) -> str:
    import dlconform.reports as reports

    return str(reports.printable(text))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dlconform", description="Find silent faults in deep learning frameworks.")
    parser.add_argument("--version", action="version", version=f"dlconform {version('dlconform')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    commands.add_parser("run", help="check the frameworks and write a report; takes pytest's options too")
    commands.add_parser("search", help="check generated programs, and shrink those that fail; takes the options of run")

    about = "list each backend's version, interpreter and targets, or why it is unavailable"
    command = commands.add_parser("backends", help=about, description=about)
    for flag, metavar in (("--python", "BACKEND=PATH"), ("--preload", "BACKEND=MODULE"), ("--compiler", "NAME")):
        command.add_argument(flag, metavar=metavar, action="append", default=[], help="as for run")
    command.add_argument("--backend", metavar="NAME", action="append", default=[], help="only this one; repeatable")
    command.set_defaults(handler=_backends)

    about = "build a backend's own environment"
    command = commands.add_parser("install", help=about, description=about)
    command.add_argument("name", metavar="NAME")
    command.set_defaults(handler=_install)

    import dlconform.reports as reports

    reports.add_commands(commands)
    return parser


def _run(command: str, *words: str) -> int:
    import pytest

    from dlconform._pytest.options import add_options

    about = (
        "pytest's own options and node ids work too. -n auto takes as many workers as the cores and the memory hold."
    )
    usage = "%(prog)s [options]" if command == "run" else "%(prog)s (--minutes N | --programs N) [options]"
    parser = argparse.ArgumentParser(prog=f"dlconform {command}", usage=usage, epilog=about)
    add_options(parser.add_argument)
    if {"-h", "--help"} & set(words):
        parser.print_help()
        return 0
    if command == "search" and not any(word.partition("=")[0] in _ENDS_A_SEARCH for word in words):
        raise UsageError("say how long to search, with --minutes N or --programs N")
    # The user's folder may hold a pytest project of its own, whose settings are not meant for this run.
    isolated = [f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "--no-header"]
    suites = ["--pyargs", "--override-ini=testpaths=dlconform.suites"]
    return pytest.main(["-p", "dlconform._pytest.plugin", *isolated, *suites, *_joined(words)])


def _joined(words: Sequence[str]) -> list[str]:
    """Each of our options as one word with its value: xdist refuses to send a bare path to another machine."""
    from dlconform._pytest.options import LISTS, add_options

    helps: dict[str, str] = {}
    add_options(lambda flag, **settings: helps.update({flag: settings["help"]} if "metavar" in settings else {}))
    joined = [""]
    for word in words:
        is_list = helps.get(joined[-1].partition("=")[0], "").endswith(LISTS)
        if joined[-1] in helps and not word.startswith("--"):
            joined[-1] += f"={word}"
        elif is_list and not word.startswith("-") and (joined[-1].endswith(",") or word.startswith(",")):
            joined[-1] += word  # the shell split "Sin, Exp"
        else:
            joined.append(word)
    return joined[1:]


def _backends(args: argparse.Namespace) -> int:
    from dlconform._backends.discovery import discover, registered
    from dlconform._model.dtypes import ALL_DTYPES
    from dlconform._pytest.options import read_compilers, read_preloads, read_pythons

    names = [match_name("backend", name, registered()) for name in args.backend] or list(registered())
    additions = read_preloads(args.preload), read_compilers(args.compiler)
    for backend in discover(dict.fromkeys(names), read_pythons(args.python), *additions):
        if backend.unavailable:
            print(_printable(f"{backend.name}: unavailable\n  cause: {backend.unavailable}\n  cure: {backend.cure}"))
            continue
        print(f"{backend.name} {backend.version}: {len(backend.operators)} operators")
        print(f"  Python {backend.python}: {backend.interpreter}")
        if backend.modules:
            print(f"  preloaded: {', '.join(backend.modules)}")
        width = max(len(backend.target_name(target)) for target in backend.targets)
        for target in backend.targets:
            dtypes = "every dtype" if set(target.dtypes) == set(ALL_DTYPES) else " ".join(target.dtypes)
            facts = [dtypes, target.hardware, "(only when named)" if target.on_request else ""]
            print(_printable(f"  {backend.target_name(target):{width}}  {'  '.join(filter(None, facts))}"))
        if backend.compilers:
            print(_printable(f"  --compiler takes: {', '.join(backend.compilers)}"))
    return 0


def _install(args: argparse.Namespace) -> int:
    from dlconform._backends.discovery import load_backend, registered
    from dlconform._backends.environments import install

    name = match_name("backend", args.name, registered())
    install(name, load_backend(name))
    return 0
