"""Computes an epilogue with torch's operators, so that autograd can differentiate it."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..._arrays import COMMON_NAMES, dtype_name, numpy_dtype
from ..._graph import Graph, compute, graph_of


def torch_dtype(name: Any) -> torch.dtype:
    return getattr(torch, COMMON_NAMES[str(dtype_name(name))])


def rounded_number(number: float, dtype: torch.dtype) -> float:
    """Beyond the type's range it becomes an infinity, where torch would raise."""
    with np.errstate(over="ignore"):
        return float(numpy_dtype(str(dtype_name(dtype))).type(float(number)))


def _cast(input: Tensor, dtype: str) -> Tensor:
    """A gradient passes through the rounding to a float, unless that saturates."""
    target = torch_dtype(dtype)
    if target is torch.bool:
        return input != 0
    if not target.is_floating_point:
        limits = torch.iinfo(target)
        if input.is_floating_point():  # The conversion must not overflow, so the largest values go around it.
            whole = input.detach().float() if input.itemsize < 4 else input.detach()
            whole = whole.nan_to_num().round().clamp(min=-(2.0**63))
            input = torch.where(whole < 2.0**63, whole.long(), limits.max)
        return input.clamp(limits.min, limits.max)
    if target.itemsize > 1:
        return input.to(target).to(input.dtype)
    input = input.clamp(torch.finfo(target).min, torch.finfo(target).max)
    return input + (input.to(target).to(input.dtype) - input).detach()


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(functional, name) for name in ("relu", "silu", "hardswish", "gelu")},
    **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "erf", "exp", "log", "sqrt", "rsqrt")},
    **{name: getattr(torch, name) for name in ("abs", "minimum", "maximum")},
    "gelu_tanh": lambda input: functional.gelu(input, approximate="tanh"),
    "leaky_relu": lambda input, negative_slope: torch.where(input > 0, input, input * negative_slope),
    "where": lambda condition, input, other: torch.where(condition.bool(), input, other),
    "cast": _cast,
}


def only_adds_to(graph: Graph, names: Collection[str]) -> bool:
    """Whether no derivative of the epilogue depends on the values with these names."""
    depends: list[bool] = []
    for node in graph.nodes:
        depends.append(
            any(depends[each] for each in node.operands) or (node.operation == "name" and node.value in names)
        )
        if depends[-1] and node.operation not in ("name", "+", "-", "negate"):
            return False
    return all(output.reduction in (None, "sum") or not depends[output.node] for output in graph.outputs)


def is_integer(value: Any) -> bool:
    return (
        not value.is_floating_point() if isinstance(value, Tensor) else isinstance(value, int | torch.SymInt)
    )


def evaluate(text: str, values: dict[str, Any], product: Tensor, rows: Tensor | None = None) -> list[Tensor]:
    """The outputs, before they are rounded to their types.

    They have the shape of `product`, unless they are reductions, and floats have its type, if it is one.
    Where the mask `rows` is false, outputs are 0 and reductions see nothing.
    """
    real = product.dtype if product.is_floating_point() else torch.float32

    def convert(value: Any, as_integer: bool) -> Tensor:
        dtype = torch.int64 if as_integer else real
        if isinstance(value, Tensor):
            return value.to(product.device, dtype)
        is_rounded = isinstance(value, int | float) and not as_integer
        return product.new_full((), rounded_number(value, real) if is_rounded else value, dtype=dtype)

    graph = graph_of(text, tuple(values), tuple(name for name, value in values.items() if is_integer(value)))
    results, outputs = compute(graph.nodes, values, _FUNCTIONS, convert), []
    for node, reduction, axes in graph.outputs:
        output = convert(results[node], graph.nodes[node].is_integer).expand(product.shape)
        if rows is not None:
            output = torch.where(rows, output, _neutral(reduction, output))
        outputs.append(getattr(torch, reduction)(output, axes) if reduction else output)
    return outputs


def _neutral(reduction: str | None, values: Tensor) -> Any:
    highest = torch.inf if values.is_floating_point() else torch.iinfo(values.dtype).max
    return {"amax": -highest, "amin": highest}.get(str(reduction), 0)
