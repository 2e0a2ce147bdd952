"""What a PyTorch user who knows the fused kernels would run. These race beside torch's plain operators."""

from collections.abc import Callable

import torch
from torch.nn.functional import gelu, silu

from tilewright._bench import with_torch
from tilewright._bench.draws import GELU, RESIDUAL, SWIGLU
from tilewright._bench.products import Call, Contender, mapped, run

# By epilogue. Each takes a, the weights, the epilogue's arrays and the scales.
TO_COMPILE: dict[str | None, Callable[..., torch.Tensor]] = {
    None: lambda a, b: a @ b,
    GELU: lambda a, b, bias: gelu(a @ b + bias, approximate="tanh"),
    RESIDUAL: lambda a, b, residual: a @ b + residual,
    SWIGLU: lambda a, gate, up: silu(a @ gate) * (a @ up),
    "scaled": lambda a, b, scale_a, scale_b: torch._scaled_mm(
        a, b, scale_a, scale_b, out_dtype=torch.bfloat16
    ),
}


def operands(call: Call) -> list[torch.Tensor]:
    scales = [call["scale_a"], *call["scale_b"]] if "scale_a" in call else []
    return [call["a"], *call["b"], *call["args"].values(), *scales]


def addmm(call: Call) -> list[torch.Tensor]:
    a, b, added = operands(call)
    return [torch.addmm(added, a, b, out=call["out"][0])]


def cublaslt_gelu(call: Call) -> list[torch.Tensor]:
    a, b, bias = operands(call)
    return [torch._addmm_activation(bias, a, b, use_gelu=True, out=call["out"][0])]


def gelu_in_place(call: Call) -> list[torch.Tensor]:
    return [torch.ops.aten.gelu_(*addmm(call), approximate="tanh")]


def cudnn_relu(call: Call) -> list[torch.Tensor]:
    x, w, bias = operands(call)
    window = call["stride"], call["padding"], call["dilation"]
    return [torch.cudnn_convolution_relu(x, w, bias.view(-1), *window, 1)]


def through_f32(call: Call) -> list[torch.Tensor]:
    """Without instructions for the type, this detour can be hundreds of times faster for torch."""
    wide = mapped(call | {"out": []}, torch.Tensor.float) | {"out": [torch.empty(call["out"][0].shape)]}
    return [call["out"][0].copy_(*with_torch.peer(None, on_gpu=False)(wide))]


def inductor(function: Callable[..., torch.Tensor]) -> Contender:
    """Compiles on its first call, which takes tens of seconds. The harness captures the graph itself."""
    torch.compiler.reset()
    compiled = torch.compile(function, mode="max-autotune-no-cudagraphs", dynamic=False)
    return lambda call: [compiled(*operands(call))]


def more_peers(call: Call, on_gpu: bool, with_inductor: bool) -> dict[str, Contender]:
    epilogue, peers = call.get("epilogue"), {}
    if call.get("language") == "sycl" and on_gpu:
        peers["our CUDA build"] = lambda given: run(given | {"language": "cuda"})
    if "stride" in call:
        return peers | ({"cuDNN fused": cudnn_relu} if on_gpu and epilogue == "relu(acc + bias)" else {})
    if "offsets" in call:
        return peers
    if epilogue == RESIDUAL:
        peers["addmm"] = addmm
    if epilogue == GELU:
        peers |= {"cuBLASLt GELU": cublaslt_gelu} if on_gpu else {"torch in place": gelu_in_place}
    if not on_gpu and call["a"].dtype in ("bf16", "f16", "i8"):
        peers["torch in f32"] = through_f32
    if with_inductor and (function := TO_COMPILE.get("scaled" if "scale_a" in call else epilogue)):
        peers["Inductor"] = inductor(function)
    return peers
