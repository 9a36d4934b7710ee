"""Reports and diffs as HTML and Markdown."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2

from dlconform._model.result import KINDS, Report, Result

from . import _tables, _words
from ._causes import Cause, bug_path, causes
from ._diff import LOST, REGRESSIONS, Diff
from ._payload import PAGE_BYTES, payload
from ._scores import STATUSES, defects_by_kind, notices, scoreboard, verdict
from ._vendors import missing_kernels

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("core.js", "matrix.js", "list.js", "evidence.js", "result.js", "cause.js", "main.js")


def _address(view: str, **state: object) -> str:
    """A link within the page. A lone surrogate is replaced as the page's script replaces it."""
    pairs = {name: re.sub("[\ud800-\udfff]", "\ufffd", str(value)) for name, value in state.items() if value != ""}
    return "#" + urlencode({"view": view, **pairs})


def _result_address(result: Result) -> str:
    return _address("result", id=result.id, hardware=result.hardware)


def _environment(**options: Any) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
    environment.filters.update(
        number="{:,}".format,
        counted=_words.count,
        percent_of=_words.percent,
        fenced=_words.fenced,
        headline=_words.headline,
        web_link=_words.web_link,
        address=_result_address,
        facts=_tables.facts,
    )
    environment.globals.update(STATUSES=STATUSES, KINDS=KINDS, REGRESSIONS=REGRESSIONS, LOST=LOST, view=_address)
    return environment


# Both escape every value that a template prints.
_HTML = _environment(autoescape=True)
_MARKDOWN = _environment(finalize=_words.markdown)


def _overview(report: Report) -> dict[str, Any]:
    board = scoreboard(report)
    word, figures = verdict(report, board.overall)
    return {
        "report": report,
        "board": board,
        "word": word,
        "figures": figures,
        "notices": notices(report)[::-1],
        "causes": causes(report.results),
        "kernels": missing_kernels(report),
        "defects": defects_by_kind(report, report.defects_met),
    }


def report_files(report: Report) -> tuple[str, str, dict[str, str]]:
    """summary.md, index.html, and each new cause's bug report by its path."""
    overview = _overview(report)
    bugs = [_bug_report(report, cause) for cause in overview["causes"]]
    pairs = zip(overview["causes"], bugs, strict=True)
    files = {bug_path(cause.first): text for cause, text in pairs if cause.first.known is None}
    return _MARKDOWN.get_template("summary.md").render(overview), _page(report, overview, bugs), files


def _bug_report(report: Report, cause: Cause) -> str:
    summary = report.known_defects.get(cause.first.known or "", {}).get("summary")
    setting = _tables.setting(report, cause.first)
    return _MARKDOWN.get_template("bug.md").render(cause=cause, result=cause.first, summary=summary, setting=setting)


def _page(report: Report, overview: dict[str, Any], bugs: list[str]) -> str:
    script = "\n".join((_TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS)
    body = _HTML.get_template("views.html").render(
        overview, routes=_tables.routes(report), observations=_tables.observations(report)
    )
    return _HTML.get_template("report.html").render(
        overview,
        body=body,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        payload=payload(report, overview["causes"], bugs, PAGE_BYTES - len(body)),
    )


def diff_page(diff: Diff, beside_report: bool) -> str:
    return _HTML.get_template("diff.html").render(diff=diff, beside_report=beside_report)


def diff_markdown(diff: Diff) -> str:
    return _MARKDOWN.get_template("diff.md").render(diff=diff)
