"""Two ranks of a tensor-parallel model, each checked against the whole model."""

import copy
import sys

import torch
import torch.distributed
import torch_graphs
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch_graphs import launches_of, random

import tilewright as tw


def main(rank, compiler, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    # The ReLU follows a partial sum, so it must wait for the all-reduce.
    whole = torch.nn.Sequential(
        torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 16), torch.nn.ReLU()
    )
    x, gradient = random(2, 5, 16).requires_grad_(), random(2, 5, 16)
    mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    split = parallelize_module(copy.deepcopy(whole), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})

    ours = getattr(torch_graphs, compiler)(split)
    y, expected = ours(x), whole(x)
    torch.testing.assert_close(y, expected)
    of_x, *of_parameters = torch.autograd.grad(y, [x, *split.parameters()], gradient)
    gradients = [of_x, *(each.full_tensor() for each in of_parameters)]
    torch.testing.assert_close(
        gradients, list(torch.autograd.grad(expected, [x, *whole.parameters()], gradient))
    )

    report = tw.torch.report()
    assert [entry.fused for entry in report] == [True] * 6, str(report)
    by_columns, by_rows = report[:2]
    assert by_columns.shape == by_rows.shape == (10, 16, 16)
    assert "gelu" in by_columns.epilogue
    assert "relu" not in by_rows.epilogue
    assert launches_of(ours, x) == 2
    print("matches one process", flush=True)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    # Forked, so that torch is imported once.
    torch.multiprocessing.start_processes(main, tuple(sys.argv[1:]), nprocs=2, start_method="fork")
