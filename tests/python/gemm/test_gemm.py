"""Products against float64, on every device."""

import pytest
import torch
from products import Product, memory_of

import tilewright as tw

PRODUCTS = [
    *(Product(67, 131, 45, "f32", layouts) for layouts in ("rc", "rr", "cr", "cc")),
    Product(130, 264, 200, "f16", "rr", "gelu"),
    Product(130, 264, 200, "bf16", "rc", "residual"),
    Product(130, 264, 200, "bf16", "cr", "swiglu", line_multiple=8),
    Product(33, 70, 50, "f64", epilogue="mixed", batch=(2, 3)),
    Product(33, 72, 160, "e4m3", b_dtype="e5m2"),
    Product(33, 72, 160, "i8", epilogue="residual"),
    Product(1, 1, 1, "f32"),
    Product(1, 300, 257, "f32"),
    Product(300, 1, 257, "f32"),
    Product(5, 7, 0, "f32", epilogue="gelu"),
    Product(65, 64, 64, "bf16", offset=1),
]


def random(device, *shape):
    return torch.randn(shape, device=memory_of(device))


def assert_near(result, expected):
    torch.testing.assert_close(result.double(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("product", PRODUCTS, ids=str)
def test_product(device, product):
    product.on(device).check()


def test_alpha_beta_and_scalars(device):
    a, b, c = random(device, 37, 50), random(device, 50, 41), random(device, 37, 41)
    result = tw.gemm(a, b, c=c, alpha=2, beta=-0.5, epilogue="acc * s", args={"s": 0.25}, device=device)
    assert_near(result, (2 * a.double() @ b.double() - 0.5 * c.double()) / 4)


def test_each_weight_has_its_own_scale(device):
    a, gate, up = random(device, 9, 32), random(device, 32, 24), random(device, 32, 24)
    columns = random(device, 1, 24)
    result = tw.gemm(a, (gate, up), scale_b=(3.0, columns), epilogue="acc0 - acc1", device=device)
    assert_near(result, 3 * a.double() @ gate.double() - a.double() @ up.double() * columns)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((20,), (20,)),
        ((20,), (20, 6)),
        ((5, 20), (20,)),
        ((3, 5, 20), (20,)),
        ((20,), (3, 20, 6)),
        ((3, 5, 20), (20, 6)),
        ((3, 1, 20), (20, 6)),
        ((5, 20), (3, 20, 6)),
        ((2, 1, 5, 20), (3, 20, 6)),
        ((2, 3, 1, 2, 5, 20), (3, 4, 1, 20, 6)),
    ],
    ids=str,
)
def test_shapes_follow_matmul(device, a_shape, b_shape):
    a, b = random(device, *a_shape), random(device, *b_shape)
    expected = a.double() @ b.double()
    r = random(device, *expected.shape)
    assert_near(tw.gemm(a, b, epilogue="acc + r", args={"r": r}, device=device), expected + r)


@pytest.mark.parametrize("shape", [(), (6,), (5, 1), (3, 1, 1), (3, 1, 6), (5, 6)], ids=str)
def test_arguments_broadcast_against_batches(device, shape):
    a, b, r = random(device, 3, 5, 20), random(device, 20, 6), random(device, *shape)
    assert_near(tw.gemm(a, b, epilogue="acc + r", args={"r": r}, device=device), a.double() @ b.double() + r)


def test_a_new_m_and_new_numbers_compile_nothing(device):
    b, bias = random(device, 48, 40), random(device, 40)

    def run(m, number):
        a, c = random(device, m, 48), random(device, m, 40)
        result = tw.gemm(
            a,
            b,
            c=c,
            alpha=number,
            beta=number,
            epilogue="acc + bias * s",
            args={"bias": bias, "s": number},
            device=device,
        )
        assert_near(result, number * (a.double() @ b.double() + c + bias))

    run(300, 1)
    compiles = tw.stats()["compiles"]
    # A GPU has a kernel for each class of M.
    for m in (257, 333, 384) if device.startswith("cuda") else (1, 2, 17, 333, 5000):
        run(m, m / 1000)
    assert tw.stats()["compiles"] == compiles


@pytest.mark.parametrize("planned_m", [1, 700])
def test_a_plan_runs_any_m_with_its_one_kernel(device, planned_m):
    b = random(device, 64, 72).bfloat16().T.contiguous().T
    spec = tw.Spec((planned_m, 72), "bf16")
    plan = tw.plan(tw.Spec((planned_m, 64), "bf16"), b, c=spec, out_dtype="f32", device=device)
    plan.compile()
    compiles = tw.stats()["compiles"]
    for m in (0, 1, 5, 300):
        a, c = random(device, m, 64).bfloat16(), random(device, m, 72).bfloat16()
        assert_near(plan(a, b, c=c), a.double() @ b.double() + c)
    assert tw.stats()["compiles"] == compiles


@pytest.mark.gpu
def test_host_arrays_are_moved_to_the_device_and_back():
    a, b = torch.randn(40, 200)[:, ::2], torch.randn(100, 30)
    bias = torch.randn(30).expand(40, 30)
    buffer = torch.full((40, 64), -1.0)
    tw.gemm(a, b, c=bias, out=buffer[:, :30], device="cuda:0")
    assert_near(buffer[:, :30], a.double() @ b.double() + bias)
    assert bool((buffer[:, 30:] == -1).all())
    backwards = a.numpy()[::-1]
    assert_near(
        torch.from_numpy(tw.gemm(backwards, b.numpy(), device="cuda:0")), a.flip(0).double() @ b.double()
    )
