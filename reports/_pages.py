"""Reports and diffs as HTML and Markdown."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2

from dlconform._model.result import Report, Result

from . import _tables, _words
from ._causes import causes
from ._diff import REGRESSIONS, Diff
from ._payload import PAGE_BYTES, payload, web_link
from ._scores import STATUSES, notices, scoreboard, verdict

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("core.js", "matrix.js", "list.js", "evidence.js", "result.js", "main.js")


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
        headline=_words.headline,
        web_link=web_link,
        address=_result_address,
        facts=_tables.facts,
    )
    environment.globals.update(STATUSES=STATUSES, REGRESSIONS=REGRESSIONS, view=_address)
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
    }


def report_page(report: Report) -> str:
    overview = _overview(report)
    script = "\n".join((_TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS)
    body = _HTML.get_template("views.html").render(
        overview, routes=_tables.routes(report), observations=_tables.observations(report)
    )
    return _HTML.get_template("report.html").render(
        overview,
        body=body,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        payload=payload(report, overview["causes"], PAGE_BYTES - len(body)),
    )


def report_markdown(report: Report) -> str:
    return _MARKDOWN.get_template("summary.md").render(_overview(report))


def diff_page(diff: Diff, beside_report: bool) -> str:
    return _HTML.get_template("diff.html").render(diff=diff, beside_report=beside_report)


def diff_markdown(diff: Diff) -> str:
    return _MARKDOWN.get_template("diff.md").render(diff=diff)
