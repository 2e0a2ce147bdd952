"""Calls computed by torch's eager operators, as a peer; and torch's tensors, to hold arrays on a GPU."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from .._arrays import dtype_name, numpy_dtype
from .._core import Device, Spec
from ..torch.ops._evaluate import evaluate, torch_dtype
from . import graph_timing
from .check import Picks, picked
from .inputs import FULL_ALIGNMENT_BYTES
from .products import Call, Contender, arrays_of, extent
from .unfused import scaled, unfused

VERSION: str = torch.__version__
GPU = "cuda"  # torch's name for the current one, AMD's too.

# Long products get fewer calls in a graph, and fewer rounds.
_GRAPH_MICROSECONDS = 4e3
_MICROSECONDS_EACH = 5e4
_LEAST_ROUNDS = 5


def use_gpu(device: Device) -> bool:
    """Makes it torch's current GPU, if torch can hold arrays on it."""
    if device.backend != ("hip" if torch.version.hip else "cuda") or not torch.cuda.is_available():
        return False
    torch.cuda.set_device(device.index)
    return True


def set_up(call: Call) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = call["tf32"]
    torch.backends.cudnn.benchmark = True


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """As integers, for which torch has every operator."""
    return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))


def as_tensor(array: Any) -> torch.Tensor:
    """In the same memory."""
    if array.size == 0:
        return torch.empty(array.shape, dtype=torch_dtype(array.dtype))
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(torch_dtype(array.dtype))


def gpu_array(spec: Spec, values: Any) -> torch.Tensor:
    """Only `values` cross to the GPU, which repeats them."""
    start = spec.alignment % FULL_ALIGNMENT_BYTES // values.itemsize
    block = bits(as_tensor(values)).to(GPU).roll(start)
    memory = block.repeat(-(-(start + extent(spec)) // max(len(block), 1))).view(torch_dtype(values.dtype))
    return memory.as_strided(spec.shape, list(map(abs, spec.strides)), start)


def fetch(tensor: torch.Tensor, picks: Picks) -> Any:
    return picked(bits(tensor), picks).cpu().numpy().view(numpy_dtype(str(dtype_name(tensor.dtype))))


def input_sets(make: Callable[[], Call]) -> list[Call]:
    return graph_timing.input_sets(make, lambda call: max(sum(array.nbytes for array in arrays_of(call)), 1))


def graph_microseconds(
    sets: list[Call], contenders: Mapping[str, Contender], rounds: int | None
) -> dict[str, float]:
    # The memory of earlier graphs stays reserved, and torch cannot release it during a capture.
    if torch.cuda.memory_reserved() > torch.cuda.get_device_properties().total_memory / 4:
        torch.cuda.empty_cache()
    once = [graph_timing.one_call_microseconds(each, sets[0]) for each in contenders.values()]
    least_calls = min(math.ceil(_GRAPH_MICROSECONDS / min(once)), graph_timing.LEAST_CALLS)
    calls = graph_timing.calls_of(sets, least_calls)
    affordable = int(_MICROSECONDS_EACH / (len(calls) * min(once)))
    rounds = rounds or min(max(affordable, _LEAST_ROUNDS), graph_timing.ROUNDS)
    graphs = {name: graph_timing.capture(each, sets, least_calls) for name, each in contenders.items()}
    return graph_timing.replay_in_turn(graphs, len(calls), rounds)


@contextlib.contextmanager
def never_waiting() -> Iterator[None]:
    """Makes an error of an operator that waits for the GPU, as a graph could not capture it."""
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def _scaled_mm(a: torch.Tensor, b: torch.Tensor, scale_a: Any, scale_b: Any) -> torch.Tensor:
    if (getattr(scale_a, "shape", ()), getattr(scale_b, "shape", ())) == ((len(a), 1), (1, b.shape[1])):
        return torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=torch.bfloat16)
    one = torch.ones((), device=a.device)
    return scaled(torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16), scale_a, scale_b)


def _multiply(call: Call, a: Any, b: Any, scale_a: Any, scale_b: Any, out: Any) -> torch.Tensor:
    if "stride" in call:
        product = torch.conv2d(a, b, None, call["stride"], call["padding"], call["dilation"])
    elif "offsets" in call:
        product = torch._grouped_mm(a, b, offs=call["offsets"])
    elif a.dtype == torch.int8:
        product = torch._int_mm(a, b)
        if call["out"][0].is_floating_point():
            product = product.float()
    elif a.dtype.itemsize == 1:
        return _scaled_mm(a, b, scale_a, scale_b)
    else:
        product = torch.matmul(a, b, out=out if out is not None and out.dtype == a.dtype else None)
    return scaled(product, scale_a, scale_b)


def peer(groups: Any, on_gpu: bool) -> Contender:
    """`groups` is None, or a NumPy array with each row's group."""
    if groups is not None:
        groups = torch.from_numpy(groups).to(GPU if on_gpu else "cpu")

    def compute(call: Call) -> list[torch.Tensor]:
        outputs = unfused(call, partial(_multiply, call), evaluate, groups)
        return [each.to(out.dtype) for each, out in zip(outputs, call["out"], strict=True)]

    return compute
