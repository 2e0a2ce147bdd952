"""Races a fused product against what Inductor makes of the same nodes, and remembers the result."""

import contextlib
import hashlib
import json
import math
import statistics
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

from ..._core import Device
from . import _timing
from ._kernel import allows_tf32
from ._nodes import hints, tensor
from ._rewrite import Excerpt
from ._search import Candidate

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


def judge(ours: list[float], theirs: list[float], margin: float) -> Verdict:
    """A win takes the margin in the median round, and two rounds of three."""
    speed_ups = sorted(their / our for our, their in zip(ours, theirs, strict=True))
    won = statistics.median(speed_ups) >= margin and speed_ups[len(speed_ups) // 3] > 1
    return Verdict(won, statistics.median(ours), statistics.median(theirs))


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
        self.path = Path(
            cache_dir(), "tilewright", hashlib.sha256(repr(facts).encode()).hexdigest() + ".json"
        )

    def stored_verdict(self) -> Verdict | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return Verdict(**json.loads(self.path.read_text()))
        return None

    def verdict(self) -> Verdict:
        self.path.parent.mkdir(exist_ok=True)
        # The ranks on a machine wait for one race, instead of disturbing each other's.
        with filelock.FileLock(self.path.with_suffix(".lock")):
            if (verdict := self.stored_verdict()) is None:
                with _outside_the_compiler():
                    verdict = self._run()
                write_atomic(str(self.path), json.dumps(verdict._asdict()))
        return verdict

    def _run(self) -> Verdict:
        counters["tilewright"]["races"] += 1
        sets = self._input_sets()
        on_cuda = self._device.type == "cuda"

        def contender(excerpt: Excerpt, graph: Callable[..., Any], *, compiled: bool) -> _timing.Contender:
            inputs = [[each[node] for node in excerpt.inputs] for each in sets]
            function = torch._inductor.compile(graph, inputs[0], _PLAIN_INDUCTOR) if compiled else graph
            return lambda index: function(*inputs[index])

        # Where the host's time counts, ours goes through Inductor too, to pay the same for a call.
        ours = contender(self._ours, self._ours.fused(self._recipe), compiled=not on_cuda)
        theirs = contender(self._theirs, self._theirs.as_written(), compiled=True)
        our_times, their_times = _timing.microseconds([ours, theirs], len(sets), self._device)
        return judge(our_times, their_times, _CUDA_MARGIN if on_cuda else _OTHER_MARGIN)

    def _input_sets(self) -> list[dict[Node, torch.Tensor]]:
        generator = torch.Generator(self._device)  # The user's random numbers must not depend on a race.
        nodes = dict.fromkeys(self._ours.inputs + self._theirs.inputs)
        first = {node: example(node, generator) for node in nodes}
        weights = [product.b for product in self._ours.region.products]
        size = sum(first[b].untyped_storage().nbytes() for b in weights)
        copies = min(math.ceil(_COLD_BYTES / size), _MOST_SETS) - 1
        return [first, *(first | {b: _copy(first[b]) for b in weights} for _ in range(copies))]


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
