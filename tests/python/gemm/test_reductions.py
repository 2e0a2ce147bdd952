import numpy as np
import pytest
import torch
from products import Product, memory_of, small_integers
from routes import routes

import tilewright as tw


@routes()
@pytest.mark.parametrize(
    ("m", "n", "batch"),
    [(333, 521, ()), pytest.param(1, 70, (), marks=pytest.mark.exhaustive), (50, 129, (3,))],
)
def test_rows_columns_and_all(route, m, n, batch):
    route.check(Product(m, n, 72, "bf16", epilogue="reduced", batch=batch, line_multiple=8))


@pytest.mark.parametrize("dtype", ["f64", "e4m3"])
def test_other_accumulators(device, dtype):
    Product(100, 150, 48, dtype, epilogue="reduced").on(device).check()


@routes()
def test_sums_of_many_passes_are_exact_and_repeat(route):
    a, b = small_integers(2000, 8, **route.arrays), small_integers(1100, 8, **route.arrays).T
    product = a.double() @ b.double()
    total, noisy = tw.gemm(a, b, epilogue="sum(acc), sum(acc / 7)", **route.keywords)
    assert (total.shape, total.dtype, total.item()) == ((), torch.float32, product.sum().item())
    for _ in range(3):
        assert torch.equal(tw.gemm(a, b, epilogue="sum(acc), sum(acc / 7)", **route.keywords)[1], noisy)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((2, 3, 5, 8), (8, 7)),
        ((2, 3, 5, 8), (3, 8, 7)),
        ((4, 1, 8), (8, 7)),
        ((4, 5, 8), (8,)),
        ((8,), (4, 8, 7)),
        ((5, 8), (8, 1)),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "place",
    [
        "cpu",
        pytest.param("cuda:0", marks=pytest.mark.gpu),
        pytest.param("sycl:cpu", marks=[pytest.mark.sycl, pytest.mark.exhaustive]),
    ],
)
def test_any_axes_of_any_shape(place, a_shape, b_shape):
    a, b = small_integers(*a_shape, device=place), small_integers(*b_shape, device=place)
    text = "sum(acc, -1), sum(acc, axis=-2), sum(acc, axis=0), sum(acc, axis=(0, -1)), sum(acc, axis=None)"
    expected = [(a @ b).sum(axis) for axis in (-1, -2, 0, (0, -1), None)]
    torch.testing.assert_close(list(tw.gemm(a, b, epilogue=text, device=place)), expected, rtol=0, atol=0)


def test_long_sums_keep_their_digits(device):
    a, b = (
        torch.ones(200_000, 8, device=memory_of(device)),
        torch.full((8, 70), 0.1, device=memory_of(device)),
    )
    text = "sum(acc, -1), sum(acc, -2), sum(acc)"
    for result, count in zip(tw.gemm(a, b, epilogue=text, device=device), (70, 200_000, 14e6), strict=True):
        np.testing.assert_allclose(result.cpu(), 0.8 * count, rtol=1e-6)
    a[5] = torch.inf
    assert tw.gemm(a, b, epilogue=text, device=device)[2] == torch.inf


@routes()
def test_nan_reaches_only_its_row_and_column(route):
    ones = torch.ones(72, 8, **route.arrays)
    r = torch.zeros(72, 72, **route.arrays)
    r[5, 70] = torch.nan
    text = "y = acc + r; amax(y, -1), amin(y, -2), amax(y)"
    rows, columns, top = tw.gemm(ones, ones.T, epilogue=text, args={"r": r}, **route.keywords)
    assert (rows.isnan().nonzero().tolist(), columns.isnan().nonzero().tolist()) == ([[5]], [[70]])
    assert top.isnan()


def test_reductions_of_nothing(device):
    a, b = torch.ones(0, 4, device=memory_of(device)), torch.ones(4, 3, device=memory_of(device))
    y, columns, total, rows = tw.gemm(
        a, b, epilogue="acc, sum(acc, -2), sum(acc), amax(acc, -1)", device=device
    )
    assert (y.shape, columns.tolist(), total.item(), rows.shape) == ((0, 3), [0, 0, 0], 0, (0,))
    with pytest.raises(tw.ShapeError, match="at least one value for amax"):
        tw.gemm(a, b, epilogue="amax(acc, -2)", device=device)


def test_outputs_with_strides_and_types_of_their_own():
    a, b = np.arange(12, dtype="f4").reshape(3, 4), np.ones((4, 5), "f4")
    buffer = np.full(6, -1, "f2")
    tw.gemm(a, b, epilogue="sum(acc, -1)", out=buffer[::-2])
    assert buffer.tolist() == [-1, 190, -1, 110, -1, 30]


def test_a_function_may_reduce():
    a = np.arange(12, dtype="f4").reshape(3, 4)
    y, top, total = tw.gemm(a, a.T, epilogue=lambda acc: (y := acc * 2, tw.amax(y, axis=-1), tw.sum(y)))
    assert (top.tolist(), total) == (y.max(-1).tolist(), y.sum())


def test_a_plan_reduces_any_number_of_rows():
    b = np.ones((4, 3), "f4")
    plan = tw.plan(tw.Spec((1, 4), "f32"), b, epilogue="sum(acc, -1), sum(acc, -2)")
    plan(np.ones((1, 4), "f4"), b)
    before = tw.stats()["compiles"]
    rows, columns = plan(np.ones((100, 4), "f4"), b)
    assert (rows.tolist(), columns.tolist()) == ([12] * 100, [400] * 3)
    assert tw.stats()["compiles"] == before


def test_the_bits_of_a_sum_do_not_depend_on_the_threads(monkeypatch):
    a, b = torch.randn(700, 300), torch.randn(300, 900)
    results = []
    for threads in 1, 2, 5:
        monkeypatch.setattr(tw.settings.cpu, "threads", threads)
        results.append(tw.gemm(a, b, epilogue="sum(acc, -1), sum(acc, -2), sum(acc)"))
    torch.testing.assert_close(results[1:], results[:-1], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("acc - amax(acc, axis=-1)", "column 7: a reduction can only be an output"),
        ("s = sum(acc); cast(s, 'f16')", "column 5: a reduction can only be an output"),
        ("sum(acc, axis=2)", r"sum has axis 2; expected distinct axes of the product's shape, \(3, 3\)"),
        ("sum(acc, axis=(1, -1))", "sum has axis -1"),
        ("sum(acc, axis=0.5)", "expected an axis such as -1"),
        ("sum(acc, axis=acc)", "expected an axis such as -1"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(tw.EpilogueError, match=message):
        tw.gemm(np.ones((3, 3)), np.ones((3, 3)), epilogue=text)


@pytest.mark.parametrize("shape", [(3, 3), (4,), ()])
def test_an_output_of_the_wrong_shape_is_left_alone(shape):
    out = np.zeros(shape)
    with pytest.raises(tw.ShapeError, match="out has shape"):
        tw.gemm(np.ones((3, 3)), np.ones((3, 3)), epilogue="sum(acc, -1)", out=out)
    assert not out.any()
