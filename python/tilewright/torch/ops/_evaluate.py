"""Computes an epilogue with torch's operators, so that autograd can differentiate it."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..._arrays import COMMON_NAMES, dtype_name, numpy_dtype
from ..._walk import REDUCTIONS, parse, text_of, walk_epilogue


def torch_dtype(name: Any) -> torch.dtype:
    return getattr(torch, COMMON_NAMES[str(dtype_name(name))])


def rounded_number(number: float, dtype: torch.dtype) -> float:
    """Beyond the type's range it becomes an infinity, where torch would raise."""
    with np.errstate(over="ignore"):
        return float(numpy_dtype(str(dtype_name(dtype))).type(float(number)))


def _cast(input: torch.Tensor, dtype: str) -> torch.Tensor:
    """A gradient passes through the rounding to a float, unless that saturates."""
    target = torch_dtype(dtype)
    if target is torch.bool:
        return (input != 0).to(input.dtype)
    if not target.is_floating_point:
        limits = torch.iinfo(target)
        return input.detach().nan_to_num().round().clamp(limits.min, limits.max)
    if target.itemsize > 1:
        return input.to(target).to(input.dtype)
    input = input.clamp(torch.finfo(target).min, torch.finfo(target).max)
    return input + (input.to(target).to(input.dtype) - input).detach()


def _reduction(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda input, axis: function(input, () if axis is None else axis)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(functional, name) for name in ("relu", "silu", "hardswish")},
    **{
        name: getattr(torch, name)
        for name in ("sigmoid", "tanh", "erf", "exp", "log", "sqrt", "rsqrt", "abs")
    },
    "minimum": torch.minimum,
    "maximum": torch.maximum,
    "gelu": lambda input, approximate="none": functional.gelu(input, approximate=approximate),
    "gelu_tanh": lambda input: functional.gelu(input, approximate="tanh"),
    "leaky_relu": lambda input, negative_slope=0.01: torch.where(input > 0, input, input * negative_slope),
    "clamp": lambda input, min=None, max=None: input if min is max is None else input.clamp(min, max),
    "where": lambda condition, input, other: torch.where(condition != 0, input, other),
    "cast": _cast,
    **{name: _reduction(getattr(torch, name)) for name in REDUCTIONS},
}


def only_adds_to(text: str, names: list[str]) -> bool:
    """Whether no gradient of the epilogue depends on the values with these names."""

    def is_sum(node: ast.expr) -> bool:
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            if not is_sum(node.right):
                return False
            node = node.left
        inside = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
        return isinstance(node, ast.Name) or set(names).isdisjoint(inside)

    assignments, outputs = parse(text)
    return not assignments and all(is_sum(each.value) and each.reduction in (None, "sum") for each in outputs)


def without_reductions(text: str) -> tuple[str, list[bool]]:
    """The epilogue with each reduction's values in its place, and which outputs those are."""
    assignments, outputs = parse(text)
    lines = [f"{name} = {text_of(value, text)}" for name, value in assignments]
    # A cast inside a reduction does not set the output's type.
    values = [("({}) + 0" if each.reduction else "{}").format(text_of(each.value, text)) for each in outputs]
    lines.append(", ".join(values))
    return "\n".join(lines), [each.reduction is not None for each in outputs]


def evaluate(
    text: str, values: dict[str, Any], product: torch.Tensor, rows: torch.Tensor | None = None
) -> list[torch.Tensor]:
    """The outputs, in the type of `product`, whose shape they have unless they are reductions."""

    def as_tensor(value: Any) -> torch.Tensor:
        if isinstance(value, torch.Tensor):
            return value.to(product)
        is_rounded = isinstance(value, int | float) and product.is_floating_point()
        return product.new_full((), rounded_number(value, product.dtype) if is_rounded else value)

    if rows is None:
        return walk_epilogue(text, values, _FUNCTIONS, as_tensor, lambda tensor: tensor.expand(product.shape))

    def of_rows(name: str, neutral: float) -> Callable[..., Any]:
        return lambda input, axis: _FUNCTIONS[name](torch.where(rows, input, neutral), axis)

    functions = _FUNCTIONS | {"amax": of_rows("amax", -torch.inf), "amin": of_rows("amin", torch.inf)}
    return walk_epilogue(
        text, values, functions, as_tensor, lambda x: torch.where(rows, x.expand(product.shape), 0)
    )
