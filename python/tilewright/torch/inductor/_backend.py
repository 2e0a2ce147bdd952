"""`torch.compile(backend="tilewright")`: Inductor, with one more pass."""

from typing import Any

import torch
from torch._inductor import config

from ..._core import Device
from ..._errors import OptionError, describe
from ._fusion import FuseProducts

_PASS = "post_grad_custom_post_pass"
_OPTIONS = {"tilewright.force": bool, "tilewright.cpu_device": str}


class Backend:
    __name__ = "tilewright"

    def __init__(self) -> None:
        self._with_cuda_graphs: Any = None

    def __call__(
        self,
        graph: torch.fx.GraphModule,
        example_inputs: list[Any],
        *,
        mode: str | None = None,
        options: dict[str, Any] | None = None,
        name: str | None = None,
    ) -> Any:
        theirs = dict(options or {})
        ours = {key: theirs.pop(key) for key in list(theirs) if key.startswith("tilewright")}
        earlier = theirs.pop(_PASS, getattr(config, _PASS)) or ()
        earlier = tuple(earlier) if isinstance(earlier, list | tuple) else (earlier,)

        # What torch.compile makes of backend="inductor", so modes and options mean the same.
        inductor = torch._TorchCompileInductorWrapper(mode, theirs, None, *([name] if name else []))
        inductor.config[_PASS] = FuseProducts(**_checked(ours), earlier=earlier)
        if inductor.config.get("triton.cudagraphs", config.triton.cudagraphs):
            self._with_cuda_graphs = inductor
        return inductor(graph, example_inputs)

    def reset(self) -> None:
        """Called by `torch.compiler.reset`."""
        if self._with_cuda_graphs:
            self._with_cuda_graphs.reset()
            self._with_cuda_graphs = None


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    for key, value in options.items():
        if key not in _OPTIONS:
            raise OptionError(f"unknown option '{key}'; expected {' or '.join(_OPTIONS)}")
        if not isinstance(value, _OPTIONS[key]):
            raise OptionError(f"{key} is {describe(value)}; expected a {_OPTIONS[key].__name__}")
    if (name := options.get("tilewright.cpu_device")) is not None:
        if name != "cpu" and not name.startswith("sycl:cpu"):
            raise OptionError(f"tilewright.cpu_device is '{name}'; expected 'cpu' or 'sycl:cpu'")
        Device(name)  # Says how to get it, if it is missing.
    return {key.removeprefix("tilewright."): value for key, value in options.items()}


backend = Backend()
