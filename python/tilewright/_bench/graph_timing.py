"""Times GPU contenders as CUDA graphs, over input sets that together exceed L2, replayed in turn."""

import functools
import random
import statistics
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import torch

Name = TypeVar("Name", bound=Hashable)
Set = TypeVar("Set")  # Whatever tells a contender which inputs to take.
Inputs = dict[str, Any]
Contender = Callable[[Inputs], object]

ROUNDS = 25
LEAST_CALLS = 8
MOST_SETS = 64


def input_sets(make: Callable[[], Inputs], size_in_bytes: Callable[[Inputs], int]) -> list[Inputs]:
    first = make()
    count = -(-3 * torch.cuda.get_device_properties().L2_cache_size // size_in_bytes(first))
    return [first] + [make() for _ in range(min(max(2, count), MOST_SETS) - 1)]


def calls_of(sets: list[Set], least_calls: int = LEAST_CALLS) -> list[Set]:
    return sets * -(-least_calls // len(sets))


@functools.cache
def _capture_stream(device: int) -> torch.cuda.Stream:
    """There is only one, because cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)


def capture(
    contender: Callable[[Set], object], sets: list[Set], least_calls: int = LEAST_CALLS
) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    stream = _capture_stream(torch.cuda.current_device())
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        contender(sets[0])
        graph.capture_begin(capture_error_mode="thread_local")  # NCCL's threads go on calling CUDA.
        try:
            for inputs in calls_of(sets, least_calls):
                contender(inputs)
        finally:
            graph.capture_end()
    torch.cuda.current_stream().wait_stream(stream)
    return graph


def replay_in_turn(graphs: Mapping[Name, torch.cuda.CUDAGraph], calls: int, rounds: int) -> dict[Name, float]:
    """The median microseconds of a call. The order is shuffled, as a graph inherits the last one's heat."""
    events: dict[Name, list[tuple[torch.cuda.Event, torch.cuda.Event]]] = {name: [] for name in graphs}
    shuffler = random.Random(0)
    for _ in range(rounds + 1):
        for name in shuffler.sample(list(graphs), len(graphs)):
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            graphs[name].replay()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {
        name: statistics.median(start.elapsed_time(end) for start, end in pairs[1:]) * 1e3 / calls
        for name, pairs in events.items()
    }


def one_call_microseconds(contender: Contender, inputs: Inputs) -> float:
    """Rough: it includes the host's time."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    contender(inputs)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def microseconds(
    contenders: Mapping[Name, Contender], sets: list[Inputs], rounds: int = ROUNDS
) -> dict[Name, float]:
    graphs = {name: capture(contender, sets) for name, contender in contenders.items()}
    return replay_in_turn(graphs, len(calls_of(sets)), rounds)
