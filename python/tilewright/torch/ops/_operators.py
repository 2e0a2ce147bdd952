"""Registers an operator for each kind of product. All take what `_recipe.split` gives."""

import functools
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ... import _core
from ..._arrays import dtype_name, numpy_dtype
from . import _gradients
from ._call import Call
from ._evaluate import torch_dtype, without_reductions
from ._forms import FORMS, GROUPED_ALONG_K, Form
from ._plans import run_planned

Tensor = torch.Tensor

_SCHEMA = "(Tensor[] arrays, Scalar[]? numbers, str recipe) -> Tensor[]"
_OF_THE_KERNEL = ("device", "family", "config", "language", "tune", "plan")


def _run(form: Form, *arguments: Any) -> list[Tensor]:
    call = Call(form, *arguments)
    run = run_planned if "plan" in call.keywords else form.run
    result = run(call.a, call.weights, **call.keywords)
    return list(result) if isinstance(result, tuple) else [result]


def _output_dtypes(call: Call) -> list[torch.dtype]:
    def stand_in(value: Any, shape: tuple[int, ...] = (1, 1)) -> Any:
        if isinstance(value, dict):
            return {key: stand_in(each) for key, each in value.items()}
        if isinstance(value, tuple):
            return tuple(map(stand_in, value))
        if isinstance(value, _core.per_group):
            return stand_in(value.array)
        if not isinstance(value, torch.Tensor):
            return (
                1.5 if isinstance(value, torch.SymFloat) else 1 if isinstance(value, torch.SymInt) else value
            )
        if value.ndim == 0 and value.is_cpu:
            return 1.5 if value.is_floating_point() else 1
        return np.zeros(shape, numpy_dtype(str(dtype_name(value.dtype))))

    skipped = (*_OF_THE_KERNEL, *call.form.own_keywords)
    keywords = {key: stand_in(value) for key, value in call.keywords.items() if key not in skipped}
    weights = stand_in(call.weights)
    _core.plan(stand_in(call.a, (1,) * max(len(call.product_shape()), 2)), weights, **keywords)
    keywords["epilogue"], reduced = without_reductions(call.text())
    results = _core.gemm(stand_in(call.a, (0, 1)), weights, **keywords)
    dtypes = [torch_dtype(each.dtype) for each in (results if isinstance(results, tuple) else [results])]
    for index, dtype in enumerate(dtypes):
        if reduced[index] and dtype.is_floating_point and "out_dtype" not in keywords:
            dtypes[index] = call.real()
    return dtypes


def _describe_outputs(form: Form, *arguments: Any) -> list[Tensor]:
    call = Call(form, *arguments)
    shape, dtypes = call.product_shape(), _output_dtypes(call)
    outputs = call.outputs_from([call.a.new_empty(shape, dtype=call.real())] * len(call.weights))
    if form.has_channels_last(call.a, call.weights[0]):
        stored = (*shape[:-3], *shape[-2:], shape[-3])
        return [
            call.a.new_empty(stored, dtype=dtype).movedim(-1, -3)
            if output.ndim == len(shape)
            else call.a.new_empty(output.shape, dtype=dtype)
            for output, dtype in zip(outputs, dtypes, strict=True)
        ]
    return [
        call.a.new_empty(output.shape, dtype=dtype) for output, dtype in zip(outputs, dtypes, strict=True)
    ]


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

    def item(index: int) -> list[Tensor]:
        return [x if axis is None else x.select(axis, index) for x, axis in zip(arrays, axes[0], strict=True)]

    results = [operator(item(index), *others) for index in range(info.batch_size)]
    outputs = [torch.stack(each) for each in zip(*results, strict=True)]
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
