"""Backends that crash, hang or never start, by real signals: each check still gets exactly one result."""

from collections import Counter

import pytest
from planting import run_planted
from toy_adapter import RULES

EVERY_OP = ("--op", ",".join(RULES), "--suite", "gradients")


def checked(outcome):
    return [result for result in outcome.results if result["outcome"] != "unsupported"]


def test_a_real_framework_that_dies_costs_one_case_each_time(tmp_path):
    source = """
    import ctypes

    class Faulty(Wrapper):
        def run(self, call):
            op = self.graph.ops[0]
            print("last words about", op, file=sys.stderr, flush=True)
            {"Cos": lambda: ctypes.string_at(0), "Atan": os.abort}.get(op, int)()
            return self.real.run(call)
    """
    outcome = run_planted(tmp_path, source, "--op", "Cos,Atan,Sinh", "--profile", "quick", "--no-retry")
    results = {result["subject"]: result for result in outcome.results}
    assert (outcome.status, len(outcome.results), results["Sinh"]["outcome"]) == (1, 3, "pass")
    for op, name in (("Cos", "SIGSEGV"), ("Atan", "SIGABRT")):
        assert results[op]["outcome"] == "crash"
        assert name in results[op]["message"]
        assert results[op]["message"].endswith(f"last words about {op}")


@pytest.mark.parametrize(
    ("at_import", "imports"),
    [
        ("", 2),
        ("threading.Thread(target=time.sleep, args=(600,), daemon=True).start()", 4),
        ("device = open('/dev/zero')", 4),
    ],
    ids=["plain", "a thread", "an open device"],
)
def test_a_fresh_process_is_forked_only_where_that_is_sound(tmp_path, at_import, imports):
    """One import is the discovery's. Three crashes then need three processes."""
    source = f"""
    import threading

    {at_import}
    with open({str(tmp_path / "imports")!r}, "a") as log:
        log.write("x")

    class Faulty(Wrapper):
        def run(self, call):
            os.abort()
    """
    options = ("--op", "Asinh,Cos,Sinh", "--profile", "quick", "--no-retry")
    outcome = run_planted(tmp_path, source, *options, base="numpy")
    assert [result["outcome"] for result in outcome.results] == ["crash"] * 3
    assert len((tmp_path / "imports").read_text()) == imports


def test_of_two_processes_that_have_grown_too_much_together_the_larger_is_restarted(tmp_path):
    source = f"""
    hoard = []
    targets = Real.targets
    Planted.targets = lambda self: [replace(each, environment={{"MODE": each.mode}}) for each in targets(self)]

    class Faulty(Wrapper):
        def run(self, call):
            if not hoard:
                hoard.append(np.ones({{"eager": 40, "other": 60}}[self.target.mode] * 2**20, np.uint8))
                with open({str(tmp_path / "starts")!r}, "a") as log:
                    print(self.target.mode, file=log)
                time.sleep(2)
            return self.real.run(call)
    """
    (tmp_path / "lower.py").write_text("from dlconform._backends import pool\npool._MOST_GROWTH = 90 * 2**20\n")
    options = ("-p", "lower", "--op", "Cos,Sinh", "--profile", "quick", "--target", "planted/cpu/*")
    assert run_planted(tmp_path, source, *options, base="numpy").status == 0
    assert (tmp_path / "starts").read_text().split() == ["eager", "other", "other"]


def test_a_hundred_deaths_leave_one_result_a_check(tmp_path):
    source = f"""
    import ctypes, resource

    def exhaust_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        hoard = []
        try:
            while True:
                hoard.append(np.empty(2**28, np.uint8))
        except MemoryError:
            os.abort()  # as native code does

    WAYS = {{
        "Sin": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "Cos": lambda: ctypes.string_at(0),
        "Atan": os.abort,
        "Asinh": lambda: os._exit(3),
        "Square": exhaust_memory,
        "Neg": lambda: ctypes.PyDLL(None).sleep(3600),  # holds the interpreter's lock
    }}

    class Faulty(Wrapper):
        def run(self, call):
            op = self.graph.ops[0]
            if op in WAYS and (op != "Neg" or call.inputs["x"].ndim == 0):
                with open({str(tmp_path / "deaths")!r}, "a") as log:
                    log.write(op + "\\n")
                WAYS[op]()
            return self.real.run(call)
    """
    options = (*EVERY_OP, "--profile", "full", "--case-timeout", "2")
    outcome = run_planted(tmp_path, source, *options, "-n", "2", base="numpy")
    sound = run_planted(tmp_path / "sound", "", *options, base="numpy")
    assert len((tmp_path / "deaths").read_text().split()) >= 100
    assert [result["id"] for result in outcome.results] == [result["id"] for result in sound.results]
    assert outcome.report["partial"] is None
    for before, after in zip(checked(sound), checked(outcome), strict=True):
        hangs = after["subject"] == "Neg" and "scalar" in after["case"]
        dies = after["subject"] in ("Sin", "Cos", "Atan", "Asinh", "Square")
        assert after["outcome"] == ("timeout" if hangs else "crash" if dies else before["outcome"]), after


@pytest.mark.parametrize(("harm", "outcome"), [("with_gradients(run, np.zeros_like)", "fail"), ("os.abort()", "crash")])
def test_a_fault_from_a_process_21st_call_on_is_a_flaky_failure(tmp_path, harm, outcome):
    source = f"""
    calls = []

    class Faulty(Wrapper):
        def run(self, call):
            calls.append(run := self.real.run(call))
            return {harm} if len(calls) > 20 else run
    """
    run = run_planted(tmp_path, source, "--op", "Cos,Atan", "--suite", "gradients", base="numpy")
    failed = run.where(outcome=outcome)
    assert (run.status, bool(failed)) == (1, True)
    assert all("passes in a fresh process, and failed after" in result["notes"]["flaky"] for result in failed)
    assert all("the last were gradients/" in result["notes"]["flaky"] for result in failed)


def test_checks_that_follow_a_failure_which_poisons_the_process_are_not_blamed(tmp_path):
    source = """
    seen = set()

    class Faulty(Wrapper):
        def run(self, call):
            seen.add(self.graph.ops[0])
            if "Sin" in seen:
                raise RuntimeError("an illegal memory access was encountered")
            return self.real.run(call)
    """
    outcome = run_planted(tmp_path, source, "--op", "Sin,Cos,Atan,Sinh,Cosh", "--profile", "quick", base="numpy")
    assert (outcome.status, [result["subject"] for result in outcome.where(outcome="fail")]) == (1, ["Sin"])
    (follower,) = (result for result in outcome.results if "retried" in result["notes"])
    assert "after gradients/Sin(" in follower["notes"]["retried"]


def test_failures_on_other_targets_do_not_hide_the_one_that_poisoned_a_target(tmp_path):
    source = """
    poisoned = set()
    plain = Planted.targets
    Planted.targets = lambda self: [*plain(self), *(replace(plain(self)[0], mode=mode) for mode in "abcd")]

    class Faulty(Wrapper):
        def run(self, call):
            if self.graph.ops[0] == "Atan":
                poisoned.add(self.target.mode)
            if self.graph.ops[0] == "Atan" or self.target.mode in poisoned - set("abcd"):
                raise RuntimeError("an illegal memory access was encountered")
            return self.real.run(call)
    """
    outcome = run_planted(tmp_path, source, "--op", "Sin,Cos,Atan,Sinh,Cosh", "--dtype", "float32", base="numpy")
    assert {result["subject"] for result in outcome.where(outcome="fail")} == {"Atan"}
    assert any("Atan(" in result["notes"].get("retried", "") for result in outcome.results)


def test_a_backend_that_cannot_load_is_shown_once_with_its_cure(tmp_path):
    outcome = run_planted(tmp_path, "raise ImportError('libcudart.so.9 is missing')", base="numpy")
    assert outcome.status == 1
    assert outcome.output.count("libcudart.so.9 is missing") == 1
    assert "replant it" in outcome.output
    assert "nothing was checked" in outcome.output


@pytest.mark.parametrize(
    ("fault", "most_starts"),
    [("if starts > 1: os.abort()", 4), ("Wrapper.run = lambda self, call: os.abort()", 11)],
    ids=["at every start after the first", "in every case"],
)
def test_a_backend_that_always_dies_is_given_up_on(tmp_path, fault, most_starts):
    source = f"""
    with open({str(tmp_path / "starts")!r}, "a") as log:
        starts = log.tell() + log.write("x")
    {fault}
    """
    outcome = run_planted(tmp_path, source, *EVERY_OP, "--profile", "quick", base="numpy")
    assert len((tmp_path / "starts").read_text()) <= most_starts
    assert Counter(result["outcome"] for result in checked(outcome)) == {"crash": len(RULES)}
    assert "given up on" in checked(outcome)[-1]["message"] or "given up on" in outcome.output
    assert "1 cause" in outcome.output
