import pytest
import torch
from products import memory_of
from routes import routes

import tilewright as tw

EPILOGUE = "y = gelu(acc * s + bias); y, sum(y, axis=-1)"


def bits(results, row):
    return [each[row].view(torch.int32).tolist() for each in results]


@routes(slow=["cpu-sycl:cpu"])
@pytest.mark.parametrize("weights_along_k", [True, False])
def test_a_row_has_the_same_bits_among_any_others(route, weights_along_k):
    where = route.arrays | {"dtype": torch.bfloat16}
    b = torch.randn(136, 2504, **where).T if weights_along_k else torch.randn(2504, 136, **where)
    row, bias = torch.randn(2504, **where), torch.randn(1, 136, **where)
    found = []
    for m in 1, 3, 64, 1000:
        a = torch.randn(m, 2504, **where)
        a[m * 2 // 3] = row
        args = {"s": 0.03, "bias": bias}
        results = tw.gemm(
            a,
            b,
            epilogue=EPILOGUE,
            args=args,
            out_dtype=("f32", "f32"),
            batch_invariant=True,
            **route.keywords,
        )
        found.append(bits(results, m * 2 // 3))
    assert found[1:] == found[:-1]


def test_a_column_major_operand_whose_alignment_changes_with_m(device):
    where = {"device": memory_of(device), "dtype": torch.float16}
    a, b = torch.randn(64, 2100, **where), torch.randn(2100, 72, **where)
    found = [
        bits([tw.gemm(a[:m].T.contiguous().T, b, out_dtype="f32", batch_invariant=True, device=device)], 0)
        for m in (2, 3, 64)
    ]
    assert found[1:] == found[:-1]


def test_a_token_has_the_same_bits_in_a_group_of_any_size(device):
    where = {"device": memory_of(device), "dtype": torch.bfloat16}
    a, weights = torch.randn(400, 1200, **where), torch.randn(2, 72, 1200, **where).mT
    found = []
    for first, rows in (0, 1), (1, 3), (200, 400):
        offsets = torch.tensor([first, rows], dtype=torch.int32, device=a.device)
        result = tw.grouped_gemm(
            a[-rows:], weights, offsets, out_dtype="f32", batch_invariant=True, device=device
        )
        found.append(bits([result], -1))
    assert found[1:] == found[:-1]


@pytest.mark.parametrize(("target", "family"), [("sm_80", "sm80"), ("gfx942", "simt")])
def test_tiled_families_keep_one_configuration(target, family):
    b = tw.Spec((4096, 4096), "bf16", layout="col")
    plans = [
        tw.plan(tw.Spec((m, 4096), "bf16"), b, target=target, batch_invariant=True) for m in (1, 300, 9000)
    ]
    assert {(plan.family, plan.source) for plan in plans} == {(family, plans[0].source)}
