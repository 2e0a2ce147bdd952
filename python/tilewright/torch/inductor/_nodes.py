"""Facts about the nodes of Inductor's graph. Asking for one never adds a guard on a symbolic size.

Throughout this package, `<` on nodes is their order in the graph.
"""

import operator
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch._inductor.lowering import fallbacks, lowerings
from torch._inductor.pattern_matcher import is_mutation_op
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten

Shape: TypeAlias = Sequence[Any]  # Of integers and SymInts.

RESHAPES = {aten.reshape.default, aten.view.default, aten._unsafe_view.default}

# These have lowerings, but run as a library's kernel or a template.
_LIBRARY_OPERATIONS = {
    "mm",
    "addmm",
    "bmm",
    "baddbmm",
    "_int_mm",
    "_scaled_mm",
    "_scaled_mm_v2",
    "convolution",
}


class UnsupportedError(Exception):
    """Work that stays with Inductor. The message is the reason, for the report."""


def is_tensor(node: Any) -> bool:
    return isinstance(node, Node) and isinstance(node.meta.get("val"), torch.Tensor)


def tensor(node: Node) -> torch.Tensor:
    """The fake tensor that describes `node`."""
    if not is_tensor(node):
        raise UnsupportedError(f"{node} is not a tensor")
    return node.meta["val"]


def operation_name(node: Node) -> str:
    return str(getattr(getattr(node.target, "overloadpacket", node.target), "__name__", node.target))


def arguments(node: Node) -> dict[str, Any]:
    """An operator's arguments by name, defaults included."""
    parameters = node.target._schema.arguments
    positional = {parameter.name: value for parameter, value in zip(parameters, node.args, strict=False)}
    return {**{each.name: each.default_value for each in parameters}, **positional, **node.kwargs}


def hint(size: Any) -> Any:
    """The value that a symbolic number has in the call being compiled; None if it depends on data."""
    return size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) else size


def hints(sizes: Shape) -> tuple[int, ...]:
    values = tuple(map(hint, sizes))
    if None in values:
        raise UnsupportedError("a size depends on the data")
    return tuple(map(int, values))


def same_size(first: Any, second: Any) -> bool:
    return bool(statically_known_true(first == second))


def same_shape(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and all(map(same_size, first, second))


def all_ones(shape: Shape) -> bool:
    return all(same_size(size, 1) for size in shape)


def is_contiguous(value: torch.Tensor) -> bool:
    expected = 1
    for size, stride in zip(reversed(value.shape), reversed(value.stride()), strict=True):
        if not (same_size(size, 1) or same_size(stride, expected)):
            return False
        expected = expected * size
    return True


def is_view(node: Node) -> bool:
    return node.target in RESHAPES or getattr(node.target, "is_view", False)


def base_of(node: Node) -> Node:
    """The node that computes what `node` shows."""
    while is_view(node) or node.target is operator.getitem:
        node = node.args[0]
    return node


def consumers(node: Node) -> Iterator[Node]:
    """The users of `node` and of its views."""
    for user in node.users:
        yield from consumers(user) if is_view(user) or user.target is operator.getitem else [user]


def is_generated(node: Node) -> bool:
    """Whether Inductor writes this node's loop itself, and so can merge pointwise neighbours into it."""
    return (
        getattr(node.target, "namespace", None) in ("aten", "prims")
        and node.target in lowerings
        and node.target not in fallbacks
        and operation_name(node) not in _LIBRARY_OPERATIONS
    )


class Barriers:
    """The points of a graph that no read may be moved across."""

    def __init__(self, graph: torch.fx.Graph) -> None:
        self._mutations = list(filter(_mutates, graph.nodes))

    def can_merge(self, first: Node, second: Node) -> bool:
        """Whether nothing is written in place between the two, and they are meant for the same stream."""
        return bisect_left(self._mutations, first) == bisect_left(self._mutations, second) and all(
            first.meta.get("custom", {}).get(key) == second.meta.get("custom", {}).get(key)
            for key in ("stream", "mempool")
        )


def _mutates(node: Node) -> bool:
    if schema := getattr(node.target, "_schema", None):
        return bool(schema.is_mutable or node.is_impure(impure_random=False))
    if isinstance(node.target, torch._ops.HigherOrderOperator):  # It may hold a graph that does.
        return True
    return node.op == "call_function" and bool(is_mutation_op(node))
