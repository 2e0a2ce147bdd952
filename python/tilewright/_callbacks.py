"""Hands the extension the parts of its work that are written in Python."""

from typing import Any

from . import _arrays, _core, _display, _errors, _queues, _trace


def with_channels_before_pixels(array: Any) -> Any:
    """From (..., H, W, C) to (..., C, H, W): a view, in libraries that have them."""
    last = array.ndim - 1
    axes = (*range(last - 2), last, last - 2, last - 1)
    if hasattr(array, "permute"):  # torch
        return array.permute(axes)
    if hasattr(array, "transpose"):
        return array.transpose(axes)
    return array.__array_namespace__().permute_dims(array, axes)


def register() -> None:
    errors: list[type[Exception]] = [_errors.Error, *_errors.Error.__subclasses__()]
    _core.set_callbacks(
        error_classes={each.__name__: each for each in errors},
        describe=_errors.describe,
        dtype_name=_arrays.dtype_name,
        library_of=_arrays.library_of,
        queue_address=_queues.queue_address,
        show_progress=_display.show_progress,
        stream_handle=_arrays.stream_handle,
        torch_device_name=_arrays.torch_device_name,
        trace=_trace.trace,
        usual_queue=_queues.usual_queue,
        with_channels_before_pixels=with_channels_before_pixels,
    )
