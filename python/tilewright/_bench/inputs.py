"""Random values for a product's arrays, laid out as its Specs say."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import numpy_dtype
from .._core import Spec
from .products import Call, Product, extent, mapped

# From a Spec and flat NumPy values, to an array that repeats those values through its memory.
Fill = Callable[[Spec, Any], Any]

FULL_ALIGNMENT_BYTES = 16
_CACHE_LINE_BYTES = 64
_BLOCK = 262_139  # Larger arrays repeat this many values: a prime, so that rows do not repeat with them.


def host_array(spec: Spec, values: Any) -> Any:
    """Its strides are positive, as torch has no others."""
    size = extent(spec) * values.itemsize
    memory = np.empty(size + 2 * _CACHE_LINE_BYTES, np.uint8)
    # Exactly as aligned as the Spec says: more would select another kernel.
    start = -memory.ctypes.data % _CACHE_LINE_BYTES + spec.alignment % FULL_ALIGNMENT_BYTES
    memory[start : start + size] = np.resize(values.view(np.uint8), size)
    strides = [abs(stride) * values.itemsize for stride in spec.strides]
    return np.ndarray(spec.shape, values.dtype, memory.data, start, strides)


@functools.lru_cache(maxsize=128)
def _block(seed: int, dtype: str, scale: float, coarse: bool) -> Any:
    values: Any = np.random.default_rng(seed).standard_normal(_BLOCK)
    target = numpy_dtype(dtype)
    if target.kind == "b":
        return values > 0
    if target.kind in "iu":
        return (values * (2 if coarse else 32)).round().clip(-127, 127).astype(np.int64).astype(target)
    values = (values * 4).round() / 4 if coarse else values
    return (values * (scale if target.itemsize > 1 else 1)).astype(target)


def group_ends(call: Call) -> Any:
    """Uneven groups that cover the rows, and are the same whatever the values."""
    rows, offsets = call["a"].shape[0], call["offsets"]
    ends = np.sort(np.random.default_rng(0).integers(0, rows + 1, offsets.shape))
    ends[-1:] = rows
    return ends


def random_call(product: Product, fill: Fill = host_array, *, coarse: bool = False) -> Call:
    """Floats are scaled so that the product is about 1, except in 8 bits, which lack the range.

    `coarse` values have so few bits that their product is exact, even in tf32. A comparison or a rounding in
    the epilogue then falls the same way as in float64.
    """
    seeds = itertools.count()

    def random(spec: Spec, scale: float = 1) -> Any:
        return fill(spec, _block(next(seeds), spec.dtype, scale, coarse)[: extent(spec)])

    call: Call = mapped(product.call | {"b": []}, random)
    call["b"] = [random(weight, 2.0 ** -(product.sizes[2].bit_length() // 2)) for weight in product.call["b"]]
    if (spec := product.call.get("offsets")) is not None:
        ends = np.repeat(group_ends(call), max(abs(spec.strides[0]), 1))
        call["offsets"] = fill(spec, ends.astype(numpy_dtype(spec.dtype)))
    return call
