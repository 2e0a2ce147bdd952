"""Small inputs of the kinds that GEMM libraries are known to get wrong."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from products import memory_of, small_integers
from routes import routes

import tilewright as tw


@pytest.fixture
def where(device):
    """Keywords for torch's constructors. On a GPU the type is one that the tensor cores take."""
    return {
        "device": memory_of(device),
        "dtype": torch.bfloat16 if device.startswith("cuda") else torch.float32,
    }


def is_all(array, value):
    return bool((array == value).all())


def test_the_epilogue_sees_alpha_and_beta(device, where):
    a, b, c = torch.ones(8, 4, **where), torch.ones(4, 8, **where), torch.ones(8, 8, **where)
    assert is_all(tw.gemm(a, b, c=c, alpha=0.5, beta=0.5, epilogue="relu(acc)", device=device), 2.5)


def test_c_is_not_read_when_beta_is_zero(device, where):
    ones = torch.ones(8, 8, **where)
    assert is_all(tw.gemm(ones, ones, c=torch.full((8, 8), torch.nan, **where), beta=0, device=device), 8)


@routes(slow=["cpu-sycl:cpu"])
def test_the_operands_are_not_read_when_alpha_is_zero(route):
    nans, c = torch.full((40, 64), torch.nan, **route.arrays), torch.ones(40, 40, **route.arrays)
    assert tw.gemm(nans, nans.T, c=c, alpha=2, **route.keywords).isnan().all()
    compiles = tw.stats()["compiles"]
    assert is_all(tw.gemm(nans, nans.T, c=c, alpha=0, beta=3, **route.keywords), 3)
    assert is_all(tw.plan(nans, nans.T, c=c, alpha=-0.0, **route.keywords)(nans, nans.T, c=c), 1)
    assert tw.stats()["compiles"] == compiles or route.family == "sm90"


def test_nor_are_those_of_groups_or_convolutions(device, where):
    nans = torch.full((2, 8, 8, 8), torch.nan, **where).contiguous(memory_format=torch.channels_last)
    offsets = torch.tensor([3, 8], dtype=torch.int32, device=nans.device)
    assert is_all(tw.grouped_gemm(nans[0, :, 0].T, nans[:, :, 0].mT, offsets, alpha=0, device=device), 0)
    assert is_all(tw.conv2d(nans, nans, padding=1, alpha=0, device=device), 0)


def test_a_repeated_layout_is_still_checked_and_takes_its_own_arrays():
    for value in 1, 2:
        a, c = np.full((5, 5), value, "f4"), np.ones((5, 5), "f4")
        assert (tw.gemm(a, a, c=c, beta=0) == 5 * value**2).all()
    with pytest.raises(tw.ShapeError, match="c has shape"):
        tw.gemm(a, a, c=c[:4], beta=0)


def test_the_order_of_args_makes_no_other_kernel():
    a, values = (
        np.ones((4, 4), "f4"),
        {"z": np.arange(4, dtype="f4"), "s": 2.0, "b": np.ones((4, 1), "f4"), "t": 3.0},
    )
    epilogue = "acc * s + z * t - b"
    orders = [values, dict(reversed(values.items()))]
    assert len({tw.plan(a, a, epilogue=epilogue, args=args).source for args in orders}) == 1
    plan = tw.plan(a, a, epilogue=epilogue, args=values)
    for args in orders:
        assert (tw.gemm(a, a, epilogue=epilogue, args=args) == [7, 10, 13, 16]).all()
        assert (plan(a, a, args=args) == [7, 10, 13, 16]).all()


def test_outputs_do_not_disturb_each_other(device, where):
    before, after = tw.gemm(
        -torch.ones(8, 3, **where), torch.ones(3, 8, **where), epilogue="acc, relu(acc)", device=device
    )
    assert is_all(before, -3)
    assert is_all(after, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("split", [1, 2, 7])
def test_the_epilogue_runs_once_after_a_split_sum(split):
    a = torch.ones(64, 8192, dtype=torch.bfloat16, device="cuda")
    if "sm90" not in tw.plan(a, a.T).family:
        pytest.skip("only sm90 splits K")
    assert is_all(
        tw.gemm(a, a.T, epilogue="relu(acc - 8000)", out_dtype="f32", config={"split_k": split}), 192
    )


def test_arithmetic_is_not_reassociated(device, where):
    one = torch.eye(8, **where)
    assert is_all(tw.gemm(one, one, epilogue="(acc + 1e8) - 1e8", out_dtype="f32", device=device), 0)


def test_bits_do_not_depend_on_earlier_calls(device, where):
    a, b = torch.randn(500, 520, **where), torch.randn(520, 264, **where)
    first = tw.gemm(a[:300], b, device=device)
    tw.gemm(a, b, device=device)
    assert torch.equal(tw.gemm(a[:300], b, device=device), first)


def test_bits_are_the_same_in_a_new_process(device):
    dtype = "f2" if device.startswith("cuda") else "f4"
    script = f"""
import numpy as np, tilewright as tw
a, b = (np.random.default_rng(0).normal(size=shape).astype({dtype!r}) for shape in [(500, 520), (520, 264)])
print(tw.gemm(a[:300], b, out_dtype="f32", device={device!r}).view("i4").sum())
"""
    a, b = (np.random.default_rng(0).normal(size=shape).astype(dtype) for shape in [(500, 520), (520, 264)])
    tw.gemm(a, b, out_dtype="f32", device=device)
    bits = tw.gemm(a[:300], b, out_dtype="f32", device=device).view("i4").sum()
    assert int(subprocess.check_output([sys.executable, "-c", script])) == bits


def test_c_may_be_out(device, where):
    a, b, c = (
        small_integers(200, 16, **where),
        small_integers(16, 264, **where),
        small_integers(200, 264, **where),
    )
    expected = a.double() @ b.double() + c
    assert torch.equal(tw.gemm(a, b, c=c, out=c, device=device).double(), expected)


def test_out_may_not_overlap_what_is_still_to_be_read(device, where):
    buffer, other = torch.ones(17, 16, **where), torch.ones(16, 16, **where)
    for arguments, keywords, name in [
        ((buffer[:16], other), {}, "a"),
        ((other, buffer[1:]), {}, "b"),
        ((other, other), {"c": buffer[1:]}, "c"),
        ((other, other), {"c": buffer[:16].T}, "c"),
        ((other, other), {"epilogue": "acc + bias", "args": {"bias": buffer[0]}}, "bias"),
    ]:
        with pytest.raises(tw.ShapeError, match=f"out overlaps {name}"):
            tw.gemm(*arguments, out=buffer[:16], device=device, **keywords)
    with pytest.raises(tw.ShapeError, match="overlaps itself"):
        tw.gemm(other, other, out=buffer[0].expand(16, 16), device=device)
    assert is_all(buffer, 1)


def test_out_may_be_other_columns_of_an_operands_buffer(device, where):
    buffer, b = small_integers(24, 48, **where), small_integers(16, 32, **where)
    tw.gemm(buffer[:, :16], b, out=buffer[:, 16:], device=device)
    assert torch.equal(buffer[:, 16:].double(), buffer[:, :16].double() @ b.double())


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[8:],
        lambda x: x.flatten()[1:4097].view(64, 64),
        lambda x: x[:64, :63],
        lambda x: x[::2, ::2],
        lambda x: x[:1].expand(40, 64),
        lambda x: x[:, :1].expand(72, 40),
        lambda x: x.as_strided((40, 64), (8, 1)),
    ],
    ids=["later rows", "misaligned", "K of 63", "steps", "one row", "one column", "sliding window"],
)
def test_a_view_gives_what_its_copy_would(device, where, view):
    a, b = view(small_integers(72, 64, **where)), view(small_integers(72, 64, **where)).T
    assert torch.equal(tw.gemm(a, b, out_dtype="f32", device=device).double(), a.double() @ b.double())


def test_negative_strides(device):
    generator = np.random.default_rng(0)
    a, b, c = (generator.integers(-2, 3, (40, 40)).astype(np.float16) for _ in range(3))
    out = np.empty_like(c)
    tw.gemm(a[::-1, ::-1], b[::-1], c=c[:, ::-1], out=out[::-1], device=device)
    assert np.array_equal(out[::-1], a[::-1, ::-1] @ b[::-1] + c[:, ::-1])


def test_columns_beside_out_are_left_alone(device):
    where = {"device": memory_of(device), "dtype": torch.float16}
    buffer = torch.full((200, 64), -1, **where)
    tw.gemm(torch.ones(200, 16, **where), torch.ones(20, 16, **where).T, out=buffer[:, :20], device=device)
    assert is_all(buffer[:, :20], 16)
    assert is_all(buffer[:, 20:], -1)


def test_empty_products(device, where):
    bias = torch.full((8,), 5, **where)
    no_k = tw.gemm(
        torch.ones(4, 0, **where),
        torch.ones(0, 8, **where),
        epilogue="acc + bias",
        args={"bias": bias},
        device=device,
    )
    assert no_k.shape == (4, 8)
    assert is_all(no_k, 5)
    assert tw.gemm(torch.ones(0, 8, **where), torch.ones(8, 8, **where), device=device).shape == (0, 8)
    assert tw.gemm(torch.ones(0, 3, 8, **where), torch.ones(8, 8, **where), device=device).shape == (0, 3, 8)


def test_offsets_have_64_bits(device):
    # Pages that are never touched cost the host nothing.
    where = {"device": memory_of(device), "dtype": torch.bfloat16}
    far = torch.empty(2**31 + 768, **where)
    a, b, out = (far.as_strided((3, 16, 16), (2**30, 16, 1), offset) for offset in (0, 256, 512))
    a.copy_(small_integers(3, 16, 16, **where))
    b.copy_(small_integers(3, 16, 16, **where))
    assert torch.equal(tw.gemm(a, b, out=out, device=device).double(), a.double() @ b.double())


@pytest.mark.gpu
@pytest.mark.parametrize("family", [None, "sm80", "simt"])
def test_an_output_of_over_2_to_the_31_elements(family):
    where = {"device": "cuda", "dtype": torch.bfloat16}
    a, b = small_integers(2**16 + 300, 16, **where), small_integers(16, 2**15 + 8, **where)
    out = tw.gemm(a, b, family=family)
    for rows in (slice(0, 300), slice(-600, None)):
        assert torch.equal(out[rows].double(), a[rows].double() @ b.double())


def test_an_output_of_over_2_to_the_31_elements_on_the_host():
    a, b = small_integers(2**16 + 300, 4, dtype=torch.int8), small_integers(4, 2**15 + 8, dtype=torch.int8)
    out, columns = tw.gemm(a, b, epilogue="cast(acc, 'i8'), sum(acc, axis=-2)")
    for rows in (slice(0, 30), slice(-330, None)):
        assert torch.equal(out[rows].double(), a[rows].double() @ b.double())
    assert torch.equal(columns.double(), a.double().sum(0) @ b.double())
