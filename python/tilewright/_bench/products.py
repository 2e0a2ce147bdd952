"""The products of a list, as calls: the keywords of `gemm` and its like, with the operands among them."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from .._core import Plan, Spec, per_group
from .report import Result

Call = dict[str, Any]
Contender = Callable[[Call], list[Any]]  # Returns the outputs.


def mapped(value: Any, function: Callable[[Any], Any], *, into_groups: bool = True) -> Any:
    """A call, or a part of one, with `function` of each array or Spec in its place."""
    if isinstance(value, dict):
        return {name: mapped(each, function, into_groups=into_groups) for name, each in value.items()}
    if isinstance(value, list):
        return [mapped(each, function, into_groups=into_groups) for each in value]
    if isinstance(value, per_group):
        return per_group(function(value.array)) if into_groups else function(value)
    return function(value) if hasattr(value, "shape") else value


def arrays_of(call: Call) -> list[Any]:
    found: list[Any] = []
    mapped(call, lambda array: found.append(array) or array)  # type: ignore[func-returns-value]
    return found


def run(call: Call, **keywords: Any) -> list[Any]:
    keywords |= call
    a, b = keywords.pop("a"), keywords.pop("b")
    if "offsets" in call:
        _core.grouped_gemm(a, b, **keywords)
    else:
        (_core.conv2d if "stride" in call else _core.gemm)(a, b, **keywords)
    return list(call["out"])


def plan(call: Call, **keywords: Any) -> Plan:
    keywords |= call
    a, b = keywords.pop("a"), keywords.pop("b")
    if "offsets" in call:
        return _core.plan_grouped(a, b, **keywords)
    return (_core.plan_conv2d if "stride" in call else _core.plan)(a, b, **keywords)


def spans(call: Call) -> list[int]:
    """The height and width that a convolution's filter covers."""
    return [
        step * (taps - 1) + 1 for step, taps in zip(call["dilation"], call["b"][0].shape[2:], strict=True)
    ]


def paddings(call: Call) -> list[tuple[int, int]]:
    """Before and after, for a convolution's height and width."""
    if call["padding"] == "same":
        return [((span - 1) // 2, span // 2) for span in spans(call)]
    return [(each, each) for each in call["padding"]]


@dataclass(frozen=True)
class Product:
    name: str
    origin: str  # Its file and line.
    call: Call  # Of Specs.
    kind: str = ""
    is_drawn: bool = False

    @property
    def sizes(self) -> tuple[int, int, int]:
        """M, which counts the rows of a whole batch, N and K."""
        a, b = self.call["a"].shape, self.call["b"][0].shape
        if "stride" in self.call:
            axes = zip(a[-2:], paddings(self.call), spans(self.call), self.call["stride"], strict=True)
            pixels = math.prod((size + sum(padding) - span) // step + 1 for size, padding, span, step in axes)
            return math.prod(a[:-3]) * pixels, b[0], math.prod(b[1:])
        batch = () if "offsets" in self.call else np.broadcast_shapes(a[:-2], b[:-2])
        return math.prod(batch + a[-2:-1]), b[-1] if len(b) > 1 else 1, a[-1]

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.sizes) * len(self.call["b"])

    @property
    def label(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.sizes))}".strip()

    @property
    def group(self) -> str:
        marks = {"offsets": "grouped", "stride": "conv", "epilogue": "fused"}
        words = [self.call["a"].dtype, *(mark for key, mark in marks.items() if key in self.call)]
        return self.kind or " ".join(words)

    def result(self, **fields: Any) -> Result:
        return Result(self.label, self.group, self.flops, m=self.sizes[0], is_drawn=self.is_drawn, **fields)


def extent(spec: Spec) -> int:
    """The elements from the first to the last."""
    steps = zip(spec.shape, spec.strides, strict=True)
    return 1 + sum(max(size - 1, 0) * abs(stride) for size, stride in steps)


def read_products(path: str | os.PathLike[str]) -> list[Product]:
    products = []
    for origin, call in _core.read_list(path):
        call["out_dtype"] = [out.dtype for out in call["out"]]  # `out` alone cannot ask for integers.
        name = re.search(r", line \d+ \((.*)\)$", origin, re.DOTALL)
        products.append(Product(" ".join(name[1].split()) if name else "", origin, call))
    return products


def built_in_products(device: _core.Device) -> list[Product]:
    return read_products(Path(__file__).with_name("cpu.csv" if device.target.has("cpu") else "gpu.csv"))
