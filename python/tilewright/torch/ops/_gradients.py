"""The operators' derivatives: torch differentiates the epilogue, and `_forms` the products."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from ..._graph import product_names
from ._call import FACTORS, Call
from ._evaluate import only_adds_to
from ._recipe import leaves


def record(call: Call, outputs: list[Tensor]) -> list[Tensor]:
    """The outputs, as autograd's functions of the call's arrays."""
    with enable_single_level_autograd_function():
        return list(TilewrightProduct.apply((call, outputs), *call.arrays))


class TilewrightProduct(_SingleLevelFunction):
    """Applied below the dispatcher, like the derivatives of torch's own operators.

    So it serves traced graphs as well as eager calls, and each level of nested `torch.func` transforms.
    """

    @staticmethod
    def forward(ctx: Any, computed: tuple[Call, list[Tensor]], *arrays: Tensor) -> tuple[Tensor, ...]:
        call, outputs = computed
        ctx.call = call.with_arrays([False] * len(arrays))  # Only autograd may hold the tensors.
        ctx.outputs = [(each.shape, each.dtype) for each in outputs]
        ctx.set_materialize_grads(False)
        if any(ctx.needs_input_grad):
            ctx.save_for_backward(*arrays)
        ctx.save_for_forward(*arrays)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *_pull_back(ctx.call.with_arrays(ctx.saved_tensors), ctx.needs_input_grad[1:], gradients)

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> tuple[Tensor | None, ...]:
        call = ctx.call.with_arrays(ctx.saved_tensors)
        # torch turns forward mode off here, for the outer levels too, whose derivatives would then be zero.
        with forward_ad._set_fwd_grad_enabled(True):
            products = [_dual_product(call, b) for b in call.weights]
            tangents = [forward_ad.unpack_dual(each).tangent for each in call.outputs_from(products)]
            return tuple(
                None
                if not dtype.is_floating_point
                else products[0].new_zeros(shape, dtype=dtype)
                if tangent is None
                else tangent.to(dtype, copy=True)
                for tangent, (shape, dtype) in zip(tangents, ctx.outputs, strict=True)
            )


def _product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    """Before it is rounded to the output's type."""
    accumulator = {torch.float64: "f64", torch.int8: "i32"}.get(a.dtype, "f32")
    return call.form.multiply(a, b, call.keywords, accumulator)


def _product_for(call: Call, a: Tensor, b: Tensor, *, factors_vary: bool) -> Tensor:
    """The forward pass keeps no product, so it is made again, unless no derivative depends on its value."""
    if factors_vary or not only_adds_to(call.graph(), product_names(len(call.weights))):
        return _product(call, a, b)
    return a.new_zeros((), dtype=call.real()).expand(call.product_shape())


def _dual_product(call: Call, weight: Tensor) -> Tensor:
    (a, of_a), (b, of_b) = forward_ad.unpack_dual(call.a), forward_ad.unpack_dual(weight)
    product = _product(call, a, b)
    terms = [] if of_a is None else [_product(call, of_a.to(a.dtype), b)]
    terms += [] if of_b is None else [_product(call, a, of_b.to(b.dtype))]
    if not terms:
        return product
    return forward_ad.make_dual(product, sum(terms[1:], terms[0]))


def _pull_back(call: Call, needed: Sequence[bool], gradients: Sequence[Tensor | None]) -> list[Tensor | None]:
    """The gradient of each array that needs one."""
    found: list[Tensor | None] = [None] * len(needed)
    of_products: Sequence[Tensor | None] = gradients
    if not call.is_bare() and any(each is not None for each in gradients):
        of_products, of_others = _through_epilogue(call, needed, gradients)
        for index, gradient in of_others.items():
            found[index] = gradient

    dtype = call.a.dtype if call.a.itemsize > 1 else torch.bfloat16
    for index, (weight, gradient) in enumerate(zip(call.weights, of_products, strict=False), start=1):
        if gradient is None or not (needed[0] or needed[index]):
            continue
        operands = call.a.to(dtype), weight.to(dtype), gradient.to(dtype), call.keywords
        if needed[0]:
            part = call.form.of_a(*operands)
            found[0] = part if found[0] is None else found[0] + part
        if needed[index]:
            found[index] = call.form.of_b(*operands)
    return found


def _through_epilogue(
    call: Call, needed: Sequence[bool], gradients: Sequence[Tensor | None]
) -> tuple[list[Tensor], dict[int, Tensor]]:
    """The gradients of the products, and by their index those of the arrays that are not operands."""
    needs = call.with_arrays(needed).keywords
    factors_vary = any(each is True for name in FACTORS for each in leaves(needs.get(name)))
    products = [_product_for(call, call.a, b, factors_vary=factors_vary) for b in call.weights]
    used = {
        index: gradient.to(call.real()) for index, gradient in enumerate(gradients) if gradient is not None
    }

    def epilogue(of_floats: list[Tensor], varied: dict[int, Tensor]) -> dict[int, Tensor]:
        arrays = [varied.get(index, array) for index, array in enumerate(call.arrays)]
        outputs = call.with_arrays(arrays).outputs_from(of_floats or products)
        return {index: outputs[index].to(call.real()) for index in used}

    # The view leaves behind the wrapper of a `torch.func.vjp` that has returned.
    others = list(enumerate(call.arrays))[1 + len(products) :]
    varied = {index: array.view_as(array) for index, array in others if needed[index]}
    of_products, of_varied = torch.func.vjp(epilogue, products if call.a.is_floating_point() else [], varied)[
        1
    ](used)
    return of_products, of_varied
