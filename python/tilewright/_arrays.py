"""What differs between array libraries, for the extension. None is imported until it is needed."""

import contextlib
import importlib
import sys
from typing import Any, Literal

from . import _queues
from ._errors import DeviceError, DTypeError, ShapeError

# Our names for element types, and the names that NumPy, ml_dtypes, torch, CuPy and JAX share.
COMMON_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "i8": "int8",
    "u8": "uint8",
    "i32": "int32",
    "i64": "int64",
    "boolean": "bool",
}
_OUR_NAMES = {common: ours for ours, common in COMMON_NAMES.items()} | {ours: ours for ours in COMMON_NAMES}

# DLPack's device types.
_HOST = (1, 3, 11)
_CUDA = (2, 13)

# What orders an array's later uses after a call: its queue, dpctl's events, or a wait on the host.
Order = Literal["queue", "events", "host"]


def dtype_name(dtype: Any) -> str | None:
    """Our name for an element type, if it is one of ours."""
    if isinstance(dtype, str):  # Never through NumPy, where "i8" and "f16" count bytes.
        return _OUR_NAMES.get(dtype)
    if type(dtype).__module__ == "torch":
        return _OUR_NAMES.get(str(dtype).removeprefix("torch."))
    import numpy as np

    if isinstance(dtype, np.dtype | type):
        with contextlib.suppress(TypeError):
            return _OUR_NAMES.get(np.dtype(dtype).name)
    return None


def numpy_dtype(name: str) -> Any:
    import numpy as np

    common = COMMON_NAMES[name]
    return np.dtype(getattr(np, common, None) or getattr(importlib.import_module("ml_dtypes"), common))


def stream_handle(stream: Any) -> int | None:
    for attribute in "cuda_stream", "ptr":  # torch, CuPy
        if isinstance(handle := getattr(stream, attribute, None), int):
            return handle
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return int(stream) if hasattr(stream, "__index__") and not isinstance(stream, bool) else None


def torch_device_name(device: Any) -> str:
    """torch's ROCm build calls an AMD GPU "cuda"."""
    return str(device).replace("cuda", "hip") if sys.modules["torch"].version.hip else str(device)


def _namespace_with(like: Any, dtype: str) -> Any:
    namespace = like.__array_namespace__()
    if not hasattr(namespace, COMMON_NAMES[dtype]):
        raise DTypeError(f"the result is {dtype}, which the library of a lacks; pass out_dtype")
    return namespace


class Library:
    """Any array with DLPack. A `stream` of None below means that the caller named none."""

    name = "dlpack"

    def on_host(self, array: Any) -> bool:
        return array.__dlpack_device__()[0] in _HOST

    def is_host_scalar(self, array: Any) -> bool:
        return getattr(array, "ndim", None) == 0 and hasattr(array, "item") and self.on_host(array)

    def check_writable(self, array: Any, name: str) -> None:
        """Raises if `array` must not be an output, for a reason that DLPack does not show."""

    def resolved(self, array: Any) -> Any:
        """An array whose memory holds the values of `array`."""
        return array

    def is_usm(self, array: Any) -> bool:
        """If so, the library also has `current_queue`, `usm_layout` and `order_before`."""
        return False

    def current_stream(self, array: Any) -> int | None:
        """For an array on a device. None if the library's work is on a stream that it does not tell."""
        return None

    def export(self, array: Any, stream: int) -> Any:
        """A DLPack capsule, whose memory is ready for work on `stream`."""
        device_type = array.__dlpack_device__()[0]
        # DLPack spells CUDA's default stream 1.
        order = {} if device_type in _HOST else {"stream": stream or int(device_type in _CUDA)}
        try:
            return array.__dlpack__(max_version=(1, 3), **order)
        except TypeError:
            return array.__dlpack__(**order)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, stream: int | None) -> Any:
        if hasattr(like, "__array_namespace__"):
            namespace = _namespace_with(like, dtype)
            return namespace.empty(shape, dtype=getattr(namespace, COMMON_NAMES[dtype]), device=like.device)
        if self.on_host(like):
            return NumPy().empty(like, shape, dtype, stream)
        raise DeviceError(f"a is a {type(like).__name__}, whose library offers no way to allocate; pass out")


class NumPy(Library):
    name = "numpy"

    def __init__(self) -> None:
        import numpy as np

        self._empty = np.empty
        self._dtypes: dict[str, Any] = {}

    def plain_copy(self, array: Any, stream: int | None) -> Any:
        """Aligned, and in the machine's byte order."""
        return array.astype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder())

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, stream: int | None) -> Any:
        if dtype not in self._dtypes:
            self._dtypes[dtype] = numpy_dtype(dtype)
        return self._empty(shape, self._dtypes[dtype])


class NumPyScalar(Library):
    name = "numpy scalar"


class _CudaStream:
    """A handle in the form that CUDA's Python libraries pass between them."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


class CuPy(Library):
    def current_stream(self, array: Any) -> int | None:
        with array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, stream: int | None) -> Any:
        cupy = sys.modules["cupy"]
        # Its pool, too, keeps memory by stream.
        with like.device, contextlib.nullcontext() if stream is None else self._wrap(stream):
            return cupy.empty(shape, numpy_dtype(dtype))

    @staticmethod
    def _wrap(stream: int) -> Any:
        cuda = sys.modules["cupy"].cuda
        if hasattr(cuda.Stream, "from_external"):  # From CuPy 14, which warns of the other way.
            return cuda.Stream.from_external(_CudaStream(stream))
        return cuda.ExternalStream(stream)


class Usm(Library):
    """The arrays of dpctl and dpnp, and dpctl's blocks of memory."""

    def on_host(self, array: Any) -> bool:
        return False

    def check_writable(self, array: Any, name: str) -> None:
        if not array.flags.writable:
            raise ShapeError(f"{name} is read-only; expected an array that can be written")

    def is_usm(self, array: Any) -> bool:
        return True

    def current_queue(self, array: Any) -> Any:
        return array.sycl_queue

    def usm_layout(self, array: Any) -> tuple[Any, ...]:
        """The address, the type, the shape, and the strides in elements, if it is not contiguous."""
        import numpy as np

        layout = array.__sycl_usm_array_interface__
        dtype = np.dtype(layout["typestr"])
        address = layout["data"][0] + layout.get("offset", 0) * dtype.itemsize
        return address, dtype, layout["shape"], layout.get("strides") or ()

    def order_before(self, array: Any, queue: Any) -> Order:
        return "events" if _queues.order_before(array.sycl_queue, queue) else "host"

    order_after = staticmethod(_queues.order_after)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, stream: Any) -> Any:
        return _namespace_with(like, dtype).empty(
            shape, dtype=COMMON_NAMES[dtype], usm_type=like.usm_type, sycl_queue=like.sycl_queue
        )


class Jax(Library):
    def check_writable(self, array: Any, name: str) -> None:
        raise ShapeError(f"{name} is a JAX array, which is read-only; expected an array that can be written")

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, stream: int | None) -> Any:
        # JAX would allocate f32 instead, which is too small.
        if dtype == "f64" and not sys.modules["jax"].config.jax_enable_x64:
            raise DTypeError("the result is f64, which JAX has only under jax_enable_x64; expected that set")
        return super().empty(like, shape, dtype, stream)


class Opaque(Library):
    """An array whose memory, if it has any, does not tell its values."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def on_host(self, array: Any) -> bool:
        return True

    def is_host_scalar(self, array: Any) -> bool:
        return False

    def export(self, array: Any, stream: int) -> Any:
        raise BufferError(self._reason)


def library_of(kind: Any) -> Library | None:
    """None unless `kind` is a type of array."""

    def derives_from(module: str, name: str) -> bool:
        return issubclass(kind, getattr(sys.modules.get(module), name, ()))

    if derives_from("numpy.ma", "MaskedArray"):
        return Opaque("the mask of a MaskedArray would be ignored")
    if derives_from("numpy", "ndarray"):
        return NumPy()
    if derives_from("numpy", "generic"):
        return NumPyScalar()
    if derives_from("torch", "Tensor"):
        from ._torch_tensors import library_of_tensor

        return library_of_tensor(kind)
    if derives_from("jax.core", "Tracer"):
        return Opaque(
            "it is a JAX tracer, which has no memory; call outside jax.jit, jax.grad and jax.vmap, "
            "or through jax.pure_callback"
        )
    if derives_from("cupy", "ndarray"):
        return CuPy()
    if hasattr(kind, "__sycl_usm_array_interface__") and hasattr(kind, "sycl_queue"):
        return Usm()
    if not (hasattr(kind, "__dlpack__") and hasattr(kind, "__dlpack_device__")):
        return None
    return Jax() if kind.__module__.startswith("jax") else Library()
