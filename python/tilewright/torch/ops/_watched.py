"""Calls of the library's own functions that autograd, a tracer, a transform or a dispatch mode must see.

The extension comes here only when its quick check finds that something may be watching a tensor.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from ... import _core
from ..._arrays import dtype_name, stream_handle
from ..._errors import DeviceError, DTypeError, OptionError, ShapeError, describe
from ..._torch_tensors import on_stream
from ._evaluate import torch_dtype
from ._forms import group_ends
from ._functions import run_operator
from ._plans import as_function_call
from ._recipe import leaves, map_leaves

Named = Iterable[tuple[str, Tensor]]

_Key, _Mode = torch._C.DispatchKey, torch._C._TorchDispatchModeKey
_USUAL_KEYS = torch._C.DispatchKeySet(_Key.BackendSelect).add(_Key.ADInplaceOrView).raw_repr()
_STAND_INS = ("FakeTensor", "FunctionalTensor")


def _tensors(keywords: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    for name, value in keywords.items():
        names = [f"{name}['{key}']" for key in value] if isinstance(value, dict) else None
        for index, each in enumerate(leaves(value)):
            if isinstance(each, Tensor):
                yield names[index] if names else name, each


def _differentiated(tensors: Named) -> str | None:
    """Why a derivative is wanted, if one is."""
    for name, tensor in tensors:
        if tensor.requires_grad and torch.is_grad_enabled():
            return f"{name} requires grad"
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
            return f"{name} has a forward-mode tangent"
    return None


def _traced(tensors: Named) -> str | None:
    """Why the call must be recorded rather than run, if it must."""
    if (
        torch.jit.is_tracing()
        or torch._C._dispatch_tls_is_dispatch_key_included(_Key.PreDispatch)
        or any(torch._C._get_dispatch_mode(key) for key in (_Mode.PROXY, _Mode.FAKE, _Mode.FUNCTIONAL))
    ):
        return "torch is tracing this call"
    for name, tensor in tensors:
        if type(tensor).__name__ in _STAND_INS:
            return f"{name} is a {type(tensor).__name__}"
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return f"{name} is under a torch.func transform"
    return None


def _watched(tensors: Named) -> str | None:
    if torch._C._dispatch_tls_local_include_set().raw_repr() & ~_USUAL_KEYS:
        return _traced(tensors) or "a dispatch mode or a torch.func transform is active"
    return _differentiated(tensors) or _traced(tensors)


def check_kernel_argument(tensor: Tensor, name: str) -> None:
    if reason := _traced([(name, tensor)]):
        raise OptionError(
            f"{reason}, but torch cannot see a kernel of your own; launch it inside a torch.library.custom_op"
        )
    if reason := _differentiated([(name, tensor)]):
        raise OptionError(
            f"{reason}, but autograd cannot see a kernel of your own; launch it inside a "
            "torch.autograd.Function, or pass tensor.detach()"
        )


def _check_planned_numbers(keywords: dict[str, Any]) -> None:
    numbers = [(name, each) for name, each in _tensors(keywords) if each.ndim == 0 and each.is_cpu]
    if numbers and (reason := _traced(numbers) or _differentiated(numbers)):
        raise OptionError(
            f"{reason}, but a plan would keep only the value of {numbers[0][0]}; plan with a Python number, "
            "and pass the tensor in args when you call the plan"
        )


def run_if_watched(owner: Any, function: str, keywords: dict[str, Any]) -> Any:
    """The call's result, through its operator; None if the extension is to go on with it.

    `owner` is the Plan or the module that has the function.
    """
    if function.startswith("plan"):
        _check_planned_numbers(keywords)
        return None
    tensors = list(_tensors(keywords))
    if not (reason := _watched(tensors)):
        return None
    out, stream = keywords.pop("out", None), keywords.pop("stream", None)
    if out is not None and (wanted := _differentiated(tensors)):
        raise OptionError(
            f"{wanted}, but a call with out= has no derivative; leave out out=, or call under torch.no_grad()"
        )
    a_name, b_name = list(keywords)[:2]
    if isinstance(owner, _core.Plan):
        function, keywords = as_function_call(owner, keywords)
    leader_name, leaders = (a_name, [keywords[a_name]]) if out is None else ("out", leaves(out))
    for each in leaders:
        if not isinstance(each, Tensor):
            raise DTypeError(
                f"{reason}, but {leader_name} is {describe(each)}, so torch could not follow the result; "
                f"expected a torch tensor as {leader_name}, or detached tensors and no tracing"
            )

    keywords = {name: map_leaves(_with_tensor, value) for name, value in keywords.items()}
    a, b = keywords.pop(a_name), keywords.pop(b_name)
    with (
        contextlib.nullcontext() if stream is None else on_stream(leaders[0], _handle_of(stream, leaders[0]))
    ):
        if out is None:
            return run_operator(function, a, b, keywords, autocast=False)
        keywords.setdefault("out_dtype", [each.dtype for each in leaders])
        _write(
            leaders,
            leaves(run_operator(function, a, b, keywords, autocast=False)),
            a,
            keywords.get("offsets"),
        )
        return out


def _handle_of(stream: Any, tensor: Tensor) -> Any:
    handle = stream if tensor.is_xpu else stream_handle(stream)
    if handle is None:
        raise DeviceError(
            f"stream is {describe(stream)}; expected a torch or CuPy stream, or a stream's handle"
        )
    return handle


def _with_tensor(value: Any) -> Any:
    """A torch tensor in place of another library's array."""
    if isinstance(value, _core.per_group):
        return _core.per_group(_with_tensor(value.array))
    if isinstance(value, np.ndarray):
        if isinstance(value, np.ma.MaskedArray):
            return value
        if value.ndim == 0:
            return value.item()
        if (name := dtype_name(value.dtype)) is None:
            return value
        # A copy, as autograd would miss a later write. As integers, since torch lacks ml_dtypes' types.
        copy = value.astype(value.dtype.newbyteorder("=") if not value.dtype.isnative else value.dtype)
        return torch.from_numpy(copy.view(f"i{copy.itemsize}")).view(torch_dtype(name))
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, Tensor | type)
    return torch.from_dlpack(value).clone() if is_foreign else value


def _write(outs: list[Tensor], results: list[Tensor], a: Tensor, offsets: Tensor | None) -> None:
    found, expected = ([(tuple(each.shape), each.dtype) for each in side] for side in (outs, results))
    if found != expected:
        raise ShapeError(f"out has shapes and types {found}; expected {expected}")
    for out, result in zip(outs, results, strict=True):
        if offsets is not None and result.ndim == 2:  # Rows past the last group keep their values.
            row = torch.arange(a.shape[0], device=a.device)[:, None]
            in_a_group = (row < group_ends(offsets, a.shape[0])[-1:]).any(1, keepdim=True)
            result = torch.where(in_a_group, result, out)
        out.copy_(result)
