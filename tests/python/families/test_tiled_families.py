"""The simt and sm80 families."""

import re

import numpy as np
import pytest
import torch
from products import TYPES, Guarded, Product

import tilewright as tw


@pytest.fixture(
    params=[
        pytest.param(("simt", "sycl:cpu"), marks=pytest.mark.sycl),
        pytest.param(("simt", "cuda:0"), marks=pytest.mark.gpu),
        pytest.param(("sm80", "cuda:0"), marks=pytest.mark.gpu),
    ],
    ids="-".join,
)
def where(request):
    family, device = request.param
    return {"family": family, "device": device}


def check(product, where, **overrides):
    tf32 = where["family"] == "sm80" and product.dtype == "f32"
    product.on(where["device"]).check(family=where["family"], tf32=tf32, **overrides)


@pytest.mark.parametrize(("tile_m", "layouts"), [(128, "rc"), (64, "cr"), (32, "cc"), (16, "rr")])
def test_tile_heights_and_layouts(where, tile_m, layouts):
    # Several bands of tiles, and edges that fall inside an aligned run of elements.
    check(Product(2100, 300, 203, "f16", layouts, line_multiple=8), where, config={"tile_m": tile_m})


@pytest.mark.parametrize(
    "product",
    [
        Product(70, 91, 163, "f64", "rr"),
        Product(70, 91, 163, "f32", "cr", line_multiple=4),
        Product(70, 91, 163, "f32", "rc", line_multiple=2),
        Product(70, 91, 163, "bf16", "rr", line_multiple=2),
        Product(70, 91, 163, "e4m3", "rc", b_dtype="e5m2"),
        Product(70, 91, 163, "i8", "cr", line_multiple=8),
    ],
    ids=str,
)
def test_types_and_alignments(where, product):
    check(product, where)


@pytest.mark.parametrize("k", [0, 1, 63, 64, 65, 128, 129, 192, 512, 577])
def test_sums_shorter_and_longer_than_the_pipeline(where, k):
    check(Product(37, 45, k, "f16", "rr", "residual", line_multiple=8), where)


def test_irregular_strides_and_nested_batches(where):
    # Torch has no negative strides. Small integers make the result exact.
    random = np.random.default_rng(0)
    a = random.integers(-2, 3, (2, 1, 40, 126)).astype(np.float16)[:, :, ::-1, ::-2]
    b = np.broadcast_to(random.integers(-2, 3, (3, 63, 1)).astype(np.float16), (3, 63, 35))
    np.testing.assert_array_equal(tw.gemm(a, b, **where), a @ b)


def test_two_weights_and_every_kind_of_array(where):
    generator = torch.Generator().manual_seed(0)

    def integers(shape, dtype, column_major=False):
        values = torch.randint(-2, 3, shape, generator=generator)
        return Guarded(shape, TYPES[dtype], where["device"], column_major, line_multiple=16).holding(values)

    a, gate, up = integers((2, 50, 40), "f16"), integers((40, 20), "f16"), integers((40, 20), "f16")
    args = {
        "rows": integers((50, 1), "bf16"),
        "columns": integers((1, 20), "f32"),
        "each": integers((2, 50, 20), "i8", column_major=True),
        "batch": integers((2, 1, 1), "f64"),
    }
    out = Guarded((2, 50, 20), torch.float16, where["device"], line_multiple=16)
    text = "acc0 * rows - acc1 * columns + each + batch"
    tw.gemm(a, (gate, up), epilogue=text, args=args, out=out.array, **where)
    a, gate, up, rows, columns, each, batch = (array.double() for array in (a, gate, up, *args.values()))
    assert torch.equal(out.array.double(), a @ gate * rows - a @ up * columns + each + batch)
    out.assert_guards_intact()


@pytest.mark.parametrize(
    ("family", "target", "dtype", "m", "k", "layout"),
    [
        ("simt", "sm_75", "f16", 1, 4095, "row"),
        ("simt", "sm_80", "f64", 4096, 4096, "col"),
        ("simt", "sm_90a", "f32", 4096, 4096, "row"),
        ("sm80", "sm_80", "f32", 4096, 4096, "row"),
        ("sm80", "sm_86", "f16", 4096, 4096, "row"),
        ("sm80", "sm_89", "e4m3", 4096, 4096, "col"),
        ("sm80", "sm_90a", "bf16", 4096, 4095, "col"),
        ("sm80", "sm_100", "i8", 4096, 4096, "col"),
        ("sm80", "sm_120", "bf16", 16, 4096, "col"),
    ],
)
def test_compiles_without_spills(family, target, dtype, m, k, layout):
    a, b = tw.Spec((m, k), dtype), tw.Spec((k, 4096), dtype, layout=layout)
    args = {"bias": tw.Spec((4096,), "f32")}
    plan = tw.plan(a, b, epilogue="gelu(acc + bias)", args=args, family=family, target=target, tf32=True)
    assert set(re.findall(r"(\d+) bytes spill", plan.compile().log)) == {"0"}
