"""Whether all ranks of a distributed model compute the same outputs from one example, and end up with one gradient."""

from dataclasses import replace

from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.program import Program
from dlconform._inprocess.results import ResultCollector
from dlconform._model.mismatch import Cause

_CAUSES = {
    "outputs": Cause(
        "rank-dependent",
        "each rank was given the first rank's example",
        "If a tensor-parallel model returns its own shard, have it return a DTensor or a replicated tensor",
    ),
    "gradients": Cause(
        "not-reduced",
        "it is not averaged over the ranks, so their weights will drift apart",
        "Have DDP or fully_shard manage the parameter, and call check_model outside no_sync()",
    ),
}


def check_ranks(program: Program, collector: ResultCollector) -> bool:
    """Whether the ranks agree. A model in one process gets no result."""
    # Outputs come first, since a backward pass with a cotangent of another rank's shape could hang.
    for stage in (program.forward_only(), program):
        others = program.backend.on_other_ranks(stage.run)
        if not others:
            return True
        first, reported = TrustedReference(stage), set()
        for rank, other in enumerate(others, 1):
            for mismatch in first.judge_second_run(other, f"on rank {rank}"):
                if mismatch.key and mismatch.key not in reported:
                    reported.add(mismatch.key)
                    diverged = replace(mismatch, diagnosis="replicas-diverged", remark=", as on rank 0")
                    cause = _CAUSES[mismatch.key.field]
                    collector.add(f"ranks:{mismatch.tensor}", diverged, cause=cause, suite="weight_sync")
        if reported:
            return False
    collector.add("ranks", suite="weight_sync")
    return True
