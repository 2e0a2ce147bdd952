"""What the tests of the torch.compile back end share."""

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import tilewright.torch
from tilewright.torch.inductor._fusion import FuseProducts
from tilewright.torch.inductor._kernel import FUSED
from tilewright.torch.ops._recipe import parse


def compiled(function, *, force=True, options=None, **keywords):
    """Through the real back end, as one graph."""
    torch.compiler.reset()
    tilewright.torch.report(clear=True)
    options = ({"tilewright.force": True} if force else {}) | (options or {})
    return torch.compile(function, backend="tilewright", fullgraph=True, options=options or None, **keywords)


def _apply_pass(graph):
    graph.graph.eliminate_dead_code()
    view_to_reshape(graph)
    FuseProducts(force=True)(graph.graph)
    graph.graph.lint()
    graph.recompile()
    return graph


def passed(function, **keywords):
    """As `compiled`, but torch's eager operators run what is left, which spares Inductor's C++ compiler."""
    torch.compiler.reset()
    tilewright.torch.report(clear=True)
    backend = aot_autograd(
        fw_compiler=lambda graph, _: make_boxed_func(_apply_pass(graph)),
        decompositions=select_decomp_table(),
        partition_fn=min_cut_rematerialization_partition,
    )
    return torch.compile(function, backend=backend, fullgraph=True, **keywords)


def launches_of(function, *inputs):
    before = tilewright.stats()["launches"]
    function(*inputs)
    return tilewright.stats()["launches"] - before


class Block(torch.nn.Module):
    """Four linear layers that make three kernels, and leave nothing for Inductor in the forward pass."""

    def __init__(self, width=16):
        super().__init__()
        self.up, self.down = torch.nn.Linear(width, 2 * width), torch.nn.Linear(2 * width, width)
        self.gate, self.value = (torch.nn.Linear(width, width, bias=False) for _ in range(2))

    def forward(self, x):
        x = x + self.down(functional.gelu(self.up(x)))
        return functional.silu(self.gate(x)) * self.value(x)


def random(*shape, dtype=torch.float32, device="cpu"):
    return (torch.randn(shape, device=device) / 2).to(dtype)


class Fused:
    """The back end's pass, run on the graph that Inductor would give it, without Inductor's slow compile."""

    def __init__(self, function, *inputs, symbolic=False):
        self.function, self.inputs = function, inputs
        mode = "symbolic" if symbolic else "fake"
        tilewright.torch.report(clear=True)
        self.graph = _apply_pass(make_fx(function, select_decomp_table(), tracing_mode=mode)(*inputs))
        self.report = tilewright.torch.report(clear=True)

    @property
    def epilogues(self):
        calls = self.graph.graph.find_nodes(op="call_function", target=FUSED)
        return [parse(call.args[1])["epilogue"].replace('"', "'") for call in calls]

    @property
    def remaining(self):
        """The names of the operators that are left to Inductor, views aside."""
        targets = [node.target for node in self.graph.graph.nodes if hasattr(node.target, "overloadpacket")]
        names = {target.overloadpacket.__name__ for target in targets if not target.is_view}
        return names - {"_fused", "sym_size"}

    def check(self, *inputs, tolerance=1e-5):
        """Values, types and strides are eager's, and so is what becomes of the inputs."""
        ours, theirs = ([each.clone() for each in inputs or self.inputs] for _ in range(2))
        options = {"rtol": tolerance, "atol": tolerance, "equal_nan": True}
        torch.testing.assert_close(self.graph(*ours), self.function(*theirs), check_stride=True, **options)
        torch.testing.assert_close(bits(ours), bits(theirs), rtol=0, atol=0)
        return self


def bits(tensors):
    return [each.contiguous().flatten().view(torch.uint8) for each in tensors]
