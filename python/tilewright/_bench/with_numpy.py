"""Calls computed by NumPy: in float64 as the reference, and in their own type as a peer."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._arrays import dtype_name, numpy_dtype
from .._graph import compute, graph_of
from .products import Call, mapped, paddings, spans
from .unfused import scaled, unfused


def _rounded(input: Any, dtype: Any) -> Any:
    """As a cast or a store rounds, but in the type of `input`."""
    target = numpy_dtype(str(dtype_name(dtype)))
    if target.kind == "b":
        return (input != 0).astype(input.dtype)
    if target.kind in "iu":
        return np.nan_to_num(input).round().clip(np.iinfo(target).min, np.iinfo(target).max)
    if target.itemsize == 1:
        every_value = np.arange(256, dtype=np.uint8).view(target).astype(np.float64)
        largest = float(every_value[np.isfinite(every_value)].max())
        input = input.clip(-largest, largest)
    return input.astype(target).astype(input.dtype)


def _erf(input: Any) -> Any:
    if input.dtype != np.float64:
        raise NotImplementedError("NumPy has no erf")  # A loop in Python would be no fair peer.
    return np.fromiter(map(math.erf, input.flat), np.float64, input.size).reshape(input.shape)


def _gelu(input: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return 0.5 * input * (1 + np.tanh(math.sqrt(2 / math.pi) * input * (1 + 0.044715 * input * input)))
    return 0.5 * input * (1 + _erf(input * math.sqrt(0.5)))


def _unary(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda input: function(input)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in ("abs", "exp", "log", "sqrt", "tanh")},
    "cast": _rounded,
    "erf": _erf,
    "gelu": _gelu,
    "gelu_tanh": partial(_gelu, approximate="tanh"),
    "hardswish": lambda input: input * np.clip(input + 3, 0, 6) / 6,
    "leaky_relu": lambda input, negative_slope: np.where(input > 0, input, input * negative_slope),
    "maximum": lambda input, other: np.maximum(input, other),
    "minimum": lambda input, other: np.minimum(input, other),
    "relu": lambda input: np.maximum(input, 0),
    "rsqrt": lambda input: 1 / np.sqrt(input),
    "sigmoid": lambda input: 1 / (1 + np.exp(-input)),
    "silu": lambda input: input / (1 + np.exp(-input)),
    "where": lambda condition, input, other: np.where(condition, input, other),
}


def _evaluate(text: str, values: dict[str, Any], product: Any) -> list[Any]:
    def convert(value: Any, as_integer: bool) -> Any:
        return np.asarray(value).astype(np.int64 if as_integer else product.dtype, copy=False)

    nodes, outputs = graph_of(text, tuple(values))
    with np.errstate(all="ignore"):
        results = compute(nodes, values, _FUNCTIONS, convert)
        wholes = [np.broadcast_to(convert(results[each.node], False), product.shape) for each in outputs]
        return [
            getattr(np, reduction)(whole, axes or None) if reduction else whole
            for whole, (_, reduction, axes) in zip(wholes, outputs, strict=True)
        ]


def _convolve(call: Call, x: Any, w: Any) -> Any:
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + paddings(call))
    axes: Any = (-2, -1)
    windows: Any = np.lib.stride_tricks.sliding_window_view(padded, spans(call), axes)
    windows = windows[(..., *(slice(None, None, step) for step in (*call["stride"], *call["dilation"])))]
    total = np.zeros((*windows.shape[:-5], *windows.shape[-4:-2], len(w)))
    for row, column in np.ndindex(w.shape[2:]):  # By taps, so that the input is never unfolded.
        total += np.tensordot(windows[..., row, column], w[..., row, column], (-3, 1))
    return np.moveaxis(total, -1, -3)


def _multiply(call: Call, a: Any, b: Any, scale_a: Any, scale_b: Any, out: Any) -> Any:
    if "stride" in call:
        product = _convolve(call, a, b)
    elif "offsets" in call:
        product = np.empty((len(a), b.shape[-1]), a.dtype)
        for (begin, end), weight in zip(itertools.pairwise([0, *call["offsets"]]), b, strict=True):
            np.matmul(a[begin:end], weight, out=product[begin:end])
    else:
        product = np.matmul(a, b, out=out if out is not None and out.dtype == a.dtype else None)
    return scaled(product, scale_a, scale_b)


def row_groups(ends: Any, rows: int) -> Any:
    return np.searchsorted(ends, np.arange(rows), "right")


def exact_outputs(call: Call) -> list[Any]:
    """In float64, though rounded to the outputs' types."""
    wide = mapped(call, lambda array: array if array is call.get("offsets") else array.astype(np.float64))
    groups = row_groups(call["offsets"], len(call["a"])) if "offsets" in call else None
    outputs = unfused(wide, partial(_multiply, wide), _evaluate, groups)
    with np.errstate(over="ignore"):
        return [_rounded(np.asarray(each), out.dtype) for each, out in zip(outputs, call["out"], strict=True)]


def serves(call: Call) -> bool:
    """Whether the product of these Specs would go to NumPy's BLAS."""
    return call["a"].dtype in ("f32", "f64") and "stride" not in call


def peer(call: Call, groups: Any) -> list[Any]:
    outputs = unfused(call, partial(_multiply, call), _evaluate, groups)
    return [each.astype(out.dtype, copy=False) for each, out in zip(outputs, call["out"], strict=True)]
