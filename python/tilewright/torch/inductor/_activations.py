"""Finds GELU and SiLU in their decomposed forms, since the language's own are much cheaper."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ... import _functions as tw
from ..._graph import Node, compute, graph_of
from ..._trace import Traced, _text_of

_DEEPEST = 9
_FORMS = [
    ("gelu", f"0.5 * acc * (1 + erf(acc * {math.sqrt(0.5)}))"),
    ("gelu_tanh", f"0.5 * acc * (1 + tanh({math.sqrt(2 / math.pi)} * (acc + 0.044715 * acc * acc * acc)))"),
    ("silu", "acc * sigmoid(acc)"),
    ("silu", "acc / (1 + exp(-acc))"),
]


def with_activations(text: str, names: Sequence[str]) -> str:
    """The same epilogue, with a call in place of each decomposed activation."""
    nodes, outputs = graph_of(text, tuple(names))
    nodes = [_recognised(nodes, index) for index in range(len(nodes))]
    values = compute(nodes, {name: Traced(name) for name in names}, vars(tw), _as_traced)
    return _text_of([values[output.node] for output in outputs], [])


def _as_traced(value: Any, _: bool) -> Traced:
    return value if isinstance(value, Traced) else Traced(repr(value))


def _recognised(nodes: Sequence[Node], index: int) -> Node:
    if nodes[index].operation in ("*", "divide"):
        for x in _factors(nodes, index, 2):
            if function := _KNOWN.get(_normal_form(nodes, index, x, _DEEPEST)):
                return Node(function, (x,), is_integer=False, value=None)
    return nodes[index]


def _factors(nodes: Sequence[Node], index: int, depth: int) -> Iterator[int]:
    for operand in nodes[index].operands:
        yield operand
        if depth > 1 and nodes[operand].operation == "*":
            yield from _factors(nodes, operand, depth - 1)


def _normal_form(nodes: Sequence[Node], index: int, x: int, depth: int) -> Any:
    """The same for functions of node `x` that differ only in the order of sums and products."""
    operation, operands, _, value = nodes[index]
    if index == x:
        return "x"
    if operation == "literal":
        return f"{value:.13g}"
    if not operands or depth == 0:
        return None
    forms = [_normal_form(nodes, operand, x, depth - 1) for operand in operands]
    if operation == "divide" and nodes[operands[1]].operation == "literal" and nodes[operands[1]].value:
        operation, forms[1] = "*", f"{1 / nodes[operands[1]].value:.13g}"
    if operation not in ("+", "*"):
        return operation, *forms
    terms = [term for form in forms for term in (form[1:] if form and form[0] == operation else [form])]
    return operation, *sorted(terms, key=repr)


def _form_of(text: str) -> Any:
    nodes, (output,) = graph_of(text, ("acc",))
    x = next(index for index, node in enumerate(nodes) if node.operation == "name")
    return _normal_form(nodes, output.node, x, _DEEPEST)


_KNOWN = {_form_of(text): function for function, text in _FORMS}
