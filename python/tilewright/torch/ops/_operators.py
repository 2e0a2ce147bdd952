"""Registers an operator for each kind of product. All take what `_recipe.split` gives."""

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ... import _core
from . import _gradients
from ._call import Call
from ._evaluate import is_integer, torch_dtype
from ._forms import FORMS, GROUPED_ALONG_K, Form
from ._plans import plan_of, run_planned
from ._recipe import map_leaves

_SCHEMA = "(Tensor[] arrays, Scalar[]? numbers, str recipe) -> Tensor[]"
_OF_THE_KERNEL = ("device", "family", "config", "language", "tune")


def _run(form: Form, *arguments: Any) -> list[Tensor]:
    call = Call(form, *arguments)
    run = run_planned if "plan" in call.keywords else form.run
    result = run(call.a, call.weights, **call.keywords)
    return list(result) if isinstance(result, tuple) else [result]


def _stand_in(value: Any, rank: int = 2) -> Any:
    """A number, or a Spec of one element, that has the same type."""
    if isinstance(value, _core.per_group):
        return _core.Spec((1, 1), value.array.dtype)
    if isinstance(value, Tensor) and (value.ndim > 0 or not value.is_cpu):
        return _core.Spec((1,) * rank, value.dtype)
    if isinstance(value, Tensor | torch.SymInt | torch.SymFloat):
        return 2 if is_integer(value) else 0.5
    return value


def _output_dtypes(call: Call, rank: int) -> list[torch.dtype]:
    """From the typed graph of a plain product of one element. This also checks the epilogue and the types."""
    if "plan" in call.keywords:
        return [torch_dtype(name) for name in plan_of(call.keywords["plan"])._output_types]
    skipped = (*_OF_THE_KERNEL, *call.form.own_keywords)
    keywords = {
        name: map_leaves(_stand_in, each) for name, each in call.keywords.items() if name not in skipped
    }
    plan = _core.plan(_stand_in(call.a, max(rank, 2)), map_leaves(_stand_in, call.weights), **keywords)
    return [torch_dtype(name) for name in plan._output_types]


def _describe_outputs(form: Form, *arguments: Any) -> list[Tensor]:
    call = Call(form, *arguments)
    shape, outputs = call.product_shape(), []
    for dtype, (_, reduction, axes) in zip(
        _output_dtypes(call, len(shape)), call.graph().outputs, strict=True
    ):
        if reduction:
            kept = [
                size for axis, size in enumerate(shape) if axes and {axis, axis - len(shape)}.isdisjoint(axes)
            ]
            outputs.append(call.a.new_empty(kept, dtype=dtype))
        elif form.has_channels_last(call.a, call.weights[0]):
            stored = *shape[:-3], *shape[-2:], shape[-3]
            outputs.append(call.a.new_empty(stored, dtype=dtype).movedim(-1, -3))
        else:
            outputs.append(call.a.new_empty(shape, dtype=dtype))
    return outputs


def _with_autograd(form: Form, operator: Any, keys: Any, arrays: list[Tensor], *others: Any) -> Any:
    with torch._C._AutoDispatchBelowADInplaceOrView():
        outputs = operator.redispatch(keys & torch._C._after_autograd_keyset, arrays, *others)
    if forward_ad._current_level >= 0 or (
        torch.is_grad_enabled() and any(each.requires_grad for each in arrays)
    ):
        return _gradients.record(Call(form, arrays, *others), outputs)
    return outputs


def _with_vmap(operator: Any, info: Any, axes: Any, arrays: list[Tensor], *others: Any) -> Any:
    """A launch for each item of the batch."""

    def items(x: Tensor, axis: int | None) -> Iterable[Tensor]:
        if axis is None:
            return [x] * max(info.batch_size, 1)
        # An empty batch gets one item of zeros, which shows the outputs' shapes.
        return x.unbind(axis) or [x.sum(axis, dtype=x.dtype)]

    results = [operator(list(item), *others) for item in zip(*map(items, arrays, axes[0]), strict=True)]
    outputs = [torch.stack(each)[: info.batch_size] for each in zip(*results, strict=True)]
    return outputs, [0] * len(outputs)


_library = torch.library.Library("tilewright", "FRAGMENT")


def _register(form: Form) -> Any:
    tags = [torch.Tag.pt2_compliant_tag, *([torch.Tag.cudagraph_unsafe] if form is GROUPED_ALONG_K else [])]
    _library.define(form.name + _SCHEMA, tags=tags)
    operator = getattr(torch.ops.tilewright, form.name).default
    _library.impl(operator, functools.partial(_run, form), "CompositeExplicitAutograd")
    _library.impl(operator, functools.partial(_with_autograd, form, operator), "Autograd", with_keyset=True)
    torch.library.register_fake(operator, functools.partial(_describe_outputs, form), lib=_library)
    torch.library.register_vmap(operator, functools.partial(_with_vmap, operator), lib=_library)
    return operator


OPERATORS = {form.name: _register(form) for form in FORMS}
