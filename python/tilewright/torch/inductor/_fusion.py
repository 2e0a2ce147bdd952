"""The pass over Inductor's graph that hands each product to our kernel, or records why not."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph, Node

from ... import _core
from ..._arrays import dtype_name
from ..._errors import Error
from ..ops._recipe import join, parse
from ._kernel import allows_tf32
from ._nodes import Barriers, UnsupportedError, hint, hints, is_tensor, operation_name, tensor
from ._products import first_operand, is_product
from ._race import Race, graph_generation, retire_graphs
from ._report import Entry, record
from ._rewrite import Excerpt, recipe_of, replace
from ._search import Candidate, candidates


@functools.cache
def _version() -> str:
    digest = hashlib.sha256(_core.__version__.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


@dataclasses.dataclass(frozen=True)
class FuseProducts(CustomGraphPass):
    force: bool = False
    cpu_device: str = "cpu"
    # The user's own passes, whose place in Inductor's configuration this one takes.
    earlier: tuple[Any, ...] = ()

    def uuid(self) -> Any:
        """Part of the key of Inductor's cache; None turns that off."""
        others = [each.uuid() if isinstance(each, CustomGraphPass) else None for each in self.earlier]
        ours = _version(), graph_generation(), self.force, self.cpu_device
        return None if None in others else (*ours, *others)

    def __call__(self, graph: Graph) -> None:
        for earlier in self.earlier:
            earlier(graph)
        products, barriers = list(filter(is_product, graph.nodes)), Barriers(graph)
        if not (self.force or config.deterministic):
            self._compile_contenders(products, barriers)
        for node in products:
            if not node._erased:  # As the second of a pair is.
                record(self._settle(node, barriers))

    def _recipe(self, candidate: Candidate) -> str:
        return recipe_of(candidate.region, self.cpu_device if candidate.region.result.is_cpu else None)

    def _compile_contenders(self, products: list[Node], barriers: Barriers) -> None:
        """Compiles side by side what the races will need in turn. Faults are reported when they get there."""
        seen = set()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for node in products:
                with contextlib.suppress(UnsupportedError, Error):
                    for candidate in candidates(node, barriers):
                        recipe = self._recipe(candidate)
                        device = _device(candidate, recipe)
                        race = Race(candidate, recipe, device, _version())
                        if race.path in seen or race.stored_verdict() is not None:
                            break
                        seen.add(race.path)
                        pool.submit(_plan(candidate, recipe, device).compile)

    def _settle(self, node: Node, barriers: Barriers) -> Entry:
        """Fuses the first candidate that wins."""
        described = _describe(node)
        losses: list[Entry] = []
        try:
            for candidate in candidates(node, barriers):
                recipe = self._recipe(candidate)
                entry = self._try(candidate, recipe, described)
                if entry.fused:
                    replace(candidate.region, recipe)
                    notes = [f"with the epilogue {loss.epilogue}: {loss.reason}" for loss in losses]
                    return dataclasses.replace(
                        entry, reason="; ".join([entry.reason, *notes, *candidate.ends])
                    )
                losses.append(entry)
        except UnsupportedError as reason:
            losses.append(dataclasses.replace(described, reason=str(reason)))
        return losses[0]

    def _try(self, candidate: Candidate, recipe: str, described: Entry) -> Entry:
        if config.deterministic and not self.force:
            raise UnsupportedError("in deterministic mode nothing is chosen by timing")
        operation = " and ".join(operation_name(product.node) for product in candidate.region.products)
        entry = functools.partial(
            dataclasses.replace, described, operation=operation, epilogue=parse(recipe)["epilogue"]
        )
        try:
            device = _device(candidate, recipe)
            if self.force:
                _plan(candidate, recipe, device)
                return entry(fused=True, reason="forced")
            race = Race(candidate, recipe, device, _version())
            if race.stored_verdict() is None:
                _plan(candidate, recipe, device).compile()
            won, ours, theirs, is_noisy = race.verdict()
        except (Error, torch.OutOfMemoryError) as error:
            reason = str(error).partition("\n")[0]
            if isinstance(error, RuntimeError | OSError):  # A fault of the machine, not of the product.
                warnings.warn(f"tilewright leaves products to Inductor: {reason}", stacklevel=1)
                retire_graphs()
            return entry(reason=reason)
        rival = "Inductor" if candidate.rival is candidate.region else "Inductor's bare product"
        reason = f"{'won' if won else 'no clear win'}, {ours:.1f} us against {theirs:.1f} us for {rival}"
        reason += ", in a noisy race that the next process runs again" if is_noisy else ""
        return entry(fused=won, reason=reason, microseconds=ours, inductor_microseconds=theirs)


def _describe(node: Node) -> Entry:
    if not (is_tensor(node) and is_tensor(first_operand(node))):
        return Entry(operation_name(node), (), "", "", fused=False, reason="")
    a, result = tensor(first_operand(node)), tensor(node)
    shape = tuple(-1 if hint(size) is None else int(hint(size)) for size in (*result.shape, a.shape[-1]))
    dtype = dtype_name(a.dtype) or str(a.dtype).removeprefix("torch.")
    return Entry(operation_name(node), shape, dtype, str(a.device), fused=False, reason="")


def _device(candidate: Candidate, recipe: str) -> _core.Device:
    device = candidate.region.result.device
    if device.type not in ("cpu", "cuda", "xpu"):
        raise UnsupportedError(f"{device.type} tensors are not supported")
    return _core.Device(parse(recipe).get("device", device))


def _plan(candidate: Candidate, recipe: str, device: _core.Device) -> _core.Plan:
    """Raises whatever the kernel's first call would raise over its arguments."""

    def spec(value: torch.Tensor) -> _core.Spec:
        return _core.Spec(hints(value.shape), value.dtype, strides=hints(value.stride()))

    inputs = Excerpt(candidate.region).kernel_inputs(recipe)
    keywords = join(map(spec, inputs), (), recipe)
    keywords.update(device=device, tf32=allows_tf32(inputs[0]))
    keywords["out_dtype"] = tuple("i8" if name == "boolean" else name for name in keywords["out_dtype"])
    return _core.plan(**keywords)
