"""Computes an epilogue with an array library's own functions.

The text has passed the library's own parser, and is nearly Python. It is walked, never executed.
"""

import ast
import functools
import keyword
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
REDUCTIONS = ("sum", "amax", "amin")
_DISGUISE = "é"  # No name of the language has it.


class Output(NamedTuple):
    value: ast.expr
    reduction: str | None = None
    axis: Any = None


def _as_python(match: re.Match[str]) -> str:
    word = match[0]
    if word[0] in ".0123456789":
        digits = word.replace("_", "")
        return str(int(digits)) if digits.isdigit() else digits
    return word + _DISGUISE if keyword.iskeyword(word) and word not in ("True", "False", "None") else word


@functools.cache
def _python_source(text: str) -> str:
    """Unlike Python, the language takes any indentation, empty statements, 007, and `lambda` as a name."""
    lines = re.split(r"[;\n]", re.sub(r"[\w.]+", _as_python, re.sub(r"#.*", "", text)))
    return "\n".join(" ".join(line.split()) for line in lines)


def text_of(node: ast.expr, text: str) -> str:
    """The part of `text` that `node` came from, on one line. `ast.unparse` overflows on a long sum."""
    return str(ast.get_source_segment(_python_source(text), node)).replace(_DISGUISE, "").replace("\n", " ")


def _statements(text: str) -> list[Any]:
    module = ast.parse(_python_source(text))
    for node in ast.walk(module):
        if isinstance(node, ast.Name):
            node.id = node.id.removesuffix(_DISGUISE)
    return module.body


@functools.cache
def parse(text: str) -> tuple[list[tuple[str, ast.expr]], list[Output]]:
    """The assignments and the outputs. The name of a reduction stands for the values that it reduces."""
    statements = _statements(text)
    named: dict[str, Output] = {}

    def read(node: ast.expr) -> Output:
        match node:
            case ast.UnaryOp(ast.UAdd(), operand):
                return read(operand)
            case ast.Name(name) if name in named:
                return named[name]._replace(value=node)
            case ast.Call(ast.Name(name), args, keywords) if name in REDUCTIONS:
                given = dict(zip(("input", "axis"), args, strict=False))
                given |= {str(each.arg): each.value for each in keywords}
                return Output(given["input"], name, ast.literal_eval(given.get("axis", "None")))
        return Output(node)

    assignments = []
    for statement in statements[:-1]:
        name = statement.targets[0].id
        named[name] = read(statement.value)
        assignments.append((name, named[name].value))
    last = statements[-1].value
    return assignments, list(map(read, last.elts if isinstance(last, ast.Tuple) else [last]))


def walk_epilogue(
    text: str,
    values: Mapping[str, Any],
    functions: Mapping[str, Callable[..., Any]],
    as_array: Callable[[Any], Any],
    expand: Callable[[Any], Any],
) -> list[Any]:
    """The outputs. `as_array` gives a value the product's type, and `expand` gives an array its shape."""

    def walk(node: ast.expr) -> Any:
        match node:
            case ast.Constant(str() | None as word):
                return word
            case ast.Constant(number):
                return as_array(number)
            case ast.Name(name):
                return names[name] if name in names else as_array({"inf": math.inf, "nan": math.nan}[name])
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](walk(operand))
            case ast.BinOp():
                return walk_chain(node)
            case ast.Compare(left, ops, others):
                sides = [walk(each) for each in (left, *others)]
                holds = [_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops)]
                return as_array(functools.reduce(operator.and_, holds))
            case ast.Call(ast.Name(name), args, keywords):
                return functions[name](*map(walk, args), **{str(k.arg): walk(k.value) for k in keywords})
        raise AssertionError(f"the parser accepted {ast.unparse(node)}")

    def walk_chain(node: ast.expr) -> Any:
        """A loop, since the limit on nesting does not bound `a + b + c + ...`."""
        steps = []
        while isinstance(node, ast.BinOp):
            steps.append(node)
            node = node.left
        value = walk(node)
        for step in reversed(steps):
            value = _OPERATORS[type(step.op)](value, walk(step.right))
        return value

    def finish(output: Output) -> Any:
        whole = expand(walk(output.value))
        return whole if output.reduction is None else functions[output.reduction](whole, output.axis)

    names = {name: as_array(value) for name, value in values.items()}
    assignments, outputs = parse(text)
    for name, value in assignments:
        names[name] = walk(value)
    return list(map(finish, outputs))
