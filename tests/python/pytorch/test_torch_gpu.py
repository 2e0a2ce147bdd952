"""The torch.compile back end and the operator on a CUDA device."""

import copy

import pytest
import torch
from torch._dynamo.utils import counters
from torch.nn import functional
from torch_graphs import Block, compiled, launches_of, random

import tilewright as tw
from tilewright.torch import gemm, report

pytestmark = pytest.mark.gpu

BF16 = torch.bfloat16
WIDTH = 256


@pytest.fixture(autouse=True)
def no_skips_so_far():
    counters["inductor"]["cudagraph_skips"] = 0


def on_gpu(*shape, dtype=BF16):
    return random(*shape, dtype=dtype, device="cuda")


def assert_near(ours, exact, tolerance=2e-2):
    assert torch.linalg.norm(ours.double() - exact) <= tolerance * torch.linalg.norm(exact.double())


def blocks(dtype=BF16):
    block = Block(WIDTH).to("cuda", dtype)
    return block, copy.deepcopy(block).double()


@torch.no_grad()
@pytest.mark.parametrize("dtype", [BF16, torch.float16, torch.float32])
def test_every_class_of_rows_through_one_graph(dtype):
    block, exact = blocks(dtype)
    ours = compiled(block, dynamic=True)
    for batch, tokens in (2, 5), (3, 77), (8, 600):
        x = on_gpu(batch, tokens, WIDTH, dtype=dtype)
        assert_near(ours(x), exact(x.double()), 1e-5 if dtype == torch.float32 else 2e-2)
    assert launches_of(ours, x) == len(report()) == 3


@torch.no_grad()
def test_tf32_follows_torchs_setting():
    a = torch.full((WIDTH, WIDTH), 1 + 2**-13, device="cuda")
    b = torch.eye(WIDTH, device="cuda").T
    ours = compiled(lambda a, b: a @ b)
    assert torch.equal(ours(a, b), a)
    torch.set_float32_matmul_precision("high")
    try:
        assert (ours(a, b) == 1).all()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert all(entry.fused for entry in report())


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_training_under_autocast(cuda_graphs):
    block, exact = blocks(torch.float32)
    ours = compiled(block, options={"triton.cudagraphs": cuda_graphs})
    for _ in range(4):
        x, gradient = (on_gpu(4, 64, WIDTH, dtype=torch.float32) for _ in range(2))
        torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast("cuda", BF16):
            y = ours(x)
        found = torch.autograd.grad(y, list(block.parameters()), gradient)
        expected = torch.autograd.grad(exact(x.double()), list(exact.parameters()), gradient.double())
        for pair in zip(found, expected, strict=True):
            assert_near(*pair)
    assert all(entry.fused for entry in report())
    assert not counters["inductor"]["cudagraph_skips"]


@torch.no_grad()
def test_cuda_graphs_replay_our_kernels():
    block, exact = blocks()
    ours = compiled(block, options={"triton.cudagraphs": True})
    for _ in range(4):
        x = on_gpu(16, WIDTH)
        assert_near(ours(x), exact(x.double()))
    assert [entry.fused for entry in report()] == [True] * 3
    assert launches_of(ours, x) == 0


@torch.no_grad()
def test_a_number_on_the_host_is_not_frozen_into_a_cuda_graph():
    a, b = on_gpu(64, WIDTH), on_gpu(WIDTH, WIDTH)
    ours = compiled(lambda a, b, scale: a @ b * scale, options={"triton.cudagraphs": True})
    for scale in range(1, 5):
        assert_near(ours(a, b, torch.tensor(float(scale))), a.double() @ b.double() * scale)


@torch.no_grad()
def test_work_goes_on_the_current_stream():
    a, b = torch.zeros(64, WIDTH, device="cuda", dtype=BF16), torch.ones(WIDTH, 64, device="cuda", dtype=BF16)
    ours = compiled(lambda a, b: (a @ b).relu())
    ours(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        a.fill_(1)
        assert (ours(a, b) == WIDTH).all()


@torch.no_grad()
@pytest.mark.parametrize("mode", ["default", "reduce-overhead", "max-autotune"])
def test_races(mode):
    layer = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU()).to("cuda", BF16)
    exact, x, state = copy.deepcopy(layer).double(), on_gpu(512, WIDTH), torch.cuda.get_rng_state()
    ours = compiled(layer, force=False, mode=mode)
    for _ in range(3):
        assert_near(ours(x), exact(x.double()))
    (entry,) = report()
    assert min(entry.microseconds, entry.inductor_microseconds) > 0
    assert mode == "max-autotune" or torch.equal(torch.cuda.get_rng_state(), state)


def test_races_in_the_backward_pass():
    block, exact = blocks()
    x = on_gpu(512, WIDTH)
    ours = compiled(block, force=False, mode="reduce-overhead")
    for _ in range(3):
        torch.compiler.cudagraph_mark_step_begin()
        found = torch.autograd.grad(ours(x).sum(), block.up.weight)
    assert_near(*found, *torch.autograd.grad(exact(x.double()).sum(), exact.up.weight))
    assert all(entry.microseconds for entry in report())


@torch.no_grad()
@pytest.mark.parametrize("by_rows", [False, True])
def test_scaled_products(by_rows):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("the GPU has no 8-bit floats with a scale for each row")
    a, b = (on_gpu(rows, WIDTH, dtype=torch.float8_e4m3fn) for rows in (128, 512))
    scales = [torch.rand(shape, device="cuda") for shape in ([(128, 1), (1, 512)] if by_rows else [(), ()])]

    def layer(a, b, scale_a, scale_b):
        return functional.silu(torch._scaled_mm(a, b.T, scale_a, scale_b, out_dtype=BF16))

    exact = functional.silu(a.double() @ b.double().T * scales[0] * scales[1])
    assert_near(compiled(layer)(a, b, *scales), exact)
    assert "silu" in report()[0].epilogue


@torch.no_grad()
def test_masks_in_and_out():
    def function(a, b, mask):
        z = (a @ b).masked_fill(mask, 0)
        return z, z > 0

    a, b = (torch.randint(-1, 2, (WIDTH, WIDTH), device="cuda").to(BF16) for _ in range(2))
    mask = on_gpu(WIDTH, WIDTH) > 0
    torch.testing.assert_close(compiled(function)(a, b, mask), function(a, b, mask))
    assert report()[0].fused


def test_the_operator_in_a_compiled_graph():
    def layer(x, w, bias):
        return gemm(x, w.T, epilogue="gelu(acc + bias)", args={"bias": bias})

    inputs = [on_gpu(*shape).requires_grad_() for shape in [(4, 64, WIDTH), (512, WIDTH), (512,)]]
    exact = [each.detach().double().requires_grad_() for each in inputs]
    expected = torch.autograd.grad(functional.gelu(functional.linear(*exact)).sum(), exact)
    for function in layer, compiled(layer):
        for pair in zip(torch.autograd.grad(function(*inputs).sum(), inputs), expected, strict=True):
            assert_near(*pair)


def test_derivatives_of_the_librarys_own_functions():
    offsets = torch.tensor([40, 40, 100], dtype=torch.int32, device="cuda")
    group = torch.arange(128, device="cuda").ge(40) * 2
    gelu = {"epilogue": "gelu(acc + y)"}

    def grouped(a, b, y):
        rows = functional.gelu((a[:, None] @ b[group])[:, 0] + y[group])
        return functional.pad(rows[:100], (0, 0, 0, 28))

    cases = [
        (
            lambda a, b, y: tw.gemm(a, b, args={"y": y}, stream=torch.cuda.current_stream(), **gelu),
            lambda a, b, y: functional.gelu(a @ b + y),
            [(128, 64), (64, 32), (32,)],
        ),
        (
            lambda a, b, y: tw.grouped_gemm(a, b, offsets, args={"y": tw.per_group(y)}, **gelu),
            grouped,
            [(128, 64), (3, 64, 32), (3, 32)],
        ),
        (
            lambda x, w, y: tw.conv2d(x, w, padding=1, args={"y": y}, **gelu),
            lambda x, w, y: functional.gelu(functional.conv2d(x, w, padding=1) + y),
            [(2, 16, 8, 8), (32, 16, 3, 3), (32, 1, 1)],
        ),
    ]
    for ours, theirs, shapes in cases:
        inputs = tuple(on_gpu(*shape).requires_grad_() for shape in shapes)
        found, expected = (
            [*torch.autograd.grad(f(*xs).sum(), xs), *torch.func.jvp(f, xs, tuple(map(torch.cos, xs)))]
            for f, xs in [(ours, inputs), (theirs, tuple(each.double() for each in inputs))]
        )
        for pair in zip(found, expected, strict=True):
            assert_near(*pair)


@torch.no_grad()
@pytest.mark.parametrize("name", ["Bert", "Llama"])
def test_models_from_their_configurations(name):
    transformers = pytest.importorskip("transformers")
    llama_3_8b = {"intermediate_size": 14336, "num_key_value_heads": 8, "use_cache": False}
    config = getattr(transformers, f"{name}Config")(
        num_hidden_layers=2, **llama_3_8b if name == "Llama" else {}
    )
    with torch.device("cuda"):
        model = transformers.AutoModel.from_config(config).to(BF16).eval()
    tokens = torch.randint(1000, (2, 256), device="cuda")
    assert_near(compiled(model)(tokens)[0], copy.deepcopy(model).float()(tokens)[0], 4e-2)
    assert sum(entry.fused for entry in report()) >= 2 * 6
    assert sum(("gelu(" if name == "Bert" else "silu(acc") in entry.epilogue for entry in report()) == 2
