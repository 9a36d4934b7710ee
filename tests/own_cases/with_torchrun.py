"""check_model on every rank of a process group. Each rank writes its verdicts to a file of the folder that is given."""

import copy
import json
import os
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard, register_fsdp_forward_method
from torch.distributed.tensor import DTensor, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

from dlconform import ConformanceError, check_model


class ScaledBackward(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x + (x - x.detach()) * (self.factor - 1)


class Prefetching(nn.Sequential):
    def forward(self, x):
        self[0].unshard()
        return self.layers(x)

    def layers(self, x):
        return super().forward(x)


class Loss(nn.Module):
    def forward(self, x):
        assert x.dtype == torch.float32  # so that there is no float64 copy, and modules are checked alone
        return x.square().mean() + 10


class RaisesOnLastRank(nn.Module):
    def forward(self, x):
        assert dist.get_rank() < dist.get_world_size() - 1, "no luck"
        return x


class InBfloat16(nn.Sequential):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(x).float()


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 5), nn.Identity(), nn.Linear(5, 1))


def with_kinks(middle):
    torch.manual_seed(0)
    first = nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 32)
    return nn.Sequential(*first, middle, nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1))


def with_norm():
    model = network()
    model[3] = nn.BatchNorm1d(5).eval()
    return model


def fsdp(model, mesh, **options):
    fully_shard(model[0], mesh=mesh, **options)
    return fully_shard(model, mesh=mesh, **options)


def tensor_parallel(model, mesh):
    return parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def scenarios(x):
    """Each is a distributed model, its example, and the plain model."""
    ranks = dist.get_world_size()
    mesh, bfloat16 = init_device_mesh("cpu", (ranks,)), MixedPrecisionPolicy(torch.bfloat16)
    yield "ddp", DistributedDataParallel(network(), gradient_as_bucket_view=True), x, network()
    yield "ddp under autocast", DistributedDataParallel(InBfloat16(*network())), x, None
    yield "ddp with a static graph", DistributedDataParallel(network(), static_graph=True), x, None
    yield "ddp past its first step", DistributedDataParallel(network(), static_graph=True), x, None
    yield "ddp with a loss", DistributedDataParallel(network().append(Loss())), x, None
    yield "fsdp", fsdp(network(), mesh), x, network()
    yield "fsdp without against", fsdp(network(), mesh), x, None
    yield "fsdp in bfloat16", fsdp(network(), mesh, mp_policy=bfloat16), x, network()
    yield "fsdp in bfloat16 without against", fsdp(with_kinks(nn.Identity()), mesh, mp_policy=bfloat16), x, None
    yield "tensor parallel", tensor_parallel(network(), mesh), x, network()
    yield "tensor parallel under autocast", tensor_parallel(InBfloat16(*network()), mesh), x, None

    model = Prefetching(*network())
    fully_shard([model[2], model[4]], mesh=mesh, mp_policy=bfloat16)
    register_fsdp_forward_method(fsdp(model, mesh, mp_policy=bfloat16), "layers")
    yield "grouped and prefetched in bfloat16", model, x, None

    model = with_norm()
    model[3].running_mean += dist.get_rank()
    yield "own statistics", fsdp(model, mesh), x, with_norm()

    plan = {"0": ColwiseParallel(input_layouts=Shard(0)), "2": RowwiseParallel(use_local_output=False)}
    model = parallelize_module(network()[:3], mesh, plan)
    yield "DTensors in and out", model, distribute_tensor(torch.randn(2 * ranks, 4), mesh, [Shard(0)]), network()[:3]

    if ranks % 2 == 0 and ranks > 2:
        grid = init_device_mesh("cpu", (ranks // 2, 2), mesh_dim_names=("dp", "tp"))
        yield "fsdp over tensor parallel", fsdp(tensor_parallel(network(), grid["tp"]), grid["dp"]), x, network()
        model = fsdp(tensor_parallel(network(), grid["tp"]), grid["dp"], mp_policy=bfloat16)
        yield "fsdp over tensor parallel in bfloat16", model, x, None

    model = network()
    fully_shard(model[0], mesh=mesh)
    yield "root left out", model, x, network()

    model = DistributedDataParallel(network())
    model.module[2].bias.data += dist.get_rank()
    yield "written on one rank", model, x, network()

    model = fsdp(network(), mesh)
    model[0].set_gradient_divide_factor(1.0)
    model[0].set_force_sum_reduction_for_comms(True)
    yield "summed", model, x, network()

    model = network()
    model[3] = ScaledBackward(0.5)
    yield "wrong backward", fsdp(model, mesh), x, network()

    model = network().append(Loss())
    model[3] = ScaledBackward(1.03)
    yield "ddp with a slight fault", DistributedDataParallel(model), x, None

    yield (
        "ddp with a fault under autocast",
        DistributedDataParallel(InBfloat16(*with_kinks(ScaledBackward(1.25)))),
        x,
        None,
    )
    yield "fsdp with a fault in bfloat16", fsdp(with_kinks(ScaledBackward(1.25)), mesh, mp_policy=bfloat16), x, None

    model = fsdp(with_kinks(nn.Identity()), mesh, mp_policy=bfloat16)
    model[0].set_gradient_divide_factor(ranks / 1.5)
    model[0].set_force_sum_reduction_for_comms(True)
    yield "wrongly divided in bfloat16", model, x, None

    yield "local output", parallelize_module(network()[:1], mesh, {"0": ColwiseParallel()}), x, network()[:1]
    yield "one rank raises", DistributedDataParallel(network().append(RaisesOnLastRank())), x, None


def state_of(model):
    tensors = [*model.state_dict().values(), *(each.grad for each in model.parameters() if each.grad is not None)]
    return [(each.to_local() if isinstance(each, DTensor) else each).tolist() for each in tensors]


def verdict(model, x, against):
    try:
        results = check_model(model, x, against=against)
    except ConformanceError as error:
        results = error.all_results
    except ValueError as error:
        return str(error)
    return [[each.variant, each.outcome, each.diagnosis, each.message, each.dtype] for each in results]


def main(folder):
    dist.init_process_group("gloo")
    warnings.simplefilter("ignore")
    torch.manual_seed(dist.get_rank())
    verdicts, changed = {}, []
    for name, model, x, against in scenarios(torch.randn(3 + dist.get_rank(), 4)):
        trains = name.startswith(("ddp", "fsdp")) and "tensor" not in name  # peers would need one batch
        if trains and "static graph" not in name:  # DDP treats that one's first step apart, so the check gets it
            model(x).sum().backward()
        before = copy.deepcopy(state_of(model))
        verdicts[name] = verdict(model, x, against)
        changed += [name] if state_of(model) != before else []
        if trains:
            model(x).sum().backward()
    Path(folder, f"{dist.get_rank()}.json").write_text(json.dumps({"verdicts": verdicts, "changed": changed}))
    dist.barrier()
    os._exit(0)  # the models still hold gloo's threads, which now and then abort an orderly exit


if __name__ == "__main__":
    main(sys.argv[1])
