"""Integers in an epilogue, against NumPy's int64."""

import numpy as np
import pytest
import torch
from products import memory_of
from routes import routes

import tilewright as tw

M, N, K = 37, 48, 64
STAMP = 1_700_000_000
random = np.random.default_rng(0)
ARGS = {
    "r": (STAMP + random.integers(0, 40, (M, 1))).astype("i4"),
    "c": (STAMP + random.integers(0, 40, N)).astype("i4"),
    "w": 2**60 + random.integers(-9, 9, (M, N)),
    "q": random.integers(0, 256, N).astype("u1"),
    "t": 2**60 + 1,
}
# Each is also NumPy, once the arrays are int64.
OUTPUTS = [
    ("where(r >= c, acc, 0) + (w == t)", "f32"),
    ("(r - c) * 0.5 + (w - t)", "f32"),
    ("r * c - q * (acc > 0) + abs(minimum(w, 1152921504606846977))", "i64"),
    ("sum((r + c) * (acc > 0), axis=-1)", "i64"),
    ("amax(-w, axis=-2)", "i64"),
]
NUMPY = {name: getattr(np, name) for name in ("where", "minimum", "sum", "amax")}


def check_outputs(dtype, memory, **keywords):
    a, b = random.integers(-3, 4, (M, K)), random.integers(-3, 4, (N, K))
    args = {name: torch.tensor(x, device=memory) if np.ndim(x) else x for name, x in ARGS.items()}
    texts, types = zip(*OUTPUTS, strict=True)
    x, w = (torch.tensor(each, device=memory).to(dtype) for each in (a, b))
    results = tw.gemm(x, w.T, epilogue=", ".join(texts), args=args, out_dtype=types, **keywords)
    names = NUMPY | {name: np.int64(x) for name, x in ARGS.items()} | {"acc": a @ b.T}
    for text, result in zip(texts, results, strict=True):
        assert result.tolist() == eval(text, names).tolist(), text


@routes()
def test_integers_beside_a_float_product(route):
    check_outputs(torch.bfloat16, route.arrays["device"], **route.keywords)


@pytest.mark.parametrize(
    "dtype", [torch.int8, pytest.param(torch.float64, marks=pytest.mark.exhaustive)], ids=str
)
def test_integers_beside_other_products(device, dtype):
    check_outputs(dtype, memory_of(device), device=device)


def test_large_i8_results_widen_or_saturate(device):
    a = np.full((3, 4096), 100, "i1")
    exact = 100 * 100 * 100 * 4096
    text = "acc, -acc, cast(acc, 'i64'), sum(acc, -1), cast(acc, 'u8'), cast(-acc, 'u8')"
    results = tw.gemm(a, a.T, alpha=100, epilogue=text, device=device)
    assert [each.dtype for each in results] == ["i4", "i4", "i8", "i8", "u1", "u1"]
    assert [each.flat[0] for each in results] == [2**31 - 1, -(2**31), exact, 3 * exact, 255, 0]
    assert tw.gemm(a + 1, a.T + 1, alpha=99, out_dtype="f64")[0, 0] == 99 * 101 * 101 * 4096


def test_the_sum_of_an_i8_product_widens(device):
    a, b = random.integers(0, 128, (8, 3072), "i1"), random.integers(0, 128, (3072, 768), "i1")
    product = a.astype("i8") @ b
    rows, top = tw.gemm(a, b, epilogue="sum(acc, -1), amax(-acc)", device=device)
    np.testing.assert_array_equal(rows, product.sum(-1), strict=True)
    assert (top.dtype, top) == ("i4", -product.min())


def test_a_float_is_a_float_whatever_its_value():
    a = np.full((3, 4096), 100, "i1")
    assert tw.gemm(a, a.T, alpha=100.0).tolist() == [[4.096e9] * 3] * 3
    c = np.ones(3, "i4")
    for keywords, dtype in [
        ({}, "i4"),
        ({"c": c}, "i4"),
        ({"alpha": 1.0}, "f4"),
        ({"c": c, "beta": 2.0}, "f4"),
    ]:
        assert tw.gemm(a[:0], a.T, **keywords).dtype == dtype


def test_division_gives_a_float():
    ones = np.ones((3, 3), "i1")
    np.testing.assert_array_equal(
        tw.gemm(ones, ones, epilogue="acc / 2"), np.full((3, 3), 1.5, "f4"), strict=True
    )


def test_a_power_that_becomes_a_float_does_not_wrap():
    a = np.full((1, 4096), 100, "i1")
    np.testing.assert_allclose(tw.gemm(a, a.T, epilogue="acc * acc * acc * 0.5"), 4.096e7**3 / 2, rtol=1e-6)


def test_floats_round_to_i64_and_u8():
    x = np.array([0.5, 1.5, -2.5, 254.5, 300, 2.0**40 + 1.5, 1e30, -np.inf, np.nan])
    text = "cast(x, 'i64'), cast(x, 'u8'), cast(cast(x, 'i64') - 1, 'i64')"
    wide, byte, less = tw.gemm(np.ones(1), np.ones((1, x.size)), epilogue=text, args={"x": x})
    assert wide.tolist() == [0, 2, -2, 254, 300, 2**40 + 2, 2**63 - 1, -(2**63), 0]
    assert byte.tolist() == [0, 2, 0, 254, 255, 255, 255, 0, 0]
    assert less.tolist() == (wide - 1).tolist()


def test_sums_that_can_overflow_i32_are_refused():
    def plan(k):
        return tw.plan(tw.Spec((2, k), "i8"), tw.Spec((k, 2), "i8"), scale_a=0.01)

    plan(131_071)
    with pytest.raises(tw.ShapeError, match=r"131072 products of i8.*at most 131071"):
        plan(131_072)
    with pytest.raises(tw.ShapeError, match="147456 products of i8"):
        tw.plan_conv2d(tw.Spec((1, 16384, 3, 3), "i8"), tw.Spec((2, 16384, 3, 3), "i8"))


@pytest.mark.parametrize("text", ["acc * s", "where(s > 0, acc, -s)", "clamp(acc, s) + s * (acc > 1)"])
def test_two_and_two_point_zero_share_a_kernel(text):
    a = tw.Spec((4, 4), "f32")
    whole, real = (tw.plan(a, a, alpha=s, epilogue=text, args={"s": s}).source for s in (2, 2.0))
    assert whole == real


@pytest.mark.parametrize("keywords", [{}, {"scale_a": 0.5}, {"epilogue": "relu(acc - 3)"}], ids=str)
def test_usual_i8_products_need_no_64_bits(keywords):
    a = tw.Spec((4, 4), "i8")
    assert "64" not in tw.plan(a, a, **keywords).source.partition("struct Epilogue")[2]


def test_a_plan_takes_a_float_for_an_integer():
    a, r = np.ones((2, 2), "f4"), np.full(2, STAMP, "i4")
    plan = tw.plan(a, a, epilogue="acc + (r - s)", args={"r": r, "s": 0})
    assert plan(a, a, args={"r": r, "s": STAMP - 1}).tolist() == [[3, 3]] * 2
    assert plan(a, a, args={"r": r * 0, "s": 0.5}).tolist() == [[1.5, 1.5]] * 2


def test_the_graph_as_data():
    text = "y = clamp(acc, min=r); cast(-y, 'f16'), sum(r > s, axis=(0, -1))"
    nodes, outputs = tw._core.epilogue_graph(text, "bf16", 1, {"r": "i32", "unused": float, "s": int})
    assert nodes == [
        ("argument", (), True, "r"),
        ("argument", (), True, "s"),
        ("acc", (), False, 0),
        ("maximum", (2, 0), False, None),
        ("negate", (3,), False, None),
        ("cast", (4,), False, "f16"),
        (">", (0, 1), True, None),
    ]
    assert outputs == [(5, "f16", None, ()), (6, "i64", "sum", (0, -1))]
