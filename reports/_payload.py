"""The results as the page's script loads them: gzipped JSON in base64, which cannot hold markup."""

import base64
import gzip
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from dlconform._model.result import KINDS, Report, Result

from . import _gaps
from ._causes import Cause
from ._format import to_json
from ._scores import STATUSES, status, subject
from ._tables import label

# The page stays small enough to mail. Evidence and scripts that do not fit are still in the report's folder.
PAGE_BYTES = 9_000_000
_CHUNK = 50
_EXAMPLES = 20
_LONGEST_TEXT = 4000


@dataclass
class Payload:
    index: str
    """Every result, by column. Unpacked when the page opens."""
    details: list[str]
    """Evidence and scripts, a chunk of failures each. Unpacked when one of them is opened."""


def payload(report: Report, causes: list[Cause], bugs: list[str], room: int) -> Payload:
    """As many details as fit in `room` bytes beside the index. `bugs` holds each cause's bug report."""
    results = report.results
    cause_of = {id(result): number for number, cause in enumerate(causes) for result in cause.results}
    failures = _by_priority(causes)
    chunk_of = {id(result): number // _CHUNK for number, result in enumerate(failures)}
    row_of = {id(result): row for row, result in enumerate(results)}
    bug_of = {id(cause.first): text for cause, text in zip(causes, bugs, strict=True)}
    described = [_describe(cause) | {"first": row_of[id(cause.first)]} for cause in causes]
    index = _pack(
        {
            "statuses": STATUSES,
            "kinds": KINDS,
            "causes": described,
            "defects": _gaps.defects(report),
            "cells": _gaps.cells(report),
            "id": [r.id for r in results],
            "case": _column(_case(r) for r in results)["codes"],
            "cause": [cause_of.get(id(r), -1) for r in results],
            "chunk": [chunk_of.get(id(r), -1) for r in results],
            "columns": {
                "status": _column(map(status, results)),
                "subject": _column(map(subject, results)),
                "place": _column((r.backend, r.target, r.hardware) for r in results),
                "names": _column(_gaps.names(report)),
                "route": _column(map(label, results)),
                "suite": _column(r.suite for r in results),
                "dtype": _column(r.dtype for r in results),
                "diagnosis": _column(r.diagnosis or "" for r in results),
                "blamed": _column(r.blamed for r in results),
                "message": _column(_shortened(r.message) for r in results),
                "notes": _column(tuple(r.notes.items()) for r in results),
                "rerun": _column(r.rerun for r in results),
                "script": _column(r.script_path if r.script else "" for r in results),
            },
        }
    )
    room -= len(index)
    details = []
    for start in range(0, len(failures), _CHUNK):
        some = failures[start : start + _CHUNK]
        chunk = _pack({row_of[id(r)]: [r.evidence, r.script, bug_of.get(id(r), "")] for r in some})
        details.append(chunk if len(chunk) <= room else "")
        room -= len(details[-1])
    return Payload(index, details)


def _by_priority(causes: list[Cause]) -> list[Result]:
    """One of each cause, other new failures, a few more of each known defect, the rest.

    Within each, one case's results are neighbours, so that gzip stores their common inputs once.
    """
    ranked = [
        (0 if rank == 0 else 1 if result.known is None else 2 if rank < _EXAMPLES else 3, result)
        for cause in causes
        for rank, result in enumerate(cause.results)
        if result.evidence or result.script or rank == 0
    ]
    return [result for _, result in sorted(ranked, key=lambda item: (item[0], item[1].case, item[1].dtype))]


def _describe(cause: Cause) -> dict[str, Any]:
    return {"title": cause.title, "known": cause.first.known, "repeats": cause.repeats}


def _case(result: Result) -> Hashable:
    """Equal for the same check on different targets."""
    case = result.case or (subject(result), to_json(result.attrs))
    # A case's check on the baseline is in one suite, and on the other targets in another.
    of_catalog = result.suite in ("gradients", "device_parity") and result.check in ("", result.suite)
    return of_catalog or (result.suite, result.check), case, result.dtype, result.variant


def _shortened(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n[... results.json has the rest ...]\n{text[-half:]}"


def _column(values: Iterable[Hashable]) -> dict[str, list[Any]]:
    """Each distinct value once, and for each result its value's position."""
    positions: dict[Hashable, int] = {}
    codes = [positions.setdefault(value, len(positions)) for value in values]
    return {"values": list(positions), "codes": codes}


def _pack(value: Any) -> str:
    return base64.b64encode(gzip.compress(to_json(value).encode(), compresslevel=6, mtime=0)).decode()
