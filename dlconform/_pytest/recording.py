"""Makes a check's Result."""

import shlex
from collections.abc import Sequence
from typing import Any

from dlconform._backends.live import Step
from dlconform._compare.wording import sentence
from dlconform._known.entry import KnownDefect
from dlconform._known.fitting import facts_of
from dlconform._model.remote import Raised
from dlconform._model.result import Result
from dlconform._oracle.registry import Subject
from dlconform._programs.naming import listing
from dlconform._programs.program import Program, structure_of
from dlconform._programs.storing import to_json
from dlconform._pytest.assertions import Nonconformance
from dlconform._pytest.checks import Check
from dlconform._pytest.options import Options
from dlconform._pytest.verdict import Attempt
from dlconform._repro.writer import Failure, ScriptWriter


def result_of(check: Check, attempt: Attempt, scripts: ScriptWriter, transcript: Sequence[Step] = ()) -> Result:
    case, target = check.case, check.target
    result = Result(
        id=check.id,
        suite=check.suite,
        backend=target.backend.name,
        target=target.name,
        ops=list(case.blueprint.graph.ops),
        attrs={key: _plain(value) for key, value in case.attrs.items() if value is not None},
        dtype=case.dtype,
        outcome=attempt.outcome,
        message=attempt.message,
        check=check.name,
        subject=case.subject.name,
        case=case.id,
        variant=case.variant.name or check.label,
        spelling=case.spelling,
        hardware=target.spec.hardware,
        notes=attempt.notes,
    )
    if failure := attempt.failure:
        _add_failure(result, failure, attempt.known)
        result.mismatches = [facts_of(each) for each in failure.mismatches if not attempt.known]
        result.mismatches += [facts_of(each) | {"known": name} for each, name in attempt.explained]
        if not (attempt.known or attempt.explained):  # otherwise they were judged, and are listed above
            result.mismatches += [facts_of(each) | {"behind": True} for each in failure.rest()]
        if isinstance(case, Program):
            result.program = to_json(case.name, case.case, target.name)
            result.traits = sorted(structure_of(case.case) - {"no-gradients"})
            result.message += f"\nThe program: {listing(case.case)}"
        options = check.plan.selection.options
        words = _rerun(check, options, () if "flaky" in attempt.notes else failure.batch or [check.case.id])
        result.rerun, result.standalone = shlex.join(words), bool(result.script)
        if not result.script:
            python, mismatch = options.pythons.get(result.backend, ""), failure.mismatches[0]
            result.script, result.standalone = scripts.write(
                Failure(check.id, case, target, mismatch, failure.source, transcript, words[1:], python)
            )
    return _in_own_words(result, case.subject) if case.subject.titles else result


def _add_failure(result: Result, failure: Nonconformance, known: Sequence[KnownDefect]) -> None:
    mismatch, *others = failure.mismatches
    also = ", ".join(dict.fromkeys(other.tensor for other in others if other.tensor))
    result.message = "\n".join(filter(None, [sentence(mismatch), also and f"Also wrong: {also}.", failure.remark]))
    result.diagnosis, result.evidence = mismatch.diagnosis, mismatch.evidence
    result.error = str(mismatch.error).partition("\n")[0][:500] if isinstance(mismatch.error, Raised) else ""
    result.blamed = failure.blamed.name if failure.blamed else ""
    if known:
        result.known, result.script = known[0].id, known[0].script
    if known[1:]:
        result.notes["also known"] = " ".join(defect.id for defect in known[1:])


def _rerun(check: Check, options: Options, cases: Sequence[str]) -> list[str]:
    """Runs the check on these cases. With none it runs the whole target, which a flaky failure needs."""
    backend, subject = check.target.backend.name, check.case.subject.name
    if isinstance(check.case, Program):  # no run repeats what a search did before it
        cases = check.case.batch or cases or [check.case.id]
    words = ["dlconform", "run", "--target", check.target.name]
    words += ["--profile", options.profile] if cases or not check.plan.is_widened else []
    words += [word for module in check.target.backend.modules for word in ("--preload", f"{backend}={module}")]
    words += ["--compiler", check.target.spec.compiler] if check.target.spec.compiler in options.compilers else []
    words += [word for case in cases for word in ("--case", check.id.replace(check.case.id, case))]
    words += options.to_rebuild(subject)
    ops = [op for op in options.ops if (op == subject or not cases) and op not in options.models]
    words += ["--op", ",".join(ops)] if ops and len(cases) <= 1 else []  # a batch may hold other subjects
    words += ["--case-timeout", f"{options.timeout:.8g}"] if options.timeout != Options.timeout else []
    words += ["--seed", str(options.seed)] if options.seed else []
    words += ["--python", f"{backend}={options.pythons[backend]}"] if backend in options.pythons else []
    return [*words, "--report-dir", "dlconform-rerun"]


def _in_own_words(result: Result, subject: Subject) -> Result:
    """With the names that the user's own model gives its layers and tensors."""
    say, evidence = subject.in_own_words, dict(result.evidence)
    if "tensor" in evidence:
        evidence["tensor"] = say(evidence["tensor"])
    if "layers" in evidence:
        evidence["layers"] = [{**layer, "name": say(layer["name"])} for layer in evidence["layers"]]
    result.message, result.evidence = say(result.message), evidence
    return result


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.item() if hasattr(value, "item") else value
