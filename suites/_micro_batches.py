"""A model whose step is taken in parts: backward passes, clipping, and the update."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dlconform.adapter import Call
from dlconform.testing import Key, Tolerance, compare

from ._training import TrainedModel


class AccumulatingModel(TrainedModel):
    def accumulate(self, call: Call, sizes: Sequence[int], sync_each: bool = True) -> None:
        """A backward pass for each run of rows. The last always syncs."""
        for start, stop in itertools.pairwise([0, *itertools.accumulate(sizes)]):
            inputs, cotangents = (
                {name: x[start:stop] for name, x in each.items()} for each in (call.inputs, call.cotangents)
            )
            sync = sync_each or stop == sum(sizes)
            self.log("backward", f"backward on {stop - start} rows{'' if sync else ' without a sync'}")
            self.executor.call("backward", replace(call, inputs=inputs, cotangents=cotangents), sync)

    def clip(self, call: Call, share: float) -> Call:
        """Clip the gradients of `call` to this share of their norm, and return the call that has the clipped ones."""
        reference = self.reference(replace(self.concrete, params=self.weights, call=call))
        gradients = [reference.narrowest(Key("gradients", name)) for name in self.graph.params]
        norm = math.hypot(*(np.linalg.norm(each.value) for each in gradients))
        budget = math.hypot(*(np.linalg.norm(each.budget) for each in gradients))
        self.log("clip", f"clip the gradients' norm to {share * norm:.4g}")
        norms = self.executor.call("clip", share * norm)
        for replica, seen in enumerate(norms):
            if mismatch := compare("the norm", np.asarray(seen), Tolerance(np.asarray(norm), np.asarray(budget))):
                self.fail([mismatch], norms, replica)
        return replace(call, cotangents={name: share * cotangent for name, cotangent in call.cotangents.items()})

    def update(self, call: Call) -> None:
        """The weights change as by one step on `call`."""
        self.log(f"step:{self.optimizer.kind}", f"{self.optimizer.kind} update")
        self.executor.call("update", self.optimizer)
        self.verify_step(call)
