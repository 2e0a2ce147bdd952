"""`tilewright.torch.gemm`: `tw.gemm` as an operator with autograd."""

import weakref

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import tilewright as tw
from tilewright.torch import conv2d, gemm, grouped_gemm

M, N, K = 3, 5, 4
BOTH_MODES = {"check_forward_ad": True, "fast_mode": True}


def leaf(*shape, dtype=torch.float64, device="cpu"):
    return torch.randn(shape, device=device).to(dtype).requires_grad_()


def channels_last(x):
    return x.detach().contiguous(memory_format=torch.channels_last).requires_grad_()


def operator_and_arguments(call):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function.namespace == "tilewright":
                self.call = function, args
            return function(*args, **(kwargs or {}))

    with Recorder() as recorder:
        call()
    return recorder.call


def test_values_and_gradients_are_torchs(device):
    home = "cuda" if device.startswith("cuda") else "cpu"
    x, w, bias = (leaf(*shape, dtype=torch.float32, device=home) for shape in [(2, M, K), (N, K), (N,)])
    ours = gemm(
        x, w.T, epilogue="gelu(acc + bias) * s", args={"bias": bias, "s": np.float32(2)}, device=device
    )
    theirs = functional.gelu(functional.linear(x, w, bias)) * 2
    torch.testing.assert_close(ours, theirs)
    gradient = torch.randn_like(theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, (x, w, bias), gradient) for y in (ours, theirs)))


@pytest.mark.parametrize(
    "epilogue",
    [
        "acc + x - y",
        "relu(acc) + leaky_relu(acc, x) + gelu(acc, approximate='tanh') * gelu_tanh(y), silu(acc) / 9",
        "z = abs(acc) + 1  # ; ,\n  t = log(z) * sqrt(z) - rsqrt(z);; "
        "t + erf(-acc) * exp(x), tanh(t) * sigmoid(y)",
        "where(-1 < acc < x, minimum(acc, y), maximum(other=x, input=acc))"
        " + clamp(acc, max=y) * clamp(x, -inf, 1)",
        "x * y + hardswish(cast(acc, 'f64'))",
    ],
)
def test_gradcheck_of_epilogues(epilogue):
    def function(a, b, x, y):
        return gemm(a, b, epilogue=epilogue, args={"x": x, "y": y})

    assert torch.autograd.gradcheck(function, (leaf(M, K), leaf(K, N), leaf(N), leaf(M, 1)), **BOTH_MODES)


def test_spellings_that_python_would_refuse():
    a, b, gain = leaf(M, K), leaf(K, N), leaf(N)
    ours = gemm(a, b, epilogue="in = acc *\r lambda; in * 007 + 1__0.05e-01 * acc", args={"lambda": gain})
    theirs = a @ b * gain * 7 + 1.005 * (a @ b)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (a, b, gain)) for y in (ours, theirs)))
    a, b, gain = (each.to("meta") for each in (a, b, gain))
    assert gemm(a, b, epilogue="+sum(acc * lambda, -1)", args={"lambda": gain}).shape == (M,)


@pytest.mark.parametrize(
    ("epilogue", "slope"),
    [
        pytest.param("acc" + " + acc" * 1900, 1901, id="long sum", marks=pytest.mark.exhaustive),
        pytest.param(
            "y = (acc" + " * x\n / x" * 950 + "); sum(y + y, -1)",
            2,
            id="long product",
            marks=pytest.mark.exhaustive,
        ),
        pytest.param("abs(x * x + x * " * 99 + "x" + ")" * 99 + " * acc", 100, id="deep"),
    ],
)
def test_gradients_and_shapes_of_the_largest_epilogues(epilogue, slope):
    a, b = leaf(M, K), leaf(K, N)
    ours = gemm(a, b, epilogue=epilogue, args={"x": 1.0})
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (a, b)) for y in (ours, a @ b * slope)))
    assert gemm(a.to("meta"), b.to("meta"), epilogue=epilogue, args={"x": 1.0}).shape == ours.shape


def test_gradients_beside_numbers_that_torch_would_refuse():
    lowest = "minimum(-3.4028235e38, maximum(-1e300, -100000000000000000000))"
    a, b = leaf(M, K, dtype=torch.float32), leaf(K, N, dtype=torch.float32)
    ours = gemm(a, b, epilogue=f"where(cast(relu(acc), 'boolean'), acc, {lowest})")
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (a, b)) for y in (ours, (a @ b).relu())))


def test_numpy_scalars_as_options():
    a, b = leaf(M, K), leaf(K, N)
    config = {name: np.int64(value) for name, value in tw.plan(a, b).config.items()}
    ours = gemm(a, b, epilogue="acc * on", args={"on": np.True_}, tf32=np.False_, config=config)
    torch.testing.assert_close(ours, a @ b)


def test_reductions():
    def function(a, b):
        return gemm(
            a, b, epilogue="y = tanh(acc); top = amax(y, -1); y = y * y; y, top, sum(y, axis=-2), amin(y)"
        )

    inputs = leaf(2, M, K), leaf(K, N)
    assert torch.autograd.gradcheck(function, inputs, **BOTH_MODES)
    torch.library.opcheck(*operator_and_arguments(lambda: function(*inputs)))


def test_gradcheck_of_c_and_the_factors():
    def function(a, b, c, alpha, scale_a, scale_b):
        return gemm(a, b, c=c, alpha=alpha, beta=0.5, scale_a=scale_a, scale_b=scale_b)

    inputs = leaf(M, K), leaf(K, N), leaf(M, N), leaf(), leaf(M, 1), leaf(1, N)
    assert torch.autograd.gradcheck(function, inputs, **BOTH_MODES)


def test_first_and_second_derivatives_of_two_weights():
    def function(x, gate, up, scale):
        return gemm(x, (gate, up), scale_b=(2, scale), epilogue=lambda acc0, acc1: tw.silu(acc0) * acc1)

    inputs = leaf(M, K), leaf(K, N), leaf(K, N), leaf(1, N)
    assert torch.autograd.gradcheck(function, inputs, **BOTH_MODES)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((K,), (K, N)),
        ((M, K), (K,)),
        ((K,), (K,)),
        ((K,), (2, K, N)),
        ((2, 1, M, K), (3, K, N)),
        ((0, K), (K, N)),
    ],
)
def test_gradients_of_vectors_and_batches(a, b):
    a, b = leaf(*a), leaf(*b)
    gradient = torch.randn_like(a @ b)
    torch.testing.assert_close(*(torch.autograd.grad(y, (a, b), gradient) for y in (gemm(a, b), a @ b)))


def test_vmap_over_nothing():
    assert torch.vmap(gemm, (0, None))(leaf(0, M, K), leaf(K, N)).shape == (0, M, N)


def test_a_c_that_is_not_read_spoils_no_gradient():
    a, c = leaf(M, K), torch.full((M, N), torch.nan, dtype=torch.float64)
    gemm(a, leaf(K, N), c=c, beta=0, epilogue="tanh(acc)").sum().backward()
    assert a.grad.isfinite().all()


def test_a_linear_epilogue_is_not_multiplied_again():
    y = gemm(leaf(M, K), leaf(K, N), epilogue="acc + bias", args={"bias": leaf(N)})
    before = tw.stats()["launches"]
    y.sum().backward()
    assert tw.stats()["launches"] - before == 2


def test_integer_operands_and_outputs():
    a, b = torch.ones(M, K, dtype=torch.int8), torch.ones(K, N, dtype=torch.int8)
    scale = leaf(1, N, dtype=torch.float32)
    y, rounded = gemm(a, b, scale_b=scale, epilogue="acc, cast(acc, 'i8')")
    assert (rounded.dtype, rounded.requires_grad) == (torch.int8, False)
    y.sum().backward()
    assert (scale.grad == M * K).all()


def test_a_gradient_follows_the_kernels_exact_integers():
    a, b = torch.full((M, K), 127, dtype=torch.int8), torch.full((K, N), 127, dtype=torch.int8)
    rows = 1_700_000_000 + torch.arange(M, dtype=torch.int32)[:, None]
    columns = 1_700_000_000 + torch.arange(N, dtype=torch.int32)
    gain, args = leaf(N, dtype=torch.float32), {"r": rows, "c": columns}
    y = gemm(
        a, b, epilogue="where(r + acc >= c + 64516, acc * acc * acc * acc * g, 0)", args=args | {"g": gain}
    )
    assert torch.equal(y != 0, rows >= columns)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), gain)[0], y.sum(0) / gain)


def test_forward_mode():
    x, w = torch.ones(2, 3, dtype=torch.float64), torch.ones(3, 2, dtype=torch.float64)
    assert (torch.func.jvp(lambda x: gemm(x, w), (x,), (x,))[1] == 3).all()


def test_derivatives_of_groups():
    """With an empty group, and a row in none, whose NaN must reach no gradient."""
    offsets = torch.tensor([2, 2, 4], dtype=torch.int32)

    def function(a, weights, scale, bias, y):
        a = torch.cat([a, a.new_full((1, K), torch.nan)])
        args = {"bias": tw.per_group(bias), "y": y}
        epilogue = "z = log(abs(acc + bias) * y * y); z, amax(z, 0)"
        return grouped_gemm(a, weights, offsets, scale_a=tw.per_group(scale), epilogue=epilogue, args=args)

    inputs = leaf(4, K), leaf(3, K, N), leaf(3), leaf(3, 5, N), leaf(N)
    assert torch.autograd.gradcheck(function, inputs, **BOTH_MODES)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 2, 6, 5), {"stride": (2, 3), "padding": (1, 0)}),
        ((2, 6, 5), {"padding": "same", "dilation": (1, 2)}),
    ],
)
def test_gradients_of_convolutions(shape, window):
    x, w = leaf(*shape), leaf(3, 2, 2, 3)
    results = conv2d(x, w, **window), functional.conv2d(x, w, **window)
    torch.testing.assert_close(*([y, *torch.autograd.grad(y.square().sum(), (x, w))] for y in results))
    assert conv2d(x.to("meta"), w.to("meta"), **window).shape == results[1].shape


def test_only_the_graph_keeps_the_inputs_alive():
    a = leaf(M, K) * 2
    alive, y = weakref.ref(a), gemm(a, leaf(K, N))
    del a
    y.sum().backward()
    assert alive() is None


def test_autocast():
    x, w = leaf(M, K, dtype=torch.float32), leaf(K, N, dtype=torch.float32)
    with torch.autocast("cpu"):
        ours, theirs = gemm(x, w), x @ w
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (x, w)) for y in (ours, theirs)))


@pytest.mark.parametrize(
    "call",
    [
        lambda: grouped_gemm(leaf(M, K), leaf(2, K, N), torch.tensor([1, 3], dtype=torch.int32)),
        lambda: conv2d(channels_last(leaf(2, 2, 4, 3)), leaf(3, 2, 2, 2), stride=(2, 1)),
        lambda: gemm(leaf(2, M, K), (leaf(K, N), leaf(K, N)), epilogue="silu(acc0) * acc1, acc1"),
        lambda: gemm(
            leaf(M, K), leaf(K, N), c=leaf(N), beta=2, epilogue="acc * s", args={"s": 0.5}, out_dtype="f32"
        ),
    ],
)
def test_opcheck(call):
    torch.library.opcheck(*operator_and_arguments(call))


def test_it_is_traced_without_a_break():
    def layer(x, w, bias):
        options = {"epilogue": "gelu(acc + bias) * s", "args": {"bias": bias, "s": x.shape[0]}}
        return gemm(x, w.T, alpha=0.5, out_dtype=torch.float64, device="cpu", **options)

    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows in 3, 7:
        inputs = leaf(rows, K), leaf(N, K), leaf(N)
        results = compiled(*inputs), layer(*inputs)
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in results))


def test_a_function_as_the_epilogue_of_compiled_code():
    def layer(x, w):
        return gemm(x, w, epilogue=lambda acc: tw.relu(acc) * 2) + 1

    x, w = leaf(M, K), leaf(K, N)
    torch.testing.assert_close(torch.compile(layer, backend="eager")(x, w), (x @ w).relu() * 2 + 1)


def test_meta_tensors():
    a, b = torch.empty(2, M, K, device="meta", dtype=torch.float8_e4m3fn), torch.empty(K, N, device="meta")
    y = gemm(a, b.to(a.dtype))
    assert (y.shape, y.dtype, y.device.type) == ((2, M, N), torch.bfloat16, "meta")
    outputs = gemm(a, b.to(a.dtype), epilogue="y = cast(acc, 'f16'); y, amax(y, axis=(0, -1))")
    assert [(each.shape, each.dtype) for each in outputs] == [
        ((2, M, N), torch.float16),
        ((M,), torch.float32),
    ]
    small = a.to(torch.int8), b.to(torch.int8)
    assert [each.dtype for each in gemm(*small, epilogue="acc, sum(acc)")] == [torch.int32, torch.int64]
    assert gemm(*small, alpha=2.0).dtype == torch.float32
    with pytest.raises(tw.EpilogueError, match="column 5"):
        gemm(b.T, b, epilogue="acc $ 2")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"b": np.ones((K, N))}, tw.DTypeError, "b is a numpy.ndarray .*; expected a torch tensor"),
        ({"b": torch.ones(N, N).double()}, tw.ShapeError, "b"),
        ({"b": ()}, tw.ShapeError, "b holds 0 items"),
        ({"epilogue": "acc + bais"}, tw.EpilogueError, "unknown name 'bais'"),
        ({"epilogue": 3}, tw.EpilogueError, "epilogue is 3"),
        ({"epilogue": "acc", "args": {"a b": 1}}, tw.EpilogueError, "expected a dict from names"),
        ({"c": "one"}, tw.DTypeError, "c is 'one'"),
        ({"alpha": 2**64}, tw.DTypeError, "alpha is .*; expected an integer within range"),
        ({"epilogue": "acc + n", "args": {"n": -(2**70)}}, tw.DTypeError, "n.* is .* within range"),
        ({"scale_b": (None, 2)}, tw.DTypeError, r"scale_b\[0\] is None"),
        ({"family": object()}, tw.OptionError, "family has <object"),
        ({"tf32": "no"}, tw.OptionError, "tf32 is 'no'"),
        ({"out": torch.ones(M, N)}, TypeError, "unexpected keyword argument 'out'"),
        ({"out_dtype": torch.int16}, tw.DTypeError, "out_dtype"),
    ],
)
def test_errors(options, error, message):
    with pytest.raises(error, match=message):
        gemm(**{"a": leaf(M, K), "b": leaf(K, N)} | options)
