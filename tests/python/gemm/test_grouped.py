import numpy as np
import pytest
import torch
from products import Grouped, Guarded, memory_of, small_integers
from routes import routes

import tilewright as tw

UNEVEN = (0, 130, 1, 0, 257, 47, 0)


@routes(slow=["cpu-sycl:cpu"])
@pytest.mark.parametrize(
    "product",
    [
        Grouped(450, 136, 200, "bf16", "rc", "mixed", sizes=UNEVEN, line_multiple=8),
        Grouped(435, 136, 200, "f16", "rr", "swiglu", sizes=UNEVEN, line_multiple=8),
        Grouped(450, 136, 200, "bf16", "rc", "reduced", sizes=UNEVEN, line_multiple=8),
        Grouped(6, 136, 1100, "e4m3", "rc", sizes=(0, 0, 2, 0, 1, 0, 0, 3, *[0] * 32), line_multiple=16),
    ],
    ids=str,
)
def test_uneven_groups(route, product):
    route.check(product)


@pytest.mark.parametrize(("dtype", "element_bytes"), [("i8", 1), ("f16", 2), ("f32", 4)])
def test_no_alignment_is_assumed_where_groups_start_within_a_column(dtype, element_bytes):
    a, weights = tw.Spec((256, 64), dtype, "col"), tw.Spec((4, 64, 64), dtype)
    planned = tw.plan_grouped(a, weights, tw.Spec((4,), "i32"), target="sm_80")
    assert f"a_alignment = {element_bytes};" in planned.source


@pytest.mark.parametrize("layouts", ["rc", "cr", pytest.param("rr", marks=pytest.mark.exhaustive)])
def test_one_large_group_among_many_small(layouts):
    Grouped(1200, 70, 2100, "f32", layouts, "gelu", sizes=(1000, *[1] * 199)).on("cpu").check()


@routes()
@pytest.mark.parametrize(
    ("offsets", "ends"),
    [
        ([-5, 30, 10, 60], [0, 30, 30, 60]),
        ([40, 2**31 - 1, -(2**31), 5], [40, 100, 100, 100]),
        ([40, 101, 101, 2**31 - 1], [40, 100, 100, 100]),
        ([0, 0, 0, 0], [0, 0, 0, 0]),
    ],
)
def test_bad_offsets_stay_within_the_arrays(route, offsets, ends):
    a = Guarded((100, 16), route.arrays["dtype"], route.device).holding(small_integers(100, 16))
    weights = small_integers(4, 24, 16, **route.arrays).mT
    out = Guarded((100, 24), route.arrays["dtype"], route.device)
    out.array.fill_(-77)
    given = torch.tensor(offsets, dtype=torch.int32, device=a.device)
    if given.is_cpu and offsets != sorted(offsets):
        with pytest.raises(tw.ShapeError, match=r"offsets\[[02]\] is -\d+; expected at least"):
            tw.grouped_gemm(a, weights, given, out=out.array, **route.keywords)
        ends = [0, 0, 0, 0]
    else:
        tw.grouped_gemm(a, weights, given, out=out.array, **route.keywords)
    for begin, end, weight in zip([0, *ends], ends, weights, strict=False):
        assert torch.equal(out.array[begin:end], a[begin:end] @ weight)
    assert bool((out.array[ends[-1] :] == -77).all())
    out.assert_guards_intact()


@routes()
@pytest.mark.parametrize("ends", [[0, 25, 50, 75], [0, 0, 0, 0], []], ids=str)
def test_rows_past_the_last_group_are_zeros_in_a_new_result(route, ends):
    a = small_integers(100, 16, **route.arrays)
    weights = small_integers(len(ends), 24, 16, **route.arrays).mT
    offsets = torch.tensor(ends, dtype=torch.int32, device=a.device)
    expected = torch.zeros(100, 24, **route.arrays)
    for begin, end, weight in zip([0, *ends], ends, weights, strict=False):
        expected[begin:end] = a[begin:end] @ weight + 1
    # torch then fills new arrays with NaN.
    torch._C._set_deterministic_algorithms(True)
    try:
        epilogue = "acc + 1, amax(acc + 1, axis=-1)"
        result, peaks = tw.grouped_gemm(a, weights, offsets, epilogue=epilogue, **route.keywords)
    finally:
        torch._C._set_deterministic_algorithms(False)
    assert torch.equal(result, expected)
    assert torch.equal(peaks, expected.amax(-1).float())


def test_one_launch_and_one_kernel_for_any_offsets(device):
    a, weights = small_integers(40, 8, device=device), small_integers(2, 8, 8, device=device)
    offsets = torch.tensor([[20, 99], [40, 99]], dtype=torch.int32, device=a.device)[:, 0]
    tw.grouped_gemm(a, weights, offsets, device=device)
    offsets[0] = 3
    before = tw.stats()
    result = tw.grouped_gemm(a, weights, offsets, device=device)
    assert torch.equal(result, torch.cat([a[:3] @ weights[0], a[3:] @ weights[1]]))
    assert [tw.stats()[name] - before[name] for name in ("launches", "compiles")] == [1, 0]


@pytest.mark.parametrize("shape", [(2,), (2, 1), (2, 3), (2, 1, 3), (2, 4, 1)], ids=str)
def test_the_other_axes_of_a_per_group_array_broadcast(shape):
    values = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    a, weights, offsets = np.ones((4, 1), "f4"), np.ones((2, 1, 3), "f4"), np.array([1, 4], "i4")
    result = tw.grouped_gemm(a, weights, offsets, epilogue="acc * s", args={"s": tw.per_group(values)})
    first, second = (np.broadcast_to(each, (4, 3)) for each in values)
    assert np.array_equal(result, np.concatenate([first[:1], second[1:]]))


def test_one_row_needs_no_kernel_of_its_own():
    weights, args = np.ones((2, 8, 3), "f4"), {"bias": tw.per_group(np.ones((2, 3), "f4"))}
    compiles = []
    for rows in 8, 1:
        a, offsets = np.ones((rows, 8), "f4"), np.array([0, rows], "i4")
        assert (tw.grouped_gemm(a, weights, offsets, epilogue="acc + bias", args=args) == 9).all()
        compiles.append(tw.stats()["compiles"])
    assert compiles[0] == compiles[1]


def test_no_rows_and_no_groups(device):
    where = {"device": memory_of(device)}
    no_rows = (
        torch.ones(0, 8, **where),
        torch.ones(2, 8, 4, **where),
        torch.zeros(2, dtype=torch.int32, **where),
    )
    assert tw.grouped_gemm(*no_rows, device=device).shape == (0, 4)
    no_groups = (
        torch.ones(3, 8, **where),
        torch.ones(0, 8, 4, **where),
        torch.zeros(0, dtype=torch.int32, **where),
    )
    rows, total = torch.full((3,), 7.0, **where), torch.full((), 7.0, **where)
    tw.grouped_gemm(*no_groups, epilogue="sum(acc, -1), sum(acc)", out=(rows, total), device=device)
    assert (rows.tolist(), total.item()) == ([7, 7, 7], 0)


def test_a_plan_takes_any_rows_and_offsets():
    weights, biases = np.ones((2, 8, 3), "f4"), np.array([[1], [2]], "f4")
    args = {"bias": tw.per_group(tw.Spec((2, 1), "f32"))}
    plan = tw.plan_grouped(
        tw.Spec((64, 8), "f32"), weights, tw.Spec((2,), "i32"), epilogue="acc + bias", args=args
    )
    assert "2 groups" in plan.explain()
    operands = np.ones((3, 8), "f4"), weights, np.array([1, 3], "i4")
    assert plan(*operands, args={"bias": tw.per_group(biases)})[:, 0].tolist() == [9, 10, 10]
    with pytest.raises(tw.DTypeError, match="the plan expects an array marked per_group"):
        plan(*operands, args={"bias": biases})


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": np.ones((1, 4, 8))}, tw.ShapeError, r"a has shape \(1, 4, 8\); expected \(rows, K\)"),
        ({"weights": np.ones((2, 7, 3))}, tw.ShapeError, r"weights has shape .*expected \(groups, 8, N\)"),
        ({"offsets": np.array([0, 2, 4], "i4")}, tw.ShapeError, r"offsets has shape \(3,\); expected \(2,\)"),
        ({"offsets": np.array([2, 4], "f4")}, tw.DTypeError, "offsets has type f32; expected i32"),
        ({"offsets": np.array([2, 4], "i8")}, tw.DTypeError, "offsets has type i64"),
        ({"offsets": np.array([3, 1], "i4")}, tw.ShapeError, r"offsets\[1\] is 1; expected at least 3"),
        ({"offsets": None}, tw.DTypeError, "offsets is None"),
        ({"c": np.ones((2, 3))}, tw.ShapeError, "or per_group to mark its first axis"),
        ({"c": tw.per_group(np.ones((3, 3)))}, tw.ShapeError, "expected 2 groups"),
        ({"scale_a": tw.per_group(np.ones((2, 3)))}, tw.ShapeError, "scale_a has shape"),
    ],
)
def test_mistakes(changes, error, message):
    arguments = {"a": np.ones((4, 8)), "weights": np.ones((2, 8, 3)), "offsets": np.array([2, 4], "i4")}
    with pytest.raises(error, match=message):
        tw.grouped_gemm(**arguments | changes)


def test_per_group_is_only_for_grouped_products():
    with pytest.raises(tw.OptionError, match="only a grouped product"):
        tw.gemm(np.ones((2, 2)), np.ones((2, 2)), c=tw.per_group(np.ones((2, 2))))


def test_out_may_not_hold_the_offsets():
    out = np.ones((4, 2), "i4")
    with pytest.raises(tw.ShapeError, match="out overlaps offsets"):
        tw.grouped_gemm(np.ones((4, 8), "i1"), np.ones((2, 8, 2), "i1"), out[0], out=out)


@pytest.mark.gpu
def test_a_graph_reads_the_offsets_of_each_replay():
    where = {"device": "cuda", "dtype": torch.bfloat16}
    a, weights = small_integers(256, 64, **where), small_integers(2, 64, 64, **where)
    offsets = torch.tensor([128, 256], dtype=torch.int32, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result, total = tw.grouped_gemm(a, weights, offsets, epilogue="acc, sum(acc)")
    offsets.fill_(256)
    graph.replay()
    assert torch.equal(result, a @ weights[0])
    assert total == (a.double() @ weights[0].double()).sum()
