"""`tw.gemm` as a torch operator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from .. import _core
from .._arrays import dtype_name, numpy_dtype
from .._errors import DTypeError, EpilogueError, OptionError, ShapeError, describe
from .._trace import trace
from . import _gradients
from ._call import KEYWORD, SCHEMA, Call
from ._evaluate import torch_dtype, without_reductions

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)
_INT64 = torch.iinfo(torch.int64)
_OF_THE_KERNEL = ("device", "family", "config", "language", "tune")


def _run(*arguments: Any) -> list[torch.Tensor]:
    call = Call(*arguments)
    result = _core.gemm(call.a, tuple(call.weights()), **call.keywords())
    return list(result) if isinstance(result, tuple) else [result]


def _output_dtypes(call: Call) -> list[torch.dtype]:
    """Asks the library, with a product that has no elements and so needs no kernel."""

    def stand_in(value: Any, shape: tuple[int, ...] = (1, 1)) -> Any:
        if not isinstance(value, torch.Tensor):
            return (
                1.5 if isinstance(value, torch.SymFloat) else 1 if isinstance(value, torch.SymInt) else value
            )
        if value.ndim == 0 and value.is_cpu:
            return 1.5 if value.is_floating_point() else 1
        return np.zeros(shape, numpy_dtype(_name_of(value.dtype, "an array")))

    small = call._replace(arrays=map(stand_in, call.arrays), numbers=map(stand_in, call.numbers))
    keywords = {key: value for key, value in small.keywords().items() if key not in _OF_THE_KERNEL}
    weights = tuple(map(stand_in, call.weights()))
    # A faulty epilogue gets the library's own message, before anything here reads it.
    _core.plan(stand_in(call.a, (1,) * max(len(call.product_shape()), 2)), weights, **keywords)
    keywords["epilogue"], reduced = without_reductions(call.text())
    results = _core.gemm(stand_in(call.a, (0, 1)), weights, **keywords)
    dtypes = [torch_dtype(each.dtype) for each in (results if isinstance(results, tuple) else [results])]
    for index, dtype in enumerate(dtypes):
        if reduced[index] and dtype.is_floating_point and "out_dtype" not in keywords:
            dtypes[index] = call.real()
    return dtypes


def _describe_outputs(*arguments: Any) -> list[torch.Tensor]:
    call = Call(*arguments)
    for b in call.weights():
        if call.a.ndim == 0 or b.ndim == 0 or call.a.shape[-1] != b.shape[-min(b.ndim, 2)]:
            raise ShapeError(f"a has shape {tuple(call.a.shape)} and b {tuple(b.shape)}; expected the same K")
    dtypes = _output_dtypes(call)
    outputs = call.outputs_from(
        [call.a.new_empty(call.product_shape(), dtype=call.real())] * len(call.weights())
    )
    return [
        call.a.new_empty(output.shape, dtype=dtype) for output, dtype in zip(outputs, dtypes, strict=True)
    ]


_library = torch.library.Library("tilewright", "FRAGMENT")
_library.define(SCHEMA, tags=[torch.Tag.pt2_compliant_tag])
_library.impl("gemm", _run, "CompositeExplicitAutograd")
_GEMM = torch.ops.tilewright.gemm.default
torch.library.register_fake(_GEMM, _describe_outputs, lib=_library)
torch.library.register_autograd(_GEMM, _gradients.backward, setup_context=_gradients.save, lib=_library)


def _name_of(dtype: Any, what: str) -> str:
    if (name := dtype_name(dtype)) is None:
        raise DTypeError(f"the type of {what} is {describe(dtype)}; expected one such as 'bf16'")
    return name


def _operand(value: Any, name: str) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise DTypeError(f"{name} is {describe(value)}; expected a torch tensor")
    kind = value.device.type
    if value.dtype in (torch.float32, torch.float16, torch.bfloat16) and kind != "meta":
        return value.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else value
    return value


def _one_or_two(value: Any, name: str) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    if len(values) not in (1, 2):
        raise ShapeError(f"{name} holds {len(values)} items; expected one, or a pair")
    return values


def _as_literal(value: Any, name: str) -> Any:
    """An option, as one that its `repr` gives back. The library checks its value."""
    if isinstance(value, dict):
        return {_as_literal(key, name): _as_literal(each, name) for key, each in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, (str, int)):
        return value
    raise OptionError(f"{name} has {describe(value)}; expected a string, an integer, True or False")


def gemm(
    a: torch.Tensor,
    b: torch.Tensor | Sequence[torch.Tensor],
    *,
    c: torch.Tensor | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    epilogue: str | Callable[..., Any] | None = None,
    args: dict[str, Any] | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    out_dtype: Any = None,
    device: str | _core.Device | None = None,
    tf32: bool = False,
    batch_invariant: bool = False,
    tune: bool = False,
    family: str | None = None,
    config: dict[str, int] | None = None,
    language: str | None = None,
) -> Any:
    """`tw.gemm` for torch tensors, with autograd and autocast. `torch.compile` traces it without a break.

    Gradients reach every floating-point tensor: the operands, `c`, the scales and those in `args`. There is
    no `out` or `stream`: the result is new, and the stream is torch's current one.
    """
    weights = [_operand(each, "b") for each in _one_or_two(b, "b")]
    args = {} if args is None else args
    if not isinstance(args, dict) or not all(isinstance(name, str) and name.isidentifier() for name in args):
        raise EpilogueError(f"args is {describe(args)}; expected a dict from names to numbers and tensors")
    if callable(epilogue):
        epilogue = trace(epilogue, len(weights), args)
    if not (epilogue is None or isinstance(epilogue, str)):
        raise EpilogueError(
            f"epilogue is {describe(epilogue)}; expected an expression as a string, or a function"
        )

    scales = _one_or_two(scale_b, "scale_b")
    keywords = {"c": c, "alpha": alpha, "beta": beta, "scale_a": scale_a}
    keywords |= {"scale_b": scales[0]} if len(scales) == 1 else {}
    keywords = {name: value for name, value in keywords.items() if value is not None}
    keywords |= {"scale_b0": scales[0], "scale_b1": scales[1]} if len(scales) == 2 else {}
    arrays, numbers = {}, {}
    for name, given in ({KEYWORD + name: value for name, value in keywords.items()} | args).items():
        value = given.item() if isinstance(given, np.generic) else given
        if isinstance(value, torch.Tensor):
            arrays[name] = value
        elif isinstance(value, int) and not _INT64.min <= value <= _INT64.max:
            raise DTypeError(f"{name.lstrip(KEYWORD)} is {describe(value)}; expected an integer within range")
        elif isinstance(value, _NUMBERS):
            numbers[name] = value
        else:
            raise DTypeError(
                f"{name.lstrip(KEYWORD)} is {describe(value)}; expected a number or a torch tensor"
            )

    options: dict[str, Any]
    options = {"device": device and str(device), "family": family, "config": config, "language": language}
    options |= {"tf32": tf32, "batch_invariant": batch_invariant, "tune": tune}
    options = {name: _as_literal(value, name) for name, value in options.items()}
    if out_dtype is not None:
        several = out_dtype if isinstance(out_dtype, (tuple, list)) else [out_dtype]
        options["out_dtype"] = [_name_of(each, "out_dtype") for each in several]
    outputs = _GEMM(
        _operand(a, "a"),
        weights[0],
        weights[1] if len(weights) == 2 else None,
        epilogue or "",
        " ".join([*arrays, *numbers]),
        list(arrays.values()),
        list(numbers.values()),
        repr({key: value for key, value in options.items() if value}),
    )
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
