"""Races a fused product against what Inductor makes of the same nodes, and remembers the result."""

import contextlib
import hashlib
import itertools
import json
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import torch
from torch._dispatch.python import no_python_dispatcher
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.codecache import write_atomic
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch.fx import Node
from torch.utils._python_dispatch import _disable_current_modes

from ..._bench import graph_timing
from ..._core import Device
from ._kernel import allows_tf32
from ._nodes import hints, tensor
from ._rewrite import Excerpt
from ._search import Candidate

Contender = Callable[[int], object]  # Runs on the set of inputs with that index.

_ROUNDS = 15
_FEWEST_ROUNDS = 5
_MOST_SECONDS = 2.0
_BURST_SECONDS = 2e-3
# A race is noisy, and is run again, if a quarter of a contender's rounds take this much longer than its best.
_MOST_SPREAD = 1.5
_MOST_ATTEMPTS = 3
# The least speed-up that counts. A processor's times are the noisier.
_CUDA_MARGIN = 1.01
_OTHER_MARGIN = 1.03
# A model's weights come from memory, so the race goes round copies that together exceed the caches.
_COLD_BYTES = 128 << 20
_MOST_SETS = 32

_RIVALS_SETTINGS = ("max_autotune", "max_autotune_gemm", "max_autotune_gemm_backends")
_PLAIN_INDUCTOR = {
    "post_grad_custom_pre_pass": None,
    "post_grad_custom_post_pass": None,
    "triton.cudagraphs": False,
    "cpp_wrapper": False,
    "freezing": False,
}


class Verdict(NamedTuple):
    won: bool
    microseconds: float
    inductor_microseconds: float
    is_noisy: bool = False


def judge(ours: list[float], theirs: list[float], margin: float) -> Verdict:
    """From the times of each round. A win takes the margin between the medians, and two rounds of three."""
    our_median, their_median = statistics.median(ours), statistics.median(theirs)
    rounds_won = sum(our < their for our, their in zip(ours, theirs, strict=True))
    won = their_median >= margin * our_median and 3 * rounds_won >= 2 * len(ours)
    spreads = [statistics.quantiles(times, method="inclusive")[-1] / min(times) for times in (ours, theirs)]
    return Verdict(won, our_median, their_median, is_noisy=max(spreads) > _MOST_SPREAD)


def _folder() -> Path:
    return Path(cache_dir(), "tilewright")


def graph_generation() -> str:
    """Part of the key of Inductor's cached graphs."""
    with contextlib.suppress(OSError):
        return (_folder() / "generation").read_text()
    return ""


def retire_graphs() -> None:
    """Keeps later processes from the graph being compiled, which Inductor will store in any case."""
    write_atomic(str(_folder() / "generation"), os.urandom(8).hex(), make_dirs=True)


# They last as long as the process, so that identical layers still race once.
_noisy_verdicts: dict[Path, Verdict] = {}


class Race:
    """Identical layers, and later processes, find the first one's verdict in Inductor's cache folder."""

    def __init__(self, candidate: Candidate, recipe: str, device: Device, version: str) -> None:
        self._ours, self._theirs = Excerpt(candidate.region), Excerpt(candidate.rival)
        self._recipe = recipe
        self._device = candidate.region.result.device
        facts = [
            version,
            torch.__version__,
            device.model,
            torch.get_num_threads() if self._device.type == "cpu" else None,
            allows_tf32(tensor(candidate.region.products[0].a)),
            [getattr(config, name) for name in _RIVALS_SETTINGS],
            recipe,
            [[_layout(node) for node in excerpt.inputs] for excerpt in (self._ours, self._theirs)],
            candidate.rival.epilogue(),
        ]
        self.path = _folder() / f"{hashlib.sha256(repr(facts).encode()).hexdigest()}.json"

    def stored_verdict(self) -> Verdict | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return Verdict(**json.loads(self.path.read_text()))
        return _noisy_verdicts.get(self.path)

    def verdict(self) -> Verdict:
        self.path.parent.mkdir(exist_ok=True)
        # The ranks on a machine wait for one race, instead of disturbing each other's.
        with filelock.FileLock(self.path.with_suffix(".lock")):
            if (verdict := self.stored_verdict()) is None:
                with _outside_the_compiler():
                    verdict = self._run()
                if not verdict.is_noisy:
                    write_atomic(str(self.path), json.dumps(verdict._asdict()))
        if verdict.is_noisy:
            _noisy_verdicts[self.path] = verdict
            retire_graphs()
        return verdict

    def _run(self) -> Verdict:
        counters["tilewright"]["races"] += 1
        sets = self._input_sets()
        on_cuda = self._device.type == "cuda"

        def contender(excerpt: Excerpt, graph: Callable[..., Any], *, compiled: bool) -> Contender:
            inputs = [[each[node] for node in excerpt.inputs] for each in sets]
            function = torch._inductor.compile(graph, inputs[0], _PLAIN_INDUCTOR) if compiled else graph
            return lambda index: function(*inputs[index])

        # Where the host's time counts, ours goes through Inductor too, to pay the same for a call.
        ours = contender(self._ours, self._ours.fused(self._recipe), compiled=not on_cuda)
        theirs = contender(self._theirs, self._theirs.as_written(), compiled=True)
        for _ in range(_MOST_ATTEMPTS):
            our_times, their_times = microseconds([ours, theirs], len(sets), self._device)
            verdict = judge(our_times, their_times, _CUDA_MARGIN if on_cuda else _OTHER_MARGIN)
            if not verdict.is_noisy:
                break
        return verdict

    def _input_sets(self) -> list[dict[Node, torch.Tensor]]:
        generator = torch.Generator(self._device)  # The user's random numbers must not depend on a race.
        nodes = dict.fromkeys(self._ours.inputs + self._theirs.inputs)
        first = {node: example(node, generator) for node in nodes}
        weights = [product.b for product in self._ours.region.products]
        size = sum(first[b].untyped_storage().nbytes() for b in weights)
        copies = min(math.ceil(_COLD_BYTES / size), _MOST_SETS) - 1
        return [first, *(first | {b: _copy(first[b]) for b in weights} for _ in range(copies))]


def microseconds(contenders: list[Contender], sets: int, device: torch.device) -> list[list[float]]:
    """For each contender, the time of one call in each round. They take turns, to share any noise."""
    with contextlib.ExitStack() as stack:
        if device.type == "cuda":
            # A capture writes to tensors of torch's own, which may have been made in inference mode.
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(torch.inference_mode())
        timers = [(_replay if device.type == "cuda" else _burst)(each, sets, device) for each in contenders]
        times: list[list[float]] = [[] for _ in timers]
        turns, deadline = list(zip(timers, times, strict=True)), time.perf_counter() + _MOST_SECONDS
        for done in range(_ROUNDS):
            if done >= _FEWEST_ROUNDS and time.perf_counter() > deadline:
                break
            for timer, results in turns:
                results.append(timer())
            turns.reverse()
    return times


def _replay(contender: Contender, sets: int, device: torch.device) -> Callable[[], float]:
    """A CUDA graph leaves the host out, and lets each kernel follow the last as closely as in a model."""
    indices = list(range(sets))
    graph, calls = graph_timing.capture(contender, indices), len(graph_timing.calls_of(indices))
    return lambda: graph_timing.replay_in_turn({"graph": graph}, calls, rounds=1)["graph"]


def _burst(contender: Contender, sets: int, device: torch.device) -> Callable[[], float]:
    synchronize, indices = torch.get_device_module(device).synchronize, itertools.cycle(range(sets))

    def seconds_each(calls: int) -> float:
        synchronize(device)
        start = time.perf_counter()
        for index in itertools.islice(indices, calls):
            contender(index)
        synchronize(device)
        return (time.perf_counter() - start) / calls

    seconds_each(1)  # It may compile.
    calls = math.ceil(_BURST_SECONDS / seconds_each(1))
    return lambda: seconds_each(calls) * 1e6


def _layout(node: Node) -> tuple[torch.dtype, tuple[int, ...], tuple[int, ...], int]:
    value = tensor(node)
    offset_within_alignment = hints([value.storage_offset()])[0] % 16
    return value.dtype, hints(value.shape), hints(value.stride()), offset_within_alignment


def example(node: Node, generator: torch.Generator) -> torch.Tensor:
    """Random values, laid out as `node` is."""
    dtype, shape, strides, offset = _layout(node)
    length = offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    drawn = dtype if dtype.is_floating_point and dtype.itemsize > 1 else torch.bfloat16
    values = torch.empty(length, dtype=drawn, device=generator.device)
    values.uniform_(-0.2, 0.2, generator=generator)
    return (values > 0 if dtype is torch.bool else values.to(dtype)).as_strided(shape, strides, offset)


def _copy(value: torch.Tensor) -> torch.Tensor:
    storage = value.untyped_storage().clone()
    return value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())


@contextlib.contextmanager
def _outside_the_compiler() -> Iterator[None]:
    """Real tensors, at their real speed, and a compile that shares nothing with the one under way."""
    with (
        _disable_current_modes(),
        no_python_dispatcher(),
        torch._guards.tracing(None),
        torch._C._DisableAutocast(),
        torch.no_grad(),
    ):
        yield
