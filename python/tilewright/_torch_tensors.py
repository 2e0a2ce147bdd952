"""How the extension reads and allocates torch's tensors. Imported once it has met one."""

import contextlib
import os
from types import ModuleType
from typing import Any

import torch

from . import _queues
from ._arrays import COMMON_NAMES, Library, Opaque, Order
from ._errors import ShapeError

_DTYPES = {ours: getattr(torch, common) for ours, common in COMMON_NAMES.items()}


def on_stream(tensor: Any, stream: Any) -> Any:
    """Makes `stream` current. torch's allocator reuses memory safely only on the stream that it came from."""
    if stream is not None and tensor.is_xpu:
        if not _queues.is_torch_queue(stream):
            stream = torch.xpu.get_stream_from_external(_queues.queue_address(stream), tensor.device)
        return torch.xpu.stream(stream)
    if stream is None or not tensor.is_cuda:
        return contextlib.nullcontext()
    cuda = torch.cuda
    return cuda.stream(
        cuda.ExternalStream(stream, tensor.device) if stream else cuda.default_stream(tensor.device)
    )


def _watched() -> ModuleType:
    """Importing it registers the operators, which most programs never need."""
    from .torch.ops import _watched

    return _watched


class _Watchable(Library):
    """For calls that autograd or a tracer may have to see."""

    # What torch.autograd.graph.increment_version calls: a backward pass that needs the old values then fails.
    increment_version = staticmethod(torch._C._increment_version)

    def run_if_watched(self, owner: Any, function: str, keywords: dict[str, Any]) -> Any:
        return _watched().run_if_watched(owner, function, keywords)

    def check_kernel_argument(self, array: Any, name: str) -> None:
        _watched().check_kernel_argument(array, name)


class Torch(_Watchable):
    name = "torch"

    def internals(self, array: Any) -> tuple[bytes, int, dict[str, Any], int]:
        """What the extension's `TorchState` is made from."""
        inference_keys = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView).raw_repr()
        return os.fsencode(torch._C.__file__), inference_keys, vars(torch.autograd.forward_ad), array._cdata

    def check_writable(self, array: Any, name: str) -> None:
        if array.is_neg():
            raise ShapeError(
                f"{name} is a lazily negated view; expected a plain tensor, as from resolve_neg()"
            )
        if array.is_conj():
            raise ShapeError(
                f"{name} is a lazily conjugated view; expected a plain tensor, as from resolve_conj()"
            )

    def current_stream(self, array: Any) -> int | None:
        return int(torch.cuda.current_stream(array.device).cuda_stream) if array.is_cuda else None

    def resolved(self, array: Any) -> Any:
        return array.resolve_neg()

    def is_usm(self, array: Any) -> bool:
        return bool(array.is_xpu)

    def current_queue(self, array: Any) -> Any:
        return torch.xpu.current_stream(array.device)

    def usm_layout(self, array: Any) -> tuple[Any, ...]:
        return array.data_ptr(), array.dtype, tuple(array.shape), array.stride()

    def order_before(self, array: Any, queue: Any) -> Order:
        if _queues.is_torch_queue(queue):  # As in torch, whoever names another stream orders it.
            return "queue"
        self.current_queue(array).synchronize()
        return "host"

    def export(self, array: Any, stream: int) -> Any:
        return super().export(array.detach().resolve_neg(), stream)

    def plain_copy(self, array: Any, stream: int | None) -> Any:
        with on_stream(array, stream):
            return array.detach().resolve_neg().resolve_conj()

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, stream: int | None) -> Any:
        if stream is None:  # torch parses separate sizes faster than a tuple.
            return like.new_empty(*shape or [()], dtype=_DTYPES[dtype])
        with on_stream(like, stream):
            return like.new_empty(shape, dtype=_DTYPES[dtype])


class TorchSubclass(_Watchable, Opaque):
    """Such as FakeTensor and DTensor."""

    name = "torch subclass"


def library_of_tensor(kind: Any) -> Library:
    if kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return Torch()
    return TorchSubclass(f"a {kind.__name__} redefines torch's operators")


def _hide_from_dynamo() -> None:
    """`torch.compile` runs the extension eagerly, but would compile each function that it calls back."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for member in *vars(_Watchable).values(), *vars(Torch).values():
        if hasattr(member, "__code__"):
            frames.set_code_exec_strategy(member.__code__, skip)


_hide_from_dynamo()
