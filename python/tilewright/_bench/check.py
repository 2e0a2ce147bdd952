"""Compares results with float64, on a sample of rows and columns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import dtype_name
from .._core import per_group
from .._errors import Error
from . import with_numpy
from .inputs import group_ends
from .products import Call, Product, mapped

# The indices to keep along each axis, which is counted from the last.
Picks = dict[int, list[int]]
# From an array and picks, to a NumPy array of its type.
Fetch = Callable[[Any, Picks], Any]

# Of the error's norm, against the result's.
_TOLERANCES = {"f64": 1e-12, "f32": 1e-5}
_NARROW_TOLERANCE = 6e-3
# A peer rounds after each step. This only shows that it computes the same thing.
_PEER_TOLERANCE = 5e-2
# A wrong tile may be one element of the sample, which the norm would hide.
_ELEMENT_TOLERANCE = 0.25
_TILE = 64


class WrongResult(Error, ArithmeticError):
    pass


def picked(array: Any, picks: Picks) -> Any:
    """Takes NumPy's arrays and torch's. An axis that broadcasts is kept."""
    for axis, indices in picks.items():
        if array.ndim >= -axis and array.shape[axis] > 1:
            array = array[(..., indices, *[slice(None)] * (-axis - 1))]
    return array


def _spread(size: int) -> list[int]:
    """Both ends, and an index in each tile; along a short axis, about as many as a tile has."""
    step = min(_TILE, 1 << (size // _TILE).bit_length())
    starts = np.arange(0, size, step)
    chosen = np.minimum(starts + np.random.default_rng(0).integers(0, step, len(starts)), size - 1)
    return sorted({0, size - 1, *chosen.tolist()})


def _picks(product: Product) -> tuple[Picks, Picks, Picks]:
    """Those of `a`, of the weights, and of the outputs."""
    call, (m, n, _) = product.call, product.sizes
    a, b = call["a"].shape, call["b"][0].shape
    rank = len(a) if "offsets" in call else max(len(a), len(b))
    has_reduction = any((len(out.shape), math.prod(out.shape)) != (rank, m * n) for out in call["out"])
    if has_reduction or m * n == 0 or min(len(a), len(b)) < 2:
        return {}, {}, {}
    if "stride" in call:
        images = {-4: sorted({0, a[0] - 1})} if len(a) == 4 else {}
        return images, {-4: _spread(n)}, images | {-3: _spread(n)}
    rows, columns = {-2: _spread(a[-2])}, {-1: _spread(n)}
    return rows, columns, rows | columns


class Reference:
    """The float64 results of `call`, which holds the arrays of `product`."""

    def __init__(self, product: Product, call: Call, fetch: Fetch) -> None:
        of_a, of_b, self._picks = _picks(product)
        self._fetch = fetch

        def sampled(value: Any) -> Any:
            if isinstance(value, per_group):
                return per_group(fetch(value.array, of_b if value.array.ndim > 1 else {}))
            return fetch(value, self._picks)

        sample = mapped(call | dict.fromkeys(call.keys() & {"a", "b", "offsets"}), sampled, into_groups=False)
        sample |= {"a": fetch(call["a"], of_a), "b": [fetch(weight, of_b) for weight in call["b"]]}
        if "offsets" in call:
            sample["offsets"] = np.searchsorted(of_a[-2], group_ends(call)) if of_a else group_ends(call)
        self._dtypes = [dtype_name(out.dtype) or "" for out in call["out"]]
        self._exact = with_numpy.exact_outputs(sample)

    def check(self, results: list[Any], *, of_a_peer: bool = False) -> None:
        """Only places where the reference is finite count."""
        for result, exact, dtype in zip(results, self._exact, self._dtypes, strict=True):
            finite = np.isfinite(exact)
            with np.errstate(all="ignore"):
                errors = abs(self._fetch(result, self._picks).astype(np.float64) - exact)[finite]
            sizes = abs(exact[finite])
            error, size = math.sqrt(np.square(errors).sum()), math.sqrt(np.square(sizes).sum())
            limit = _PEER_TOLERANCE if of_a_peer else _TOLERANCES.get(dtype, _NARROW_TOLERANCE)
            if not error <= limit * size:
                relative = error / size if size else math.inf
                raise WrongResult(
                    f"its result has a relative error of {relative:.2g}; expected under {limit}"
                )
            typical = size / math.sqrt(max(sizes.size, 1))
            if not of_a_peer and (wrong := np.count_nonzero(errors > _ELEMENT_TOLERANCE * (sizes + typical))):
                raise WrongResult(f"its result is far off in {wrong} of the {sizes.size} elements checked")
