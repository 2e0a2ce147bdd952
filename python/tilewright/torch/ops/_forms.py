"""What differs between the kinds of product: the shape of `a` times `b`, and its two gradients."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..._core import unwatched
from ..._errors import OptionError, ShapeError
from ._evaluate import torch_dtype
from ._recipe import split

Keywords = dict[str, Any]

# The options that suit the products of a derivative too.
_SHARED_OPTIONS = ("device", "tf32", "tune")


class Form:
    """`keywords` below are those of the call whose derivative is being computed."""

    name: str  # Of the operator.
    run: Callable[..., Any]  # Takes `a` and the weights, and then keywords.
    own_keywords: tuple[str, ...] = ()

    def multiply(self, a: Tensor, b: Tensor, keywords: Keywords, out_dtype: str | None = None) -> Tensor:
        """The bare product, through the operator, so that it has derivatives in turn."""
        options = {name: keywords.get(name) for name in (*self.own_keywords, *_SHARED_OPTIONS)}
        operator = getattr(torch.ops.tilewright, self.name).default
        arrays, _, recipe = split({"a": a, "b": (b,), "out_dtype": out_dtype, **options})
        return operator(arrays, None, recipe)[0]

    def shape(self, a: Tensor, b: Tensor, keywords: Keywords) -> tuple[Any, ...]:
        raise NotImplementedError

    def has_channels_last(self, a: Tensor, b: Tensor) -> bool:
        return False

    def of_a(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        raise NotImplementedError

    def of_b(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        raise NotImplementedError


def _misfit(a: Tensor, b: Tensor, expected: str) -> ShapeError:
    return ShapeError(f"the operands have shapes {tuple(a.shape)} and {tuple(b.shape)}; expected {expected}")


class _Gemm(Form):
    name = "gemm"
    run = staticmethod(unwatched.gemm)

    def shape(self, a: Tensor, b: Tensor, keywords: Keywords) -> tuple[Any, ...]:
        if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
            raise _misfit(a, b, "the same K")
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))

    @staticmethod
    def _as_matrices(a: Tensor, b: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if b.ndim == 1:
            b, gradient = b.unsqueeze(-1), gradient.unsqueeze(-1)
        if a.ndim == 1:
            a, gradient = a.unsqueeze(0), gradient.unsqueeze(-2)
        return a, b, gradient

    def of_a(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        rows, b, gradient = self._as_matrices(a, b, gradient)
        return self.multiply(gradient, b.mT, keywords).sum_to_size(rows.shape).reshape(a.shape)

    def of_b(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        a, columns, gradient = self._as_matrices(a, b, gradient)
        if columns.ndim == 2:  # The sum over the batch is then part of the product.
            a, gradient = a.flatten(0, -2), gradient.flatten(0, -2)
        return self.multiply(a.mT, gradient, keywords).sum_to_size(columns.shape).reshape(b.shape)


def group_ends(offsets: Tensor, rows: Any) -> Tensor:
    """As the kernels read offsets: one below its predecessor, or past the last row, counts as that."""
    return offsets.clamp(0, rows).cummax(0).values


class _Grouped(Form):
    name = "grouped_gemm"
    run = staticmethod(unwatched.grouped_gemm)
    own_keywords = ("offsets",)

    def shape(self, a: Tensor, b: Tensor, keywords: Keywords) -> tuple[Any, ...]:
        if a.ndim != 2 or b.ndim != 3 or a.shape[1] != b.shape[1]:
            raise _misfit(a, b, "(rows, K) and (groups, K, N)")
        return a.shape[0], b.shape[2]

    def of_a(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        return self.multiply(gradient, b.mT, keywords)

    def of_b(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        return GROUPED_ALONG_K.multiply(a.mT, gradient, keywords)


class _GroupedAlongK(Form):
    """The gradient of a grouped product's weights: (M, K) times (K, N) is (groups, M, N)."""

    name = "_grouped_along_k"
    own_keywords = ("offsets",)

    @staticmethod
    def run(
        a: Tensor, weights: tuple[Tensor], offsets: Tensor, out_dtype: str | None = None, **_: Any
    ) -> Tensor:
        """No kernel takes groups along K, so this waits for the offsets and multiplies group by group."""
        (b,) = weights
        result = a.new_empty(len(offsets), a.shape[0], b.shape[1])
        ends = group_ends(offsets, len(b)).tolist()
        for group, (start, end) in enumerate(itertools.pairwise([0, *ends])):
            torch.mm(a[:, start:end], b[start:end], out=result[group])
        return result.to(torch_dtype(out_dtype)) if out_dtype else result

    def shape(self, a: Tensor, b: Tensor, keywords: Keywords) -> tuple[Any, ...]:
        return keywords["offsets"].shape[0], a.shape[0], b.shape[1]

    def of_a(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        return GROUPED.multiply(b, gradient.mT, keywords).mT

    def of_b(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        return GROUPED.multiply(a.mT, gradient, keywords)


class _Window:
    """A convolution's keywords, each as (height, width)."""

    def __init__(self, w: Tensor, keywords: Keywords) -> None:
        def pair(name: str, least: int) -> list[int]:
            value = keywords.get(name, least)
            values = value if isinstance(value, tuple) else (value,)
            if len(values) not in (1, 2) or not all(
                isinstance(each, int) and each >= least for each in values
            ):
                raise OptionError(
                    f"{name} is {value!r}; expected an integer from {least}, or (height, width)"
                )
            return [values[0], values[-1]]

        self.stride, self.dilation = pair("stride", 1), pair("dilation", 1)
        self.reach = [(taps - 1) * step for taps, step in zip(w.shape[2:], self.dilation, strict=True)]
        # "same" puts an odd pixel of padding after the image.
        self.padding, self.extra = [0, 0], [0, 0]
        if keywords.get("padding") == "same":
            self.padding, self.extra = [each // 2 for each in self.reach], [each % 2 for each in self.reach]
        elif keywords.get("padding") != "valid":
            self.padding = pair("padding", 0)

    def output_size(self, size: Any, axis: int) -> Any:
        return (size + 2 * self.padding[axis] + self.extra[axis] - self.reach[axis] - 1) // self.stride[
            axis
        ] + 1


class _Conv2d(Form):
    name = "conv2d"
    run = staticmethod(unwatched.conv2d)
    own_keywords = ("stride", "padding", "dilation")

    def shape(self, a: Tensor, b: Tensor, keywords: Keywords) -> tuple[Any, ...]:
        if a.ndim not in (3, 4) or b.ndim != 4 or a.shape[-3] != b.shape[1]:
            raise _misfit(a, b, "(N, C, H, W) and (O, C, R, S)")
        window = _Window(b, keywords)
        pixels = [window.output_size(size, axis) for axis, size in enumerate(a.shape[-2:])]
        if any(size < 1 for size in pixels):
            raise _misfit(a, b, "a padded image that covers the filter")
        return (*a.shape[:-3], b.shape[0], *pixels)

    def has_channels_last(self, a: Tensor, b: Tensor) -> bool:
        def is_so(x: Tensor) -> bool:
            channel, height, width = (0 if x.shape[axis] == 1 else x.stride(axis) for axis in (-3, -2, -1))
            return bool(channel != 0 and channel < (width if width != 0 else height))

        return is_so(a) or is_so(b)

    @staticmethod
    def _backward(which: int, x: Tensor, w: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        """torch's gradient of `x` (0) or `w` (1), with a batch axis."""
        window = _Window(w, keywords)
        if x.ndim == 3:
            x, gradient = x[None], gradient[None]
        if any(window.extra):
            x = functional.pad(x, (0, window.extra[1], 0, window.extra[0]))
        wanted = [index == which for index in range(3)]
        return torch.ops.aten.convolution_backward(
            gradient, x, w, None, window.stride, window.padding, window.dilation, False, [0, 0], 1, wanted
        )[which]

    def of_a(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        padded = self._backward(0, a, b, gradient, keywords)
        return padded[:, :, : a.shape[-2], : a.shape[-1]].reshape(a.shape)

    def of_b(self, a: Tensor, b: Tensor, gradient: Tensor, keywords: Keywords) -> Tensor:
        return self._backward(1, a, b, gradient, keywords)


GEMM, GROUPED, GROUPED_ALONG_K, CONV2D = FORMS = _Gemm(), _Grouped(), _GroupedAlongK(), _Conv2d()
