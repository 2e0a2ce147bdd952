"""The `cpu` family: the edges of its blocks, its methods, and every vector width."""

import ctypes
import itertools
import mmap
import platform
import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from machines import Machine, skip_unless_host_has

import tilewright as tw

KERNELS = Path(__file__).parents[3] / "kernels"
BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
SYCL = pytest.param("sycl:cpu", marks=pytest.mark.sycl)
NEEDS_AMX = pytest.mark.skipif(not tw.Target("host").has("amx"), reason="this processor has no AMX")

# Around vectors, panels, strips and the most rows that are streamed; then past a tile and a block of K.
SHAPES = [
    *itertools.product((2, 5, 6, 7, 8, 9, 16, 17, 33, 49), (2, 3, 15, 17, 49, 64, 65), (2, 15, 33, 257)),
    (1, 1, 1),
    (1, 70, 300),
    (1, 9, 17_000),
    (70, 1, 300),
    (70, 70, 1),
    (3, 4099, 259),
    (4, 37, 8300),
    (13, 1100, 70),
    (32, 21, 8195),
    (101, 4, 2100),
    (53, 3, 2112),
    (80, 100, 2112),
    (20, 128, 70),
    (103, 531, 1024),
    (97, 270, 2051),
    (2059, 19, 1030),
    # Several runs of K.
    (2, 5, 33_001),
    (50, 70, 33_001),
    # Swapped, where panels are narrow.
    (7, 59, 33),
    (13, 107, 1030),
    (23, 197, 99),
    (143, 1153, 577),
]


def integers(shape, dtype, seed=0):
    """Small enough for every type to hold them and every sum to be exact, whatever its order."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def fenced(array, order="C"):
    """A copy that ends at a page which cannot be touched."""
    pages = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + pages), mmap.PAGESIZE, 0) == 0
    copy = memory[pages - array.nbytes : pages].view(array.dtype).reshape(array.shape, order=order)
    copy[...] = array
    return copy


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def check_shapes(orders, a_type, b_type=None, out_type=np.float32, **options):
    for m, n, k in SHAPES:
        # An axis of one element makes another layout, and so another kernel: one order is tried.
        if min(m, n, k) == 1 and orders != "CF":
            continue
        a = fenced(integers((m, k), a_type), orders[0])
        b = fenced(integers((k, n), b_type or a_type, seed=1), orders[1])
        out = fenced(np.full((m, n), 99, out_type))
        tw.gemm(a, b, out=out, family="cpu", **options)
        assert np.array_equal(out, exact(a, b)), (m, n, k)


@pytest.mark.parametrize(
    ("processor", "orders"),
    [("cpu", orders) for orders in ("CC", "CF", "FC", "FF")]
    + [pytest.param("sycl:cpu", orders, marks=pytest.mark.sycl) for orders in ("CC", "CF")],
)
def test_f32_in_every_layout(processor, orders):
    check_shapes(orders, np.float32, device=processor)


@pytest.mark.parametrize("orders", ["CC", "CF", "FF"])
@pytest.mark.parametrize("amx", [0, pytest.param(1, marks=NEEDS_AMX)])
@pytest.mark.parametrize(
    ("dtype", "out_type", "elements", "aspect"),
    [(BF16, np.float32, 2, "avx512_bf16"), (np.int8, np.int32, 4, "avx512_vnni")],
)
def test_words_of_several_elements(orders, amx, dtype, out_type, elements, aspect):
    skip_unless_host_has(aspect)
    check_shapes(orders, dtype, dtype, out_type, config={"amx": amx, "word_elements": elements})


@pytest.mark.parametrize("orders", ["CC", "CF"])
def test_bytes_multiplied_in_pairs(orders):
    skip_unless_host_has("avx2")
    for m, n, k in SHAPES:
        if min(m, n, k) > 1:
            a = fenced(integers((m, k), np.int8) * 42 - 2, orders[0])
            b = fenced(integers((k, n), np.int8, seed=1) * 42 - 2, orders[1])
            plan = tw.plan(a, b, target="x86-64-v3")
            assert plan.config["word_elements"] == 2
            assert np.array_equal(plan(a, b), exact(a, b)), (m, n, k)


@pytest.mark.parametrize(
    ("processor", "order", "dtype"),
    [
        ("cpu", "C", np.float32),
        ("cpu", "F", np.float16),
        pytest.param("sycl:cpu", "C", np.float32, marks=pytest.mark.sycl),
    ],
)
def test_one_column(processor, order, dtype):
    # Past a strip, a tile, a block of K and a run of K.
    for m, k in (2, 64), (1027, 77), (4300, 130), (1100, 8300), (37, 33_001):
        a, gate, up = fenced(integers((m, k), dtype), order), *integers((k, 2), dtype).T[..., None]
        keywords = {
            "epilogue": "t = acc0 - acc1; t, sum(t)",
            "out_dtype": ("f32", "f32"),
            "device": processor,
        }
        expected = exact(a, gate) - exact(a, up)
        column, total = tw.gemm(a, (gate, up), **keywords)
        assert np.array_equal(column, expected), (m, k)
        assert total == expected.sum()
        assert not tw.gemm(a, (gate, up), alpha=0, **keywords)[0].any()


@pytest.mark.parametrize(
    ("orders", "dtype", "out_type"), [("CF", BF16, np.float32), ("CC", np.int8, np.int32)]
)
def test_words_of_one_element(orders, dtype, out_type):
    check_shapes(orders, dtype, dtype, out_type, config={"word_elements": 1})


@pytest.mark.parametrize(
    ("processor", "orders", "types"),
    [
        ("cpu", "FF", (np.float64, np.float64, np.float64)),
        ("cpu", "CC", (np.float16,)),
        ("cpu", "FF", (E4M3, E5M2)),
        pytest.param("sycl:cpu", "FF", (BF16,), marks=pytest.mark.sycl),
        pytest.param("sycl:cpu", "CC", (np.float64,) * 3, marks=[pytest.mark.sycl, pytest.mark.exhaustive]),
    ],
)
def test_other_types(processor, orders, types):
    check_shapes(orders, *types, device=processor)


@pytest.mark.parametrize(
    ("target", "aspect", "orders", "dtype"),
    [
        ("x86-64-v3", "avx2", "CC", np.float32),
        ("x86-64-v3", "avx2", "CF", np.float32),
        ("x86-64-v3", "avx2", "FF", BF16),
        ("x86-64-v1", "x86_64", "FC", np.float32),
        pytest.param("x86-64-v1", "x86_64", "FF", np.float64, marks=pytest.mark.exhaustive),
    ],
)
def test_lesser_processors(target, aspect, orders, dtype):
    skip_unless_host_has(aspect)
    for m, n, k in SHAPES:
        if min(m, n, k) > 1:
            a = fenced(integers((m, k), dtype), orders[0])
            b = fenced(integers((k, n), dtype, seed=1), orders[1])
            plan = tw.plan(a, b, target=target, out_dtype="f32")
            assert plan.config["vector_bytes"] == (32 if aspect == "avx2" else 16)
            assert np.array_equal(plan(a, b), exact(a, b)), (m, n, k)


def test_narrower_vectors_by_configuration():
    check_shapes("FF", BF16, config={"vector_bytes": 16})


@pytest.mark.skipif(not shutil.which("clang++") or platform.machine() != "x86_64", reason="needs clang++")
def test_source_compiles_for_neon():
    a, b = tw.Spec((64, 64), "f16"), tw.Spec((64, 64), "f16", layout="col")
    source = tw.plan(a, b, epilogue="gelu(acc)", target="aarch64").source
    command = ["clang++", "--target=aarch64-linux-gnu", "-std=c++20", "-O2", "-ffp-contract=fast"]
    command += [f"-I{KERNELS}", "-S", "-o-", "-xc++", "-"]
    assembly = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    assert assembly.count("fmla") >= 24


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 compiler")
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_source_compiles_for_amx_on_any_processor(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    a, b = tw.Spec((64, 64), "bf16"), tw.Spec((64, 64), "bf16", layout="col")
    source = tw.plan(a, b, target="x86-64-v4").source
    for name, value in {"amx": 1, "word_elements": 2, "panel_vectors": 1}.items():
        source = re.sub(rf"int {name} = \d+", f"int {name} = {value}", source)
    command = [compiler, "-march=sapphirerapids", "-std=c++20", "-O2", f"-I{KERNELS}", "-c", "-xc++", "-"]
    subprocess.run([*command, "-o", tmp_path / "gemm.o"], input=source, text=True, check=True)
    assert subprocess.check_output(["objdump", "-d", tmp_path / "gemm.o"]).count(b"tdpbf16ps") >= 8


@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_any_strides(dtype):
    for m, n, k in [(3, 70, 301), (55, 131, 2101)]:
        a = integers((2 * m, 3 * k), dtype)[::-2, ::3]
        b = integers((2 * k, 2 * n), dtype)[::2, ::-2]
        whole = np.full((2 * m, 3 * n), 99, np.float32)
        expected = whole.copy()
        expected[::2, ::-3] = exact(a, b)
        tw.gemm(a, b, out=whole[::2, ::-3])
        assert np.array_equal(whole, expected)


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("k", [300, 320])
def test_lines_read_in_place_may_be_odd_reversed_or_repeated(dtype, k):
    for lines in (
        integers((40, k + 1), dtype)[:, 1:],
        integers((40, k + 2), dtype)[::-1, 1:-1],
        fenced(integers((40, k), dtype))[::-1],
        np.broadcast_to(fenced(integers((k,), dtype)), (40, k)),
    ):
        few = integers((3, k), dtype)
        # As a column-major `a`, whose columns are close enough to be read in place.
        narrow = lines[:, :50].T if lines.strides[0] == 0 else fenced(lines[:, :50])[::-1].T
        wide = integers((40, 80), dtype)
        assert np.array_equal(tw.gemm(narrow, wide, out_dtype=np.float32), exact(narrow, wide))
        for a, b in (lines, integers((k, 80), dtype)), (lines, few.T), (few, lines.T):
            assert np.array_equal(tw.gemm(a, b, out_dtype=np.float32), exact(a, b))


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("m", [14, 100])
def test_swapped_with_two_weights_and_reductions(dtype, m):
    skip_unless_host_has("avx2")
    n, k = 8 * m + 3, 1101
    a = integers((2, m, k), dtype)
    gate = fenced(integers((n, k + 1), dtype, seed=1))[::-1, 1:].T
    up = np.broadcast_to(fenced(integers((k,), dtype)), (n, k)).T
    epilogue = "t = acc0 - acc1; t, sum(t, axis=-1), amax(t, axis=-2)"
    plan = tw.plan(a, (gate, up), epilogue=epilogue, out_dtype=("f32",) * 3, target="x86-64-v3")
    expected = exact(a, gate) - exact(a, up)
    whole, sums, maxima = plan(a, (gate, up))
    assert np.array_equal(whole, expected)
    assert np.array_equal(sums, expected.sum(2))
    assert np.array_equal(maxima, expected.max(1))


@pytest.mark.parametrize("processor", ["cpu", SYCL])
def test_two_weights_two_outputs_and_an_input_that_is_an_output(processor):
    for m, n, k in [(3, 75, 4200), (50, 203, 2100), (35, 9, 33_000), (9, 20, 0)]:
        a = integers((2, 1, m, k + 2), np.float32)[..., :k]
        gate, up = (integers((3, n, k + 2), np.float32, seed)[..., :k].swapaxes(1, 2) for seed in (1, 2))
        first, row = integers((2, 3, m, n), np.float32), integers((m, 1), np.float16)
        second = np.empty((2, 3, n, m)).swapaxes(2, 3)
        expected = exact(a, gate) + first, exact(a, up) - row
        tw.gemm(
            a,
            (gate, up),
            epilogue="acc0 + old, acc1 - row",
            args={"old": first, "row": row},
            out=(first, second),
            device=processor,
        )
        assert np.array_equal(first, expected[0])
        assert np.array_equal(second, expected[1])


def test_two_weights_that_the_first_strip_packs():
    a = integers((2, 40, 90), np.float16)
    gate, up = (fenced(integers((2, 90, 128), np.float16, seed))[:, ::-1] for seed in (1, 2))
    result = tw.gemm(a, (gate, up), epilogue="acc0 - 2 * acc1", out_dtype="f32")
    assert np.array_equal(result, exact(a, gate) - 2 * exact(a, up))


@pytest.mark.parametrize("order", ["C", "F"])
def test_padding_never_meets_an_infinity(order):
    for m in (3, 40):
        a, b = np.ones((m, 301), BF16), np.ones((301, 21), BF16, order=order)
        a[-1, -1] = b[-1, -1] = np.inf
        expected = np.full((m, 21), 301.0)
        expected[-1] = expected[:, -1] = np.inf
        assert np.array_equal(tw.gemm(a, b, out_dtype=np.float32), expected)


@pytest.mark.parametrize("m", [2, 40])
def test_the_extremes_of_i8_sum_exactly(m):
    a, b = np.full((m, 100_000), -128, np.int8), np.full((100_000, 20), -128, np.int8)
    a[1], b[:, 1] = 127, 127
    assert np.array_equal(tw.gemm(a, b), exact(a, b))


@pytest.mark.parametrize("order", ["C", "F"])
def test_nothing_is_left_over_from_an_earlier_product(order):
    for m in (3, 20, 40):
        tw.gemm(
            np.full((m, 512), np.nan, BF16), np.full((512, 128), np.nan, BF16, order=order), out_dtype="f32"
        )
        a, b = integers((m, 35), BF16), np.asarray(integers((35, 70), BF16), order=order)
        assert np.array_equal(tw.gemm(a, b, out_dtype="f32"), exact(a, b))


def test_whole_vectors_round_to_bf16_once():
    upper = np.arange(1 << 16, dtype=np.uint32).reshape(-1, 64) << 16
    x = np.concatenate([upper | lower for lower in (0, 0x7FFF, 0x8000, 0x8001)]).view(np.float32)
    a, b = np.zeros((len(x), 2), np.float32), np.zeros((2, 64), np.float32)
    rounded = tw.gemm(a, b, epilogue="x - acc", args={"x": x}, out_dtype=BF16)
    with np.errstate(invalid="ignore"):
        assert np.array_equal(rounded.astype(np.float32), x.astype(BF16).astype(np.float32), equal_nan=True)


@pytest.mark.parametrize(
    ("target", "aspect"), [("host", None), ("x86-64-v3", "avx2"), ("x86-64-v1", "x86_64")]
)
def test_whole_vectors_widen_every_bit_pattern(target, aspect):
    if aspect:
        skip_unless_host_has(aspect)
    bits = np.arange(1 << 16).reshape(-1, 64)
    types = map(np.dtype, [BF16, np.float16, E4M3, E5M2, np.int8, np.uint8, np.bool_])
    args = {f"x{i}": bits.astype(f"u{dtype.itemsize}").view(dtype) for i, dtype in enumerate(types)}
    a, b = np.zeros((len(bits), 2), np.float32), np.zeros((2, 64), np.float32)
    plan = tw.plan(a, b, epilogue=", ".join(f"{name} - acc" for name in args), args=args, target=target)
    for x, wide in zip(args.values(), plan(a, b, args=args), strict=True):
        with np.errstate(invalid="ignore"):
            expected = (x.view("u1") != 0 if x.dtype == bool else x).astype(np.float32)
        numbers = ~np.isnan(expected)
        assert np.array_equal(np.isnan(wide), ~numbers), x.dtype
        assert np.array_equal(wide[numbers].view("u4"), expected[numbers].view("u4")), x.dtype


@pytest.mark.parametrize(
    ("processor", "order", "dtype"),
    [
        ("cpu", "C", np.float32),
        ("cpu", "F", np.float32),
        ("cpu", "C", np.float16),
        pytest.param("sycl:cpu", "C", np.float32, marks=pytest.mark.sycl),
    ],
)
def test_the_error_of_a_sum_does_not_grow_with_k(processor, order, dtype):
    # Streamed, then packed. NumPy's errors are 2e-4 and 2e-5.
    for m, n, k in (4, 4, 10**7), (34, 17, 10**6):
        a, b = np.ones((m, k), dtype), np.full((k, n), 0.1, dtype, order)
        result = tw.gemm(a, b, out=np.empty((m, n), "f4"), family="cpu", device=processor)
        np.testing.assert_allclose(result, float(b[0, 0]) * k, rtol=1e-5)


def test_runs_of_k_keep_batch_invariance_and_infinities():
    a, b = (np.random.default_rng(0).standard_normal(shape, "f4") for shape in [(40, 70_000), (70_000, 9)])
    a[-1, 0] = np.inf
    whole = tw.gemm(a, b, batch_invariant=True)
    assert np.array_equal(tw.gemm(a[:2], b, batch_invariant=True), whole[:2])
    assert np.isinf(whole[-1]).all()


def test_subnormal_bf16_counts_where_words_hold_one_element():
    a, b = np.full((40, 64), 2.0**-130, BF16), np.full((64, 40), 2.0**100, BF16)
    assert (tw.gemm(a, b, out_dtype="f32", config={"word_elements": 1}) == 2.0**-24).all()


@NEEDS_AMX
def test_amx_gives_the_same_bits_wherever_rows_start():
    a, b = (np.random.default_rng(0).normal(size=shape).astype(BF16) for shape in ((64, 256), (256, 96)))
    in_place = tw.gemm(fenced(a), b, out_dtype="f32")
    for shift in (1, 2, 8):
        shifted = fenced(np.pad(a, ((0, 0), (shift, 32 - shift))))[:, shift : shift + 256]
        assert np.array_equal(tw.gemm(shifted, b, out_dtype="f32"), in_place)


@NEEDS_AMX
def test_amx_takes_turns_with_torch():
    torch = pytest.importorskip("torch")
    for m in (7, 300, 21):
        a, b = (torch.randint(-1, 2, shape).bfloat16() for shape in ((m, 200), (200, 250)))
        assert tw.plan(a, b).config["amx"] == 1
        for multiply in (torch.mm, tw.gemm) * 2:
            assert torch.equal(multiply(a, b).float(), a.float() @ b.float())


@NEEDS_AMX
def test_a_process_that_is_refused_amx_does_without(tmp_path):
    program = """
import ctypes
stack = ctypes.create_string_buffer(8192)
assert ctypes.CDLL(None).sigaltstack((ctypes.c_size_t * 3)(ctypes.addressof(stack), 0, 8192), None) == 0
a = np.ones((64, 64), ml_dtypes.bfloat16)
assert not tw.Target("host").has("amx") and (tw.gemm(a, a) == 64).all()
"""
    assert Machine(tmp_path).run(program)["compiles"] == 1


def test_one_source_serves_every_size():
    sizes = itertools.product((1, 2, 33, 5000), (2, 63, 4096), (2, 63, 4096))
    specs = ((tw.Spec((m, k), "f32"), tw.Spec((k, n), "f32")) for m, n, k in sizes)
    assert len({tw.plan(a, b, target="host").source for a, b in specs}) == 1
