"""The library's products as functions of torch tensors. `torch.compile` traces all of this."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ..._arrays import dtype_name
from ..._core import KEYWORDS, Device
from ..._errors import DTypeError, EpilogueError, ShapeError, describe
from ..._trace import trace
from ._operators import OPERATORS
from ._recipe import join, split

Weights: TypeAlias = Tensor | Sequence[Tensor]

# What each function calls `a` and `b`.
_OPERAND_NAMES = {"gemm": ("a", "b"), "grouped_gemm": ("a", "weights"), "conv2d": ("x", "w")}


def gemm(a: Tensor, b: Weights, **keywords: Any) -> Any:
    """`tw.gemm` as a torch operator, with autocast. It takes every keyword but `out` and `stream`."""
    return run_operator("gemm", a, b, _checked(keywords), autocast=True)


def grouped_gemm(a: Tensor, weights: Weights, offsets: Tensor, **keywords: Any) -> Any:
    """`tw.grouped_gemm` as a torch operator, with autocast. It takes every keyword but `out` and `stream`."""
    return run_operator("grouped_gemm", a, weights, {"offsets": offsets, **_checked(keywords)}, autocast=True)


def conv2d(
    x: Tensor,
    w: Weights,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    **keywords: Any,
) -> Any:
    """`tw.conv2d` as a torch operator, with autocast. It takes every keyword but `out` and `stream`."""
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    return run_operator("conv2d", x, w, window | _checked(keywords), autocast=True)


def _checked(keywords: dict[str, Any]) -> dict[str, Any]:
    for name in keywords:
        if name not in KEYWORDS and name != "device":
            raise TypeError(f"got an unexpected keyword argument '{name}'")
    return keywords


def run_operator(function: str, a: Any, b: Any, keywords: dict[str, Any], *, autocast: bool) -> Any:
    a_name, b_name = _OPERAND_NAMES[function]
    weights = list(b) if isinstance(b, (tuple, list)) else [b]
    if len(weights) not in (1, 2):
        raise ShapeError(f"{b_name} holds {len(weights)} items; expected one, or a pair")
    operands = {
        "a": _operand(a, a_name, autocast),
        "b": [_operand(each, b_name, autocast) for each in weights],
    }
    keywords = operands | _as_literals(keywords, len(weights))
    arrays, numbers, recipe = split(keywords)
    if numbers and torch.jit.is_tracing():  # It cannot record a list of numbers.
        types = [torch.float64 if isinstance(each, float) else torch.int64 for each in numbers]
        scalars = [
            torch.full((), x, dtype=dtype, device="cpu") for x, dtype in zip(numbers, types, strict=True)
        ]
        arrays, numbers, recipe = split(join(arrays, scalars, recipe))
    outputs = OPERATORS[function](arrays, numbers or None, recipe)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _operand(value: Any, name: str, autocast: bool) -> Tensor:
    if not isinstance(value, torch.Tensor):
        raise DTypeError(f"{name} is {describe(value)}; expected a torch tensor")
    kind = value.device.type
    if autocast and value.dtype in (torch.float32, torch.float16, torch.bfloat16) and kind != "meta":
        return value.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else value
    return value


def _as_literals(keywords: dict[str, Any], weights: int) -> dict[str, Any]:
    """With text in place of a function, of types and of a device."""
    keywords = dict(keywords)
    args = {} if keywords.get("args") is None else keywords["args"]
    if not isinstance(args, dict) or not all(isinstance(name, str) and name.isidentifier() for name in args):
        raise EpilogueError(f"args is {describe(args)}; expected a dict from names to numbers and tensors")
    if callable(keywords.get("epilogue")):
        keywords["epilogue"] = trace(keywords["epilogue"], weights, args)
    if isinstance(keywords.get("device"), (torch.device, Device)):
        keywords["device"] = str(keywords["device"])
    if (dtypes := keywords.get("out_dtype")) is not None:
        keywords["out_dtype"] = [
            dtype_name(each) for each in (dtypes if isinstance(dtypes, (tuple, list)) else [dtypes])
        ]
        if None in keywords["out_dtype"]:
            raise DTypeError(f"out_dtype is {describe(dtypes)}; expected a type such as 'bf16'")
    return keywords
