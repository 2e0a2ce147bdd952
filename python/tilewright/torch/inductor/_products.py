"""Reads the graph's kinds of matrix product as one: `alpha * scales * (a @ b) + beta * bias`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from ._nodes import UnsupportedError, all_ones, arguments, hints, operation_name, same_shape, tensor

# The names of the two operands in each operator's schema.
_OPERANDS = {
    "mm": ("self", "mat2"),
    "bmm": ("self", "mat2"),
    "addmm": ("mat1", "mat2"),
    "baddbmm": ("batch1", "batch2"),
    "_int_mm": ("self", "mat2"),
    "_scaled_mm": ("self", "mat2"),
    "_scaled_mm_v2": ("self", "mat2"),
}
# What Inductor's freezing makes of a linear layer on the CPU.
_PACKED = {"_linear_pointwise", "_mkl_linear"}

FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
FLOAT8S = (torch.float8_e4m3fn, torch.float8_e5m2)


@dataclass(frozen=True)
class Product:
    node: Node
    a: Node
    b: Node
    scales: tuple[Node, ...] = ()
    bias: Node | None = None
    alpha: Any = 1
    beta: Any = 1


def is_product(node: Node) -> bool:
    namespace, name = getattr(node.target, "namespace", None), operation_name(node)
    return name in (_OPERANDS if namespace == "aten" else _PACKED if namespace in ("mkl", "mkldnn") else ())


def first_operand(node: Node) -> Node:
    names = _OPERANDS.get(operation_name(node))
    return arguments(node)[names[0]] if names else node.args[0]


def read_product(node: Node) -> Product:
    name = operation_name(node)
    if name in _PACKED:
        raise UnsupportedError("freezing has packed its weights for another library")
    given = arguments(node)
    a, b = (given[operand] for operand in _OPERANDS[name])
    is_scaled = name.startswith("_scaled")
    for each, allowed in (a, FLOAT8S if is_scaled else FLOATS), (b, FLOATS + FLOAT8S), (node, FLOATS):
        if tensor(each).dtype not in allowed:
            raise UnsupportedError(f"it {'gives' if each is node else 'takes'} {tensor(each).dtype}")
        if 0 in hints(tensor(each).shape):
            raise UnsupportedError("it is empty")
    if is_scaled:
        return Product(node, a, b, _scales(given, tensor(node)), given["bias"])
    if "beta" not in given:
        return Product(node, a, b)
    alpha, beta = given["alpha"], given["beta"]
    # A zero factor hides a NaN, in torch, so its value must be known.
    if isinstance(alpha, Node) or isinstance(beta, Node) or alpha == 0:
        raise UnsupportedError("its alpha is zero, or a factor is symbolic")
    return Product(node, a, b, (), given["self"] if beta else None, alpha, beta)


def _scales(given: dict[str, Any], result: torch.Tensor) -> tuple[Node, Node]:
    scale_a, scale_b = given["scale_a"], given["scale_b"]
    if given.get("scale_result") is not None:
        raise UnsupportedError("it has a scale_result")
    if "recipe_a" in given:
        kinds = torch.nn.functional.ScalingType
        plain = ([kinds.TensorWise.value], [kinds.RowWise.value])
        if any(list(given[recipe]) not in plain for recipe in ("recipe_a", "recipe_b")):
            raise UnsupportedError("it is scaled by blocks")
        if any([*given["swizzle_a"], *given["swizzle_b"]]) or given["contraction_dim"]:
            raise UnsupportedError("it has swizzled scales or a contraction_dim")
        (scale_a,), (scale_b,) = scale_a, scale_b
    rows, columns = result.shape
    for scale, shape in (tensor(scale_a), (rows, 1)), (tensor(scale_b), (1, columns)):
        if scale.dtype != torch.float32 or not (all_ones(scale.shape) or same_shape(scale.shape, shape)):
            raise UnsupportedError("it is scaled by blocks")
    return scale_a, scale_b
