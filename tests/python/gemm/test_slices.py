"""Products with too many partial results for their scratch memory, which run in slices."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from products import small_integers
from routes import routes

import tilewright as tw

# The host does the slicing, and products this large take long on the SYCL CPU device.
SYCL = ["cpu-sycl:cpu", "simt-sycl:cpu"]


@routes(slow=SYCL)
def test_reductions_over_every_axis_at_once(route):
    a, b = small_integers(3, 300, 8, **route.arrays), small_integers(3, 8, 30_008, **route.arrays)
    bias = small_integers(300, 1, **route.arrays)
    epilogue = "y = acc + bias; sum(y, axis=0), amax(y, axis=-1), sum(y, axis=(0, 1)), amin(y)"
    results = tw.gemm(a, b, epilogue=epilogue, args={"bias": bias}, **route.keywords)
    y = (a.float() @ b.float()).add_(bias)
    for result, expected in zip(results, [y.sum(0), y.amax(-1), y.sum((0, 1)), y.amin()], strict=True):
        assert torch.equal(result, expected)


@routes(slow=SYCL)
def test_groups(route):
    a = small_integers(600, 8, **route.arrays)
    weights = small_integers(1, 8, 30_000, **route.arrays).expand(1000, 8, 30_000)
    scales = torch.arange(1000, device=a.device) % 3 + 1.0
    offsets = (torch.arange(1, 1001, device=a.device) * 550 // 1000).int()
    keywords = {"scale_a": tw.per_group(scales), **route.keywords}
    epilogue = "sum(acc, axis=0), amax(acc, axis=1)"
    sums, peaks = tw.grouped_gemm(a, weights, offsets, epilogue=epilogue, **keywords)
    rows = torch.arange(550, device=a.device)
    y = a[:550].float() @ weights[0].float() * scales[torch.searchsorted(offsets, rows, right=True), None]
    assert torch.equal(sums, y.sum(0))
    assert torch.equal(peaks, torch.cat([y.amax(1), y.new_zeros(50)]))


@routes(without=["sm80"], slow=SYCL)
@pytest.mark.parametrize("shape", [(40, 8, 100, 100), (2, 8, 500, 400)], ids=["images", "pixels"])
def test_convolutions(route, shape):
    x = small_integers(*shape, **route.arrays).contiguous(memory_format=torch.channels_last)
    w = small_integers(72, 8, 1, 2, **route.arrays).contiguous(memory_format=torch.channels_last)
    result = tw.conv2d(x, w, epilogue="sum(acc, axis=0)", **route.keywords)
    assert torch.equal(result.cpu(), torch.conv2d(x.float().sum(0).cpu(), w.float().cpu()))


def peak_bytes():
    return 1024 * int(re.search("VmHWM:(.*)kB", Path("/proc/self/status").read_text())[1])


@pytest.mark.parametrize("shape", [(160, 512, 512), (2, 5800, 5800)], ids=str)
def test_scratch_is_bounded_even_for_a_large_output(shape):
    batches, m, n = shape
    a, b, out = np.ones((batches, m, 1), "f4"), np.ones((1, n), "f4"), np.ones((m, n), "f4")
    tw.gemm(a[:, :2], b, epilogue="sum(acc, axis=0)")
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak_bytes()
    tw.gemm(a, b, epilogue="sum(acc, axis=0)", out=out)
    assert peak_bytes() - before < 128e6
    assert (out == batches).all()


def test_an_output_may_replace_an_input_that_later_slices_read():
    n = 4000
    a, b, v = np.ones((2, n, 1), "f4"), np.ones((1, n), "f4"), np.ones(n, "f4")
    epilogue = "amax(acc, axis=0), sum(acc * v, axis=(0, 2))"
    tw.gemm(a, b, epilogue=epilogue, args={"v": v}, out=(np.empty((n, n), "f4"), v))
    assert (v == 2 * n).all()


def test_a_wide_row_keeps_its_bits_among_others():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((300, 4), "f4"), random.standard_normal((4, 100_000), "f4")
    alone, among = (tw.gemm(x, b, epilogue="sum(acc, axis=-1)", batch_invariant=True) for x in (a[:1], a))
    assert alone[0] == among[0]
    np.testing.assert_allclose(among, a.astype("f8") @ b.sum(1, "f8"), atol=0.01)
