"""An epilogue's typed graph, as the library's parser makes it, and its evaluation with other functions."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ._core import epilogue_graph

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Node(NamedTuple):
    operation: str  # "name", "literal", a key of the tables above, or a function of the language.
    operands: tuple[int, ...]  # Positions of earlier nodes.
    is_integer: bool
    value: Any  # The name, the literal's number, or the cast's type.


class Output(NamedTuple):
    node: int
    reduction: str | None
    axes: tuple[int, ...]  # None of them stands for all.


class Graph(NamedTuple):
    nodes: list[Node]
    outputs: list[Output]


def product_names(weights: int) -> list[str]:
    return ["acc"] if weights == 1 else [f"acc{index}" for index in range(weights)]


@functools.lru_cache(1024)
def graph_of(text: str, names: tuple[str, ...], integers: tuple[str, ...] = ()) -> Graph:
    """`names` holds those of the products and the arguments, and `integers` those that are not floats."""
    products = product_names(2 if "acc1" in names else 1)
    args = {name: int if name in integers else float for name in names if name not in products}
    nodes, outputs = epilogue_graph(text, "i8" if products[0] in integers else "f64", len(products), args)

    def named(node: Node) -> Node:
        if node.operation == "acc":
            return node._replace(operation="name", value=products[node.value])
        return node._replace(operation="name") if node.operation == "argument" else node

    return Graph(
        [named(Node(*node)) for node in nodes], [Output(node, fold, axes) for node, _, fold, axes in outputs]
    )


def compute(
    nodes: Sequence[Node],
    values: Mapping[str, Any],
    functions: Mapping[str, Callable[..., Any]],
    convert: Callable[[Any, bool], Any],
) -> list[Any]:
    """Each node's value. `convert` makes a number or an array an array of floats or, given True, of int64."""
    results: list[Any] = []
    # As in the kernels, a product of integers that becomes a float is rounded, even if int64 would wrap.
    rounded_products: dict[int, Any] = {}

    def read(index: int, as_integer: bool) -> Any:
        return convert(
            results[index] if as_integer else rounded_products.get(index, results[index]), as_integer
        )

    for operation, operands, is_integer, value in nodes:
        if operation in ("name", "literal"):
            result = convert(values[value] if operation == "name" else value, is_integer)
        elif operation == "cast":
            result = functions["cast"](read(operands[0], is_integer and nodes[operands[0]].is_integer), value)
        elif operation == "where":
            result = functions["where"](
                results[operands[0]], *(read(each, is_integer) for each in operands[1:])
            )
        else:
            exact = is_integer and all(nodes[each].is_integer for each in operands)
            function = OPERATORS.get(operation) or COMPARISONS.get(operation) or functions[operation]
            result = function(*(read(each, exact) for each in operands))
            if operation == "*" and exact:
                rounded_products[len(results)] = function(*(read(each, False) for each in operands))
        results.append(result)
    return results
