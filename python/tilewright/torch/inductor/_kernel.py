"""The operators through which compiled graphs run our kernels.

The recipe travels as text in the generated code, so code from Inductor's cache needs nothing else.
"""

import functools
import itertools
from typing import Any

import torch
from torch._inductor import ir, lowering
from torch._inductor.select_algorithm import ExternKernelChoice
from torch._inductor.virtualized import V

from ..._core import unwatched
from ..._errors import ShapeError
from ..ops._evaluate import torch_dtype
from ..ops._recipe import join, parse

_library = torch.library.Library("tilewright", "FRAGMENT")
_library.define("_fused(Tensor[] inputs, str recipe) -> Tensor[]")
_library.define("_fused_into(Tensor[] inputs, Tensor(a!)[] outputs, str recipe) -> ()")
FUSED = torch.ops.tilewright._fused.default
_FUSED_INTO = torch.ops.tilewright._fused_into.default


def output_dtypes(recipe: str) -> list[torch.dtype]:
    return [torch_dtype(name) for name in parse(recipe)["out_dtype"]]


def allows_tf32(a: torch.Tensor) -> bool:
    return bool(
        a.dtype is torch.float32 and a.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
    )


@functools.cache
def _prepared(recipe: str) -> tuple[int, dict[str, int], bool, dict[str, Any]]:
    """How many weights, each argument's place among the inputs, whether it writes a mask, and the options."""
    options = join(itertools.count(), (), recipe)
    _, weights, places, dtypes = (options.pop(name) for name in ("a", "b", "args", "out_dtype"))
    return len(weights), places, "boolean" in dtypes, options


def _run_into(inputs: list[torch.Tensor], outputs: list[torch.Tensor], recipe: str) -> None:
    """A model that is not a CUDA graph may wait for the host, so this makes as few calls as it can."""
    weights, places, has_booleans, options = _prepared(recipe)
    if has_booleans:
        outputs = [each.view(torch.int8) if each.dtype is torch.bool else each for each in outputs]
    args = {}
    for name in places:
        args[name] = inputs[places[name]]
    a = inputs[0]
    try:
        unwatched.gemm(
            a,
            inputs[1] if weights == 1 else inputs[1:3],
            args=args,
            out=outputs[0] if len(outputs) == 1 else outputs,
            tf32=allows_tf32(a),
            **options,
        )
    except ShapeError:
        # Weights that are mapped from a file can lie at any address, and not every device reads them there.
        if not any(each.data_ptr() % each.itemsize for each in inputs):
            raise
        _run_into(
            [each.clone() if each.data_ptr() % each.itemsize else each for each in inputs], outputs, recipe
        )


def _new_outputs(inputs: list[torch.Tensor], recipe: str) -> list[torch.Tensor]:
    a, b = inputs[:2]
    dtypes = output_dtypes(recipe)
    return [a.new_empty((*a.shape[:-1], b.shape[-1]), dtype=dtype) for dtype in dtypes]


def _run(inputs: list[torch.Tensor], recipe: str) -> list[torch.Tensor]:
    outputs = _new_outputs(inputs, recipe)
    _run_into(inputs, outputs, recipe)
    return outputs


# Registered on import, because code from Inductor's cache finds it by name.
_EXTERN = ExternKernelChoice(_run_into, name="tilewright")


class _DirectCall(ir.FallbackKernel):
    """Generated Python calls our function itself: torch's dispatcher would take longer than the launch."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not V.graph.cpp_wrapper:
            self.python_kernel_name = _EXTERN.call_name()


def _lower(inputs: list[Any], recipe: str) -> list[Any]:
    """Inductor allocates the outputs, so that it can reuse their memory."""
    a, b = inputs[:2]
    shape = [*a.get_size()[:-1], b.get_size()[-1]]
    outputs = [
        lowering.empty_strided(shape, None, dtype=dtype, device=a.get_device())
        for dtype in output_dtypes(recipe)
    ]
    _DirectCall.create(_FUSED_INTO, inputs, outputs, recipe)
    return outputs


_library.impl("_fused", _run, "CompositeExplicitAutograd")
_library.impl("_fused_into", _run_into, "CompositeExplicitAutograd")
torch.library.register_fake(FUSED, _new_outputs, lib=_library)
torch.library.register_fake(_FUSED_INTO, lambda inputs, outputs, recipe: None, lib=_library)
lowering.register_lowering(FUSED, type_promotion_kind=None)(_lower)
