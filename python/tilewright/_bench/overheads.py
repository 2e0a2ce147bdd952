"""What a call costs besides its kernel: a compile, a load from disk, and host time when warm."""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch

from .._core import Device, Spec, gemm, settings
from . import with_torch
from .inputs import host_array, random_call
from .products import Product

HEADER = (
    "| Device | First call, empty cache | First call, kernel on disk | Warm call | `torch.mm` |"
    " Warm call on NumPy arrays | `np.matmul` |\n|---|--:|--:|--:|--:|--:|--:|"
)
_CALLS = 200  # Too few to fill the driver's queue.
_ROUNDS = 25


def _operands(device: Device, size_on_gpu: int, size_on_host: int) -> list[Any]:
    on_gpu = with_torch.use_gpu(device)
    spec = Spec((size_on_gpu,) * 2, "bf16") if on_gpu else Spec((size_on_host,) * 2, "f32")
    fill = with_torch.gpu_array if on_gpu else lambda *given: with_torch.as_tensor(host_array(*given))
    call = random_call(Product("", "", {"a": spec, "b": [spec], "out": [spec]}), fill)
    return [call["a"], *call["b"], *call["out"]]


def _first_calls(name: str, cache: str) -> list[float]:
    """The milliseconds until each of three new kernels is running or done. It needs a new process."""
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # The driver has a cache of its own for NVRTC's results.
    settings.cache_dir = cache
    device = Device(name)
    a, b, d = _operands(device, 4096, 64)
    gemm(a[:1], b, epilogue="-acc", device=device)  # This one pays for starting the back end.
    times = []
    for epilogue, args in (None, {}), ("gelu_tanh(acc + bias)", {"bias": b[0]}), ("acc + r", {"r": a}):
        device.synchronize()
        start = time.perf_counter()
        gemm(a, b.T, out=d, epilogue=epilogue, args=args, device=device)
        times.append((time.perf_counter() - start) * 1e3)
    return times


def _warm_calls(device: Device) -> list[float]:
    a, b, d = _operands(device, 128, 16)
    calls: list[Callable[[], object]] = [lambda: gemm(a, b, out=d), lambda: torch.mm(a, b, out=d)]
    if device.backend == "sycl":
        calls = [lambda: gemm(a, b, out=d, device=device)]
    elif device.backend == "cpu":
        x, y, z = a.numpy(), b.numpy(), d.numpy()
        calls += [lambda: gemm(x, y, out=z), lambda: np.matmul(x, y, out=z)]
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, own in zip(calls, times, strict=True):
            device.synchronize()
            start = time.perf_counter()
            for _ in range(_CALLS):
                call()
            own.append((time.perf_counter() - start) / _CALLS * 1e6)
    return list(map(statistics.median, times))


def measure(device: Device) -> str:
    """The device's row of the table."""
    cells = [f"`{device.name}`, {device.model}"]
    with tempfile.TemporaryDirectory() as cache:
        for digits in 0, 1:  # The second process finds the first one's kernels.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                times = process.submit(_first_calls, device.name, cache).result()
            cells.append(f"{min(times):.{digits}f} to {max(times):.{digits}f} ms")
    cells += [f"{each:.1f} µs" for each in _warm_calls(device)]
    return f"| {' | '.join(cells + [''] * (7 - len(cells)))} |"
