"""Times the CPU rows beside NumPy's BLAS and torch's, with the same threads."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from workloads import GELU_FORMS, Contender, Inputs, Row, check_result, exact_result, make_inputs, ours

from tilewright._bench.host_timing import ROUNDS, microseconds
from tilewright._bench.report import Result

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def numpy_matmul(inputs: Inputs) -> torch.Tensor:
    np.matmul(inputs["a"].numpy(), inputs["b"].numpy(), out=inputs["out"].numpy())
    return inputs["out"]


def torch_mm(inputs: Inputs) -> torch.Tensor:
    return torch.mm(inputs["a"], inputs["b"], out=inputs["out"])


def torch_gelu(form: str, inputs: Inputs) -> torch.Tensor:
    """In place, so that torch allocates no more than we do."""
    torch.addmm(inputs["bias"], inputs["a"], inputs["b"], out=inputs["out"])
    return torch.ops.aten.gelu_(inputs["out"], approximate=form)


def through_f32(peer: Contender, inputs: Inputs) -> torch.Tensor:
    wide = {name: array.float() for name, array in inputs.items() if name != "out"}
    return inputs["out"].copy_(peer(wide | {"out": torch.empty(inputs["out"].shape)}))


def peers_of(row: Row, dtype: torch.dtype) -> dict[str, Contender]:
    gelu = row.kind in GELU_FORMS
    peers: dict[str, Contender] = {"torch": partial(torch_gelu, GELU_FORMS[row.kind]) if gelu else torch_mm}
    if dtype == torch.float32:
        return peers if gelu else {"NumPy": numpy_matmul} | peers
    # Without bf16 instructions, this detour is often torch's faster way: by up to hundreds of times.
    return peers | {"torch in f32": partial(through_f32, peers["torch"])}


def measure(row: Row, devices: list[str], rounds: int = ROUNDS) -> Iterator[Result]:
    for type_name, dtype in TYPES.items():
        inputs = make_inputs(row, dtype, "cpu")
        peers = peers_of(row, dtype)
        contenders = peers | {device: ours(row, device=device) for device in devices}
        exact = exact_result(row, inputs)
        for name, contender in contenders.items():
            check_result(f"{name} on {row.name}", contender, inputs, exact)
        calls = {name: partial(contender, inputs) for name, contender in contenders.items()}
        times = microseconds(calls, rounds)
        for device in devices:
            group = f"{device} {type_name}" + f" {row.kind}" * (row.kind in GELU_FORMS)
            yield Result(row.name, group, row.flops, times[device], {name: times[name] for name in peers})
