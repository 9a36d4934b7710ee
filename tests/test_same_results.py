"""One seed gives the same results under any -n, sharding or machine."""

import json
import socket
import subprocess
import sys

import psutil
import pytest
from planting import plant
from support import DLCONFORM, backend, run
from toy_adapter import RULES

# A failure's message holds the values, so equal results mean equal values.
OFF_BY_ONE = """
class Faulty(Wrapper):
    def run(self, call):
        run = self.real.run(call)
        return with_gradients(run, lambda g: g + 1) if self.graph.ops == ("Cos",) else run
"""
SELECTION = ("--backend", "planted", "--op", ",".join(list(RULES)[:6]), "--no-retry")


def timeless(results):
    """Without the scripts' text too, since each worker shrinks the first failure that it meets."""
    return [{**result, "seconds": 0, "script": bool(result["script"])} for result in results]


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return plant(tmp_path_factory.mktemp("planted"), OFF_BY_ONE, base="numpy")


@pytest.fixture(scope="module")
def whole(tmp_path_factory, env):
    outcome = run(tmp_path_factory.mktemp("whole"), *SELECTION, env=env)
    assert outcome.where(outcome="fail") and outcome.where(outcome="pass")
    return timeless(outcome.results)


def test_three_merged_shards_are_the_whole_run(tmp_path, env, whole):
    shards = [run(tmp_path / str(i), *SELECTION, "--shard", f"{i}/3", env=env) for i in (1, 2, 3)]
    sizes = [len(shard.results) for shard in shards]
    assert sum(sizes) == len(whole)
    assert max(sizes) < 2 * min(sizes)
    subprocess.run([*DLCONFORM, "merge", *(shard.folder for shard in shards), "--report-dir", tmp_path / "all"])
    merged = json.loads((tmp_path / "all" / "results.json").read_text())
    assert (timeless(merged["results"]), merged["partial"]) == (whole, None)


def test_diff_flags_a_planted_regression(tmp_path, env):
    quick = (*SELECTION, "--profile", "quick")
    old = run(tmp_path / "old", *quick, env=plant(tmp_path, "", base="numpy"))
    new = run(tmp_path / "new", *quick, env=env)
    worse, better = (
        subprocess.run([*DLCONFORM, "diff", a.folder, b.folder], capture_output=True, text=True)
        for a, b in ((old, new), (new, old))
    )
    assert (worse.returncode, better.returncode) == (1, 0)
    assert "Cos" in worse.stdout


def test_another_seed_changes_values_and_no_id(tmp_path, env, whole):
    other = run(tmp_path, *SELECTION, "--seed", "1", env=env).results
    assert [result["id"] for result in other] == [result["id"] for result in whole]
    assert [result["message"] for result in other] != [result["message"] for result in whole]


def test_a_worker_behind_xdists_socket_gateway(tmp_path, env, whole):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Entering Accept loop" in line for line in server.stdout)
            gateways = ["--dist=load", f"--tx=socket={address}", "--tx=popen"]
            outcome = run(tmp_path, *SELECTION, *gateways, env=env)
        finally:
            server.kill()
    assert timeless(outcome.results) == whole


def test_a_real_framework_under_two_workers_listens_on_loopback_alone(tmp_path):
    backend("torch")
    selection = ("--target", "torch/cpu/eager,torch/cpu/ddp", "--op", "Ldexp,Gemm", "--profile", "quick")
    alone, addresses = run(tmp_path / "alone", *selection), set()
    command = [*DLCONFORM, "run", *selection, "-n", "2", "--report-dir", "two"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as parallel:
        root = psutil.Process(parallel.pid)
        while parallel.poll() is None:
            try:
                sockets = [each for process in [root, *root.children(True)] for each in process.net_connections()]
                addresses |= {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
                parallel.wait(0.1)
            except (psutil.Error, subprocess.TimeoutExpired):
                continue
    assert timeless(json.loads((tmp_path / "two" / "results.json").read_text())["results"]) == timeless(alone.results)
    assert alone.where(target="torch/cpu/ddp", outcome="pass")
    assert addresses and addresses <= {"127.0.0.1", "::1"}
