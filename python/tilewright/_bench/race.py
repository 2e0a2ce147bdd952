"""Checks a product and its peers against float64, and then times them."""

import contextlib
import importlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from .._core import Device, Plan
from .._display import show_progress
from .._errors import Error, ShapeError
from . import host_timing, with_numpy
from .check import Picks, Reference, WrongResult, picked
from .inputs import group_ends, host_array, random_call
from .products import Call, Contender, Product, arrays_of, extent, mapped, plan, run
from .report import OURS, Result

# From a call of Specs, and whether its tensors will be on a GPU, to more peers that take tensors.
MorePeers = Callable[[Call, bool], dict[str, Contender]]

_FINALISTS = 4
_ROUGH_ROUNDS = 3


def check_fits_in_memory(product: Product) -> None:
    """Roughly: the arrays and a few intermediate results, all in float64."""
    m, n, _ = product.sizes
    needed = 8 * (sum(map(extent, arrays_of(product.call))) + 3 * m * n)
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > present:
        raise ShapeError(
            f"{product.origin}: checking it takes about {needed / 1e9:.0f} GB;"
            f" expected no more than this machine's {present / 1e9:.0f} GB"
        )


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


class Race:
    """`warn` is told of each peer that is left out. A `sweep` also times that many of our configurations."""

    def __init__(
        self,
        device: Device,
        rounds: int | None,
        warn: Callable[[str], None],
        more_peers: MorePeers = lambda call, on_gpu: {},
        sweep: int = 0,
    ) -> None:
        self._device = device
        self._rounds = rounds
        self._warn = warn
        self._more_peers = more_peers
        self._sweep = sweep
        self._torch: Any = None
        try:
            self._torch = importlib.import_module(".with_torch", __package__)
        except Exception as error:  # A broken or old torch can raise anything.
            if not (isinstance(error, ModuleNotFoundError) and error.name == "torch"):
                warn(f"torch is left out, as it cannot be loaded: {error}")
        self._on_gpu = bool(self._torch and self._torch.use_gpu(device))
        self._fill = self._torch.gpu_array if self._on_gpu else host_array

    @property
    def title(self) -> str:
        found = {"NumPy": not self._on_gpu and np.__version__, "torch": self._torch and self._torch.VERSION}
        libraries = ", ".join(f"{name} {version}" for name, version in found.items() if version)
        if not self._on_gpu and not self._device.target.has("cpu"):
            libraries += " on the host; our times include the copies to and from the device"
        return f"{self._device.name}: {self._device.model}\n{libraries}"

    def _configs(self, product: Product) -> list[dict[str, int]]:
        return plan(product.call, device=self._device).configs[: self._sweep] if self._sweep else []

    def compile(self, products: list[Product]) -> None:
        """Compiles every kernel that the products need, side by side. Errors wait for their row's turn."""
        plans: dict[str, Plan] = {}
        for product in products:
            with contextlib.suppress(Error):
                for keywords in {}, *({"config": config} for config in self._configs(product)):
                    planned = plan(product.call | keywords, device=self._device)
                    plans.setdefault(planned.source, planned)

        def compile(planned: Plan) -> None:
            with contextlib.suppress(Error):
                planned.compile()

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for done, _ in enumerate(pool.map(compile, plans.values()), 1):
                show_progress("compiling:", done, len(plans))

    def check_device(self) -> None:
        """Raises if a kernel has faulted, after which no other can run in this process."""
        self._device.synchronize()

    def _fetch(self, array: Any, picks: Picks) -> Any:
        if isinstance(array, np.ndarray | np.generic):
            return picked(np.asarray(array), picks)
        return self._torch.fetch(array, picks)

    def _poison(self, call: Call) -> None:
        """With every bit set, a float of any type is NaN."""
        for out in call["out"]:
            (self._torch.bits(out) if self._on_gpu else out.view(f"i{out.itemsize}"))[...] = -1

    def _peers(self, product: Product) -> dict[str, Contender]:
        call, peers = product.call, dict[str, Contender]()
        groups = with_numpy.row_groups(group_ends(call), call["a"].shape[0]) if "offsets" in call else None
        if not self._on_gpu and with_numpy.serves(call):
            peers["NumPy"] = partial(with_numpy.peer, groups=groups)
        if self._torch:
            self._torch.set_up(call)
            peers["torch"] = self._torch.peer(groups, self._on_gpu)
            peers |= self._more_peers(call, self._on_gpu)
        return peers

    def _for_peer(self, name: str, call: Call) -> Call:
        """On the host, torch's tensors share the memory of NumPy's arrays."""
        return call if self._on_gpu or name == "NumPy" else mapped(call, self._torch.as_tensor)

    def _check(self, product: Product, ours: dict[str, Contender]) -> dict[str, Contender]:
        """Returns the peers that are right."""
        call = random_call(product, self._fill, coarse=True)
        reference = Reference(product, call, self._fetch)
        for name, contender in ours.items():
            self._poison(call)
            try:
                reference.check(contender(call))
            except WrongResult as error:
                raise WrongResult(f"{error}{'' if name == OURS else f' with {name}'}") from None
        peers = self._peers(product)
        for name, peer in list(peers.items()):
            self._poison(call)
            try:
                reference.check(peer(self._for_peer(name, call)), of_a_peer=True)
                if self._on_gpu:
                    with self._torch.never_waiting():
                        peer(call)
            except Exception as error:  # Each library has its own ways to refuse a type or a layout.
                self._warn(f"{product.label}: {name} is left out: {first_line(error)}")
                del peers[name]
        return peers

    def _timer(self, product: Product, peers: dict[str, Contender]) -> Callable[..., dict[str, float]]:
        """Takes contenders and a number of rounds, or None, and returns each one's microseconds."""
        if self._on_gpu:
            sets = self._torch.input_sets(partial(random_call, product, self._fill))
            return partial(self._torch.graph_microseconds, sets)
        call = random_call(product)

        def on_host(contenders: dict[str, Contender], rounds: int | None) -> dict[str, float]:
            calls = {
                name: partial(each, self._for_peer(name, call) if name in peers else call)
                for name, each in contenders.items()
            }
            return host_timing.microseconds(calls, rounds or host_timing.ROUNDS)

        return on_host

    def measure(self, product: Product, on_stage: Callable[[str], None]) -> Result:
        def ours(**keywords: Any) -> Contender:
            return lambda call: run(call | keywords, device=self._device)

        on_stage("checking")
        swept = {
            " ".join(f"{name}={value}" for name, value in config.items()): ours(config=config)
            for config in self._configs(product)
        }
        peers = self._check(product, {OURS: ours()} | swept)

        on_stage("timing")
        timer = self._timer(product, peers)
        rough = timer(swept, _ROUGH_ROUNDS) if swept else {}
        # The least of many rough times is mostly luck, so the leaders race again.
        finalists = {name: swept[name] for name in sorted(rough, key=rough.__getitem__)[:_FINALISTS]}
        times = timer(peers | {OURS: ours()} | finalists, self._rounds)
        return product.result(
            microseconds=times[OURS],
            peers={name: times[name] for name in peers},
            finalists={name: times[name] for name in finalists},
            configs=rough,
        )
