"""Times contenders in turn, so that noise and heat fall on all of them alike."""

import functools
import math
import time
from collections.abc import Callable, Sequence

import torch

Contender = Callable[[int], object]  # Runs on the set of inputs with that index.

_ROUNDS = 15
_FEWEST_ROUNDS = 5
_MOST_SECONDS = 2.0
_BURST_SECONDS = 2e-3
_FEWEST_CAPTURED_CALLS = 8


def microseconds(contenders: Sequence[Contender], sets: int, device: torch.device) -> list[list[float]]:
    """For each contender, the time of one call in each round."""
    if device.type != "cuda":
        return _in_turn([_burst(contender, sets, device) for contender in contenders])
    # A capture writes to tensors of torch's own, which the user's graphs may have made in inference mode.
    with torch.cuda.device(device), torch.inference_mode():
        return _in_turn([_replay(contender, sets) for contender in contenders])


def _in_turn(timers: list[Callable[[], float]]) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in timers]
    turns = list(zip(timers, times, strict=True))
    deadline = time.perf_counter() + _MOST_SECONDS
    for done in range(_ROUNDS):
        if done >= _FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for timer, results in turns:
            results.append(timer())
        turns.reverse()
    return times


def _burst(contender: Contender, sets: int, device: torch.device) -> Callable[[], float]:
    synchronize = torch.get_device_module(device).synchronize
    next_set = 0

    def seconds_each(calls: int) -> float:
        nonlocal next_set
        synchronize(device)
        start = time.perf_counter()
        for _ in range(calls):
            contender(next_set)
            next_set = (next_set + 1) % sets
        synchronize(device)
        return (time.perf_counter() - start) / calls

    seconds_each(1)  # It may compile.
    calls = math.ceil(_BURST_SECONDS / seconds_each(1))
    return lambda: seconds_each(calls) * 1e6


@functools.cache
def _capture_stream(device: int) -> torch.cuda.Stream:
    """There is only one, because cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)


def _replay(contender: Contender, sets: int) -> Callable[[], float]:
    """A CUDA graph leaves the host out, and lets each kernel follow the last as closely as in a model."""
    calls = sets * math.ceil(_FEWEST_CAPTURED_CALLS / sets)
    graph, stream = torch.cuda.CUDAGraph(), _capture_stream(torch.cuda.current_device())
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        contender(0)
        graph.capture_begin(capture_error_mode="thread_local")  # NCCL's threads go on calling CUDA.
        try:
            for index in range(calls):
                contender(index % sets)
        finally:
            graph.capture_end()
    torch.cuda.current_stream().wait_stream(stream)

    def timer() -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()  # The timed replay is queued while this one runs.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / calls

    return timer
