"""Each pointwise operator of Inductor's graph, in the epilogue language. Booleans are 1 or 0."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import config
from torch.fx import Node

from ... import _functions as tw
from ..._trace import Traced
from ..ops._evaluate import rounded_number
from ._nodes import RESHAPES, UnsupportedError, arguments, aten, is_tensor, operation_name, tensor
from ._products import FLOAT8S, FLOATS

prims = torch.ops.prims

Value = Any  # A Traced, or a float.


def _power(x: Traced, exponent: Value) -> Value:
    forms: dict[float, Callable[[], Value]] = {
        1: lambda: x,
        2: lambda: x * x,
        3: lambda: x * x * x,
        0.5: lambda: tw.sqrt(x),
        -0.5: lambda: tw.rsqrt(x),
        -1: lambda: 1.0 / x,
        -2: lambda: 1.0 / (x * x),
    }
    if isinstance(exponent, Traced) or exponent not in forms:
        raise UnsupportedError("pow with this exponent is not in the epilogue language")
    return forms[exponent]()


def _divide(x: Value, y: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode:
        raise UnsupportedError("division with rounding is not in the epilogue language")
    return x / y


def scaled(factor: Value, x: Value) -> Value:
    return x if not isinstance(factor, Traced) and factor == 1 else factor * x


# Each takes the operator's arguments in the order of its schema.
_ARITHMETIC: dict[str, Callable[..., Value]] = {
    "add": lambda x, y, alpha=1: x + scaled(alpha, y),
    "sub": lambda x, y, alpha=1: x - scaled(alpha, y),
    "rsub": lambda x, y, alpha=1: y - scaled(alpha, x),
    "mul": operator.mul,
    "div": _divide,
    "neg": operator.neg,
    "reciprocal": lambda x: 1.0 / x,
    "pow": _power,
    "fma": lambda x, y, z: x * y + z,
    "addcmul": lambda x, y, z, value=1: x + scaled(value, y * z),
    "addcdiv": lambda x, y, z, value=1: x + scaled(value, y / z),
    "clamp_min": tw.maximum,
    "clamp_max": tw.minimum,
    **{name: getattr(tw, name) for name in ("abs", "erf", "exp", "log", "sqrt", "rsqrt", "tanh", "sigmoid")},
    **{name: getattr(tw, name) for name in ("relu", "gelu", "silu", "minimum", "maximum", "clamp")},
}
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_LOGIC: dict[str, Callable[..., Value]] = {
    "logical_not": lambda x: x == 0,
    "logical_and": lambda x, y: (x != 0) * (y != 0),
    "logical_or": lambda x, y: tw.maximum(x != 0, y != 0),
    "logical_xor": lambda x, y: (x != 0) != (y != 0),
    "bitwise_not": lambda x: x == 0,
    "bitwise_and": operator.mul,
    "bitwise_or": tw.maximum,
    "bitwise_xor": operator.ne,
    "isnan": lambda x: x != x,
}
_NAMES = {*_ARITHMETIC, *_COMPARISONS, *_LOGIC, "where"}

CAST = prims.convert_element_type.default
COPIES = {CAST, aten.clone.default}


def is_translatable(node: Node) -> bool:
    """Whether the operator is known; `translate` may still refuse its types or arguments."""
    return node.target in COPIES or (
        getattr(node.target, "namespace", None) in ("aten", "prims")
        and operation_name(node) in _NAMES
        and not node.target._schema.is_mutable
    )


def literal(number: float) -> Traced:
    return Traced(repr(float(number)))


def _fill_value(node: Node) -> Any:
    parameter = {aten.full.default: "fill_value", aten.scalar_tensor.default: "s"}.get(node.target)
    return arguments(node)[parameter] if parameter else None


def constant(node: Node) -> Traced | None:
    """The number that fills `node`, if it is a constant."""
    number = _fill_value(node)
    if not isinstance(number, int | float) or tensor(node).dtype not in (*FLOATS, torch.bool):
        return None
    return literal(_rounded(number, tensor(node).dtype))


def _rounded(value: Value, dtype: torch.dtype) -> Value:
    return tw.cast(value, dtype) if isinstance(value, Traced) else rounded_number(value, dtype)


def stored(value: Traced, dtype: torch.dtype) -> Traced:
    """Like Inductor, we round between 16-bit operations only when asked to."""
    return tw.cast(value, dtype) if config.emulate_precision_casts and dtype.itemsize == 2 else value


def translate(node: Node, operand: Callable[[Node], Traced], real: torch.dtype) -> Traced:
    """What `node` computes, in arithmetic of type `real`, from the values that `operand` gives."""
    name, dtype = operation_name(node), tensor(node).dtype
    given = list(arguments(node).values())
    if node.target is aten.clone.default:
        return operand(given[0])
    if node.target is CAST:
        return _cast(operand(given[0]), given[0], dtype, real)

    # In `2 ** x` and `1 / x` the first operand is a number, which Python must not compute with.
    values = [operand(each) if isinstance(each, Node) else _number(each) for each in given]
    if isinstance(values[0], float):
        values[0] = literal(values[0])

    def require(needed: torch.dtype, *allowed: torch.dtype) -> None:
        if needed not in allowed or needed.itemsize > real.itemsize:
            raise UnsupportedError(f"{name} works in {needed}")

    if name in _COMPARISONS:
        common = torch.result_type(*map(_for_promotion, given))
        require(common, *FLOATS, torch.bool)
        if common not in (real, torch.bool):  # Rounding decides ties.
            values = [_rounded(value, common) for value in values]
        result = _COMPARISONS[name](*values)
    elif name in _LOGIC:
        require(dtype, torch.bool)
        for each in node.all_input_nodes:
            require(tensor(each).dtype, *FLOATS, torch.bool)
        result = _LOGIC[name](*values)
    elif name == "where":
        require(dtype, *FLOATS, torch.bool)
        result = tw.where(*values)
    else:
        require(dtype, *FLOATS)
        # torch makes floats of integers first, where the language would combine them exactly.
        values = [
            tw.cast(x, real) if _holds_integers(each) else x for x, each in zip(values, given, strict=True)
        ]
        result = stored(_ARITHMETIC[name](*values), dtype)
    assert isinstance(result, Traced)
    return result


def _holds_integers(operand: Any) -> bool:
    return is_tensor(operand) and tensor(operand).dtype not in (*FLOATS, *FLOAT8S, torch.bool)


def _for_promotion(operand: Any) -> Any:
    value = operand.meta["val"] if isinstance(operand, Node) else operand
    return 0 if isinstance(value, torch.SymInt) else 0.0 if isinstance(value, torch.SymFloat) else value


def _number(value: Any) -> Any:
    if isinstance(value, complex):
        raise UnsupportedError("a number is complex")
    return float(value) if isinstance(value, int) else value


def _cast(x: Traced, node: Node, dtype: torch.dtype, real: torch.dtype) -> Traced:
    """`x` is the value of `node`."""
    source = tensor(node).dtype
    if dtype == torch.bool and source.itemsize <= real.itemsize:
        return x != 0
    if dtype in FLOAT8S:
        # Ours saturate, and torch's need not.
        if max(map(abs, _bounds(node))) > torch.finfo(dtype).max:
            raise UnsupportedError(f"the cast to {dtype} does not follow a clamp to its range")
    elif dtype not in FLOATS or dtype.itemsize > real.itemsize:
        raise UnsupportedError(f"a cast gives {dtype}")
    is_exact = source.itemsize < dtype.itemsize or dtype == real
    return x if is_exact and not _holds_integers(node) else tw.cast(x, dtype)


def _bounds(operand: Any) -> tuple[float, float]:
    """What clamps tell of the least and greatest value of a node or a number."""
    if isinstance(operand, int | float):
        return operand, operand
    if not isinstance(operand, Node) or not hasattr(operand.target, "_schema"):
        return -math.inf, math.inf
    name, given = operation_name(operand), operand.args
    if name in ("minimum", "clamp_max", "maximum", "clamp_min"):
        choose = min if name in ("minimum", "clamp_max") else max
        lows, highs = zip(*map(_bounds, given), strict=True)
        return choose(lows), choose(highs)
    if name == "relu":
        return 0, max(0, _bounds(given[0])[1])
    # The limits of the 8-bit floats are exact in the wider types.
    if operand.target in (*COPIES, *RESHAPES) and tensor(operand).dtype in FLOATS:
        return _bounds(given[0])
    return _bounds(_fill_value(operand))
