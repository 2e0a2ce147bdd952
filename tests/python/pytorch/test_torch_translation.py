"""From Inductor's graph to epilogues: what is taken, what is left, and that the values are eager's."""

import math

import pytest
import torch
from torch.nn import functional
from torch_graphs import Fused, random

from tilewright.torch.inductor import _fusion
from tilewright.torch.inductor._race import example
from tilewright.torch.inductor._rewrite import Excerpt

BF16 = torch.bfloat16
M, N, K = 6, 10, 8


def operands(dtype=torch.float32):
    return random(M, K, dtype=dtype), random(K, N, dtype=dtype)


def gpt2_gelu(x):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
@pytest.mark.parametrize(
    ("activation", "name"),
    [
        (functional.gelu, "gelu"),
        (lambda x: x * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0))), "gelu"),
        (lambda x: functional.gelu(x, approximate="tanh"), "gelu_tanh"),
        (gpt2_gelu, "gelu_tanh"),
        (functional.silu, "silu"),
        (lambda x: torch.sigmoid(x) * x, "silu"),
    ],
)
def test_activations_are_recognised_through_reshapes_and_casts(activation, name, dtype):
    inputs = random(2, 3, K, dtype=dtype), random(N, K, dtype=dtype), random(N, dtype=dtype)
    fused = Fused(lambda x, w, bias: activation(functional.linear(x, w, bias)), *inputs)
    assert fused.epilogues[0] in (f"{name}((acc + x0))", f"cast({name}((acc + x0)), 'bf16')")
    assert not fused.remaining
    if dtype != BF16:  # The same text in another type would be one more kernel that shows nothing.
        fused.check()


@pytest.mark.parametrize(
    "lookalike",
    [
        lambda z, y: z * 0.5 * (1 + torch.erf(z * 0.7071)),
        lambda z, y: z * torch.sigmoid(y),
        lambda z, y: z * torch.sigmoid(1.702 * z),
        lambda z, y: z / (1 + torch.exp(z)),
    ],
)
def test_lookalikes_are_not_recognised(lookalike):
    fused = Fused(lambda a, b, y: lookalike(a @ b, y), *operands(), random(M, N))
    assert "gelu" not in fused.epilogues[0]
    assert "silu" not in fused.epilogues[0]
    assert not fused.remaining


OPERATIONS = {
    "arithmetic": lambda z, y: (
        torch.add(z, y, alpha=3) - torch.sub(y, z, alpha=0.5),
        (2 - z) / y * -z,
        torch.addcmul(y, z, z, value=2) + torch.addcdiv(y, z, y, value=3) + 2 / z,
    ),
    "powers": lambda z, y: (z**2 + z**3, z**0.5, z.abs() ** -0.5 + z**-1 + z**-2),
    "functions": lambda z, y: (
        z.exp() + z.erf() + z.tanh(),
        z.log(),
        z.sqrt() + z.rsqrt(),
        (z * y).sigmoid(),
    ),
    "limits": lambda z, y: (
        z.clamp(-0.3, 0.4),
        z.maximum(y),
        torch.minimum(y, z),
        (z + y).relu().clamp(max=y),
    ),
    "activations": lambda z, y: (
        functional.leaky_relu(z + y, 0.2),
        functional.hardswish(z * y),
        functional.hardtanh(z - y),
    ),
    "conditions": lambda z, y: (
        torch.where((z > 0) & ~(y <= 0.1) | (z == y), z, -1.5),
        z.masked_fill(torch.logical_xor(z < y, y.isnan()), -math.inf),
        (z >= y) * y + (z != y),
        torch.logical_and(z.relu(), y),
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_agree_with_eager_on_nan_and_infinity(name):
    a, b = operands()
    y = random(M, N)
    a[0, 0], a[1, 0], y[2, :4] = math.nan, math.inf, torch.tensor([math.nan, math.inf, -math.inf, 0])
    assert not Fused(lambda a, b, y: OPERATIONS[name](a @ b, y), a, b, y).check(tolerance=1e-4).remaining


def test_alpha_and_beta():
    a, b = operands()
    Fused(lambda c, a, b: torch.addmm(c, a, b, alpha=0.5, beta=-2).relu(), random(M, N), a, b).check()
    unread = Fused(lambda c, a, b: torch.addmm(c, a, b, alpha=3, beta=0), torch.full((M, N), math.nan), a, b)
    assert unread.check().epilogues == ["(3 * acc)"]


def test_batches():
    def attention(q, k, mask):
        return (q @ k.mT) / 4 + mask

    assert not Fused(attention, random(2, 3, M, K), random(2, 3, N, K), random(2, 1, 1, N)).check().remaining
    inputs = random(M, 1), random(3, M, K), random(3, K, N)
    assert not Fused(lambda c, a, b: torch.baddbmm(c, a, b, beta=2).tanh(), *inputs).check().remaining


@pytest.mark.parametrize("symbolic", [pytest.param(False, marks=pytest.mark.exhaustive), True])
@pytest.mark.parametrize("shape", [(), (1, 1, N), (2, 3, 1), (2, 3, N), (3, N), (2, 1, N), (3, 1)], ids=str)
def test_broadcasting_through_a_reshape(shape, symbolic):
    fused = Fused(lambda x, w, y: x @ w + y, random(2, 3, K), random(K, N), random(*shape), symbolic=symbolic)
    assert not fused.check().remaining
    if symbolic:
        larger = [{2: 5, 3: 7}.get(size, size) for size in shape]
        fused.check(random(5, 7, K), random(K, N), random(*larger))


@pytest.mark.parametrize(
    ("function", "shape", "reason"),
    [
        (lambda z, y: z.view(M, 2, 5) + y, (5,), "an input broadcasts across a reshape"),
        (lambda z, y: z.view(N, M) + y, (M,), "an input broadcasts across a reshape"),
        (
            lambda z, y: (z.view(2, 3, N) + y).view(3, 2, N) + y[0, :2],
            (1, 3, N),
            "broadcasts across a reshape",
        ),
        (lambda z, y: z + y, (4, 1, N), "add broadcasts the product"),
        (lambda z, y: y.T + z, (N, M), "the result of add is not contiguous"),
        (lambda z, y: (z.relu() + y).sin(), (N,), "sin is not in the epilogue language"),
        (lambda z, y: z.double() + y, (N,), "a cast gives torch.float64"),
        (lambda z, y: (z * 9).int() + y, (N,), "a cast gives torch.int32"),
        (lambda z, y: z + y.short(), (N,), "an input is torch.int16"),
        (lambda z, y: (z > 0) + (y > 0), (N,), "add works in torch.bool"),
        (lambda z, y: z.div(y, rounding_mode="floor"), (N,), ""),
        (lambda z, y: z * 1j, (N,), ""),
        (lambda z, y: z - z.amax(1, keepdim=True), (N,), "comes after another use of the product"),
        (lambda z, y: z * y.cos(), (M, N), "Inductor need not store the result of cos"),
    ],
)
def test_what_an_epilogue_cannot_do_stays_with_inductor(function, shape, reason):
    fused = Fused(lambda a, b, y: function(a @ b, y), *operands(), random(*shape)).check()
    assert fused.remaining
    assert fused.report[0].fused
    assert reason in fused.report[0].reason


def test_a_whole_array_follows_any_reshape():
    fused = Fused(lambda a, b, y: ((a @ b).view(4, 15) * y).flatten().relu(), *operands(), random(4, 15))
    assert not fused.check().remaining


def test_a_transposed_input():
    fused = Fused(lambda x, w, y: x @ w + y.transpose(0, 1), random(2, 3, K), random(K, N), random(3, 2, N))
    assert not fused.check().remaining


def test_axes_of_one():
    fused = Fused(
        lambda x, w, y: (x[None] @ w).squeeze(0).relu()[None] + y, random(K), random(K, N), random(N)
    )
    assert fused.check().epilogues == ["(relu(acc) + x0)"]


def test_weights_at_an_odd_address():
    a, b = operands()
    mapped = torch.frombuffer(bytearray(b"-" + b.numpy().tobytes()), dtype=b.dtype, offset=1).view(K, N)
    torch.testing.assert_close(Fused(torch.mm, a, b).graph(a, mapped), a @ b)


def test_type_promotion():
    def function(a, b, wide, small, count, mask, scale):
        return (a @ b + wide) * small + count, (a @ b) * mask * scale

    others = (
        random(N),
        torch.arange(N).char(),
        torch.arange(N).int(),
        random(N) > 0,
        torch.tensor(0.5).double(),
    )
    assert not Fused(function, *operands(BF16), *others).check(tolerance=2e-2).remaining


def test_integers_that_torch_makes_floats_are_rounded_as_there():
    def function(a, b, rows, columns):
        return torch.where(rows.float() >= columns.float(), a @ b, 0) + (torch.sub(a @ b * 0, rows) + columns)

    rows, columns = (1_700_000_000 + each for each in (torch.arange(M).int()[:, None], torch.arange(N)))
    assert not Fused(function, *operands(), rows, columns).check().remaining


def test_f64_is_computed_in_f64():
    fused = Fused(lambda a, b: functional.gelu(a @ b + 0.1), *operands(torch.float64))
    assert not fused.check(tolerance=1e-14).remaining


def test_a_cast_rounds():
    a, b = torch.ones(M, K), torch.full((K, N), 1 + 2**-10)
    assert not Fused(lambda a, b: (a @ b).bfloat16().float() - K, a, b).check(tolerance=0).remaining


def test_a_comparison_is_in_the_type_of_its_tensor():
    tenths = torch.full((M, N), 0.1, dtype=BF16)
    fused = Fused(lambda a, b, y: torch.where(y == 0.1, 7.0, a @ b), *operands(BF16), tenths)
    assert not fused.check(tolerance=0).remaining


def test_eager_rounding_can_be_asked_for():
    a, b = torch.ones(M, K, dtype=BF16), torch.ones(K, N, dtype=BF16)
    with torch._inductor.config.patch(emulate_precision_casts=True):
        assert not Fused(lambda a, b: a @ b + 4096 - 4096, a, b).check(tolerance=0).remaining


def test_a_cast_to_8_bits_is_taken_only_within_its_range():
    a, b = torch.ones(M, K), torch.arange(N).expand(K, N) * 9.0
    clamped = Fused(lambda a, b: (a @ b).clamp(-448, 448).to(torch.float8_e4m3fn), a, b)
    assert not clamped.check(tolerance=0).remaining
    assert Fused(lambda a, b: (a @ b).to(torch.float8_e5m2), a, b).remaining == {"convert_element_type"}


def test_a_symbolic_number():
    def function(a, b):
        return a @ b * a.shape[0] / math.sqrt(2) + a.shape[0] ** -0.5

    fused = Fused(function, *operands(), symbolic=True).check().check(random(9, K), random(K, N))
    assert fused.remaining == {"scalar_tensor"}


@pytest.mark.parametrize("symbolic", [pytest.param(False, marks=pytest.mark.exhaustive), True])
def test_gate_and_up_are_joined(symbolic):
    def swiglu(x, gate, up):
        return functional.silu(functional.linear(x, gate)) * functional.linear(x, up)

    fused = Fused(swiglu, random(2, 3, K), random(N, K), random(N, K), symbolic=symbolic).check()
    assert fused.epilogues == ["(silu(acc0) * acc1)"]
    assert [entry.operation for entry in fused.report] == ["mm and mm"]


@pytest.mark.parametrize("symbolic", [pytest.param(False, marks=pytest.mark.exhaustive), True])
@pytest.mark.parametrize(
    ("tokens", "expected"), [(3, ["acc", "(acc0 + x0), (acc1 + x1)"]), (40, ["acc", *["(acc + x0)"] * 2])]
)
def test_keys_and_values_of_few_tokens_share_a_kernel(tokens, expected, symbolic):
    def attention(x, for_queries, for_keys, key_bias, for_values, value_bias):
        queries = functional.linear(x, for_queries)
        keys = functional.linear(x, for_keys, key_bias).mT.cumsum(-1)
        return queries, keys, functional.linear(x, for_values, value_bias)

    weights = random(2 * N, K), random(N, K), random(N), random(N, K), random(N)
    assert Fused(attention, random(2, tokens, K), *weights, symbolic=symbolic).check().epilogues == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, u, v: (x @ u, (x @ v).relu()),
        lambda x, y, u, v: (z := x @ u, x @ z.T),
        lambda x, y, u, v: ((x @ u).cumsum(0), v.add_(1), x @ v.T),
        lambda x, y, u, v: (x @ u) * (y @ v),
        lambda x, y, u, v: (z := x @ u) * (x @ (v * z.sum())),
        lambda x, y, u, v: (x @ (z := x @ u)) + z,
        lambda x, y, u, v: (x @ u) * (x.T @ v),
    ],
)
def test_products_that_cannot_be_joined(function):
    fused = Fused(function, *(random(K, K) for _ in range(4))).check()
    assert "acc1" not in "".join(fused.epilogues)


def test_a_value_that_is_used_twice_is_a_second_output():
    def function(x, w, bias):
        z = functional.linear(x, w, bias)
        return z, z.view(M, N), functional.gelu(z), z.clone()

    fused = Fused(function, random(2, 3, K), random(N, K), random(N)).check()
    assert fused.epilogues == ["t0 = (acc + x0); t0, gelu(t0), t0"]
    z, view, _, clone = fused.graph(*fused.inputs)
    assert z.data_ptr() == view.data_ptr() != clone.data_ptr()


def test_the_gradient_of_an_activation_is_computed_in_the_epilogue():
    def backward(gradient, w, saved):
        return torch.ops.aten.gelu_backward((gradient @ w).view(2, 3, N), saved.view(2, 3, N))

    assert not Fused(backward, *operands(BF16), random(M, N, dtype=BF16)).check(tolerance=2e-2).remaining


def test_nothing_wider_is_stored_for_a_normalisation():
    def block(a, b, residual):
        return functional.rms_norm(a @ b + residual, (N,))

    assert Fused(block, *operands(BF16), random(M, N, dtype=BF16)).epilogues == ["(acc + x0)"]


def test_an_operand_is_not_computed_again():
    assert Fused(lambda x, w: (y := x.tanh()) @ w + y, random(M, K), random(K, K)).epilogues == ["(acc + x0)"]


def test_nothing_moves_past_a_write_in_place():
    def overwrites_an_operand(a, b, y):
        z = a @ b
        a.copy_(a * 2)
        return z + y

    def overwrites_an_input(a, b, y):
        doubled = y * 2
        y.zero_()
        return a @ b + doubled

    for function in overwrites_an_operand, overwrites_an_input:
        assert Fused(function, *operands(), random(N)).check().report[0].fused


@pytest.mark.parametrize("by_rows", [False, True])
def test_scaled_products(by_rows):
    a, b = random(16, 32, dtype=torch.float8_e4m3fn), random(48, 32, dtype=torch.float8_e4m3fn)
    scales = (torch.rand(16, 1), torch.rand(1, 48)) if by_rows else (torch.tensor(0.5), torch.tensor(3.0))
    inputs = a, b, *scales, random(48, dtype=BF16)
    expected = ((a.float() @ b.float().T) * scales[0] * scales[1] + inputs[-1]).relu().bfloat16()
    kind = functional.ScalingType.RowWise if by_rows else functional.ScalingType.TensorWise
    for function in (
        lambda a, b, sa, sb, bias: torch._scaled_mm(a, b.T, sa, sb, bias, out_dtype=BF16).relu(),
        lambda a, b, sa, sb, bias: functional.scaled_mm(a, b.T, sa, kind, sb, kind, bias=bias).relu(),
    ):
        fused = Fused(function, *inputs)
        assert not fused.remaining
        torch.testing.assert_close(fused.graph(*inputs), expected)


@pytest.mark.parametrize(
    ("function", "dtype", "reason"),
    [
        (torch.mm, torch.int64, "it takes torch.int64"),
        (torch.mm, torch.complex64, "it takes torch.complex64"),
        (lambda a, b: a[:0] @ b, torch.float32, "it is empty"),
        (lambda a, b: torch.addmm(b[0], a[:, :0], b[:0]), torch.float32, "it is empty"),
        (lambda a, b: torch.addmm(b[0], a, b, alpha=0), torch.float32, "its alpha is zero"),
    ],
)
def test_products_that_stay_with_inductor(function, dtype, reason):
    fused = Fused(function, *operands(dtype)).check()
    assert not fused.epilogues
    assert all(reason in entry.reason and not entry.fused for entry in fused.report)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, u, v, y: functional.silu(x @ u) * (x @ v),
        lambda x, u, v, y: torch.where(y > 0, x @ u * x.shape[0], y.bfloat16()),
    ],
)
def test_a_race_is_between_graphs_of_the_same_values(function, monkeypatch):
    def compare(candidate, recipe, device):
        excerpt = Excerpt(candidate.region)
        inputs = [example(node, torch.Generator()) for node in excerpt.inputs]
        (ours,), (theirs,) = excerpt.fused(recipe)(*inputs), excerpt.as_written()(*inputs)
        compared.append((ours.flatten(), theirs.flatten()))

    compared = []
    monkeypatch.setattr(_fusion, "_plan", compare)
    fused = Fused(function, random(2, 3, K), random(K, N), random(K, N), random(3, N), symbolic=True)
    assert len(compared) == len(fused.epilogues) == 1
    torch.testing.assert_close(*compared[0])


def test_a_size_that_depends_on_the_data_stays_with_inductor():
    fused = Fused(lambda a, b: a[(a[:, 0] > 0).nonzero()[:, 0]] @ b, *operands(), symbolic=True).check()
    assert [entry.reason for entry in fused.report] == ["a size depends on the data"]
