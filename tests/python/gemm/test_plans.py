"""What a plan holds fixed between its calls, and what it lets change."""

import copy
import pickle

import numpy as np
import pytest
import torch

import tilewright as tw

K = 3001
LARGEST = np.full((2, K), 127, np.int8)
PRODUCT = 127 * 127 * K


@pytest.mark.parametrize(
    "keywords", [{"out_dtype": "f32"}, {"out": np.empty((2, 2), np.float32)}], ids=["out_dtype", "out"]
)
def test_integers_do_not_wrap_on_their_way_to_a_float(keywords):
    np.testing.assert_allclose(tw.gemm(LARGEST, LARGEST.T, alpha=64, **keywords), 64 * PRODUCT, rtol=1e-6)


def test_a_whole_number_does_not_change_a_plans_arithmetic():
    aligned, misaligned = np.zeros((2, 2), np.int32), np.zeros((2, 3), np.int32)[:, 1:]
    plan = tw.plan(
        LARGEST, LARGEST.T, epilogue="acc * s + x, 0", args={"s": 0.5, "x": aligned}, out_dtype=("f32", "i32")
    )
    for x in (aligned, misaligned):
        np.testing.assert_allclose(
            plan(LARGEST, LARGEST.T, args={"s": 100, "x": x})[0], 100 * PRODUCT, rtol=1e-6
        )


def test_a_plan_follows_the_settings(monkeypatch):
    one = np.ones((1, 1), np.float32)
    plan = tw.plan(one, one, epilogue="(acc + 1e8) - 1e8")
    with monkeypatch.context() as changed:
        changed.setattr(tw.settings, "fast_math", True)
        plan(one, one)
    assert plan(one, one) == 0


def test_a_plan_takes_a_compiler_that_was_set_since_it_ran(monkeypatch, tmp_path):
    one = np.ones((1, 1), np.float32)
    plan = tw.plan(one, one)
    plan(one, one)
    compiler, log = tmp_path / "other-c++", tmp_path / "log"
    compiler.write_text(f'#!/bin/sh\necho "$@" >> {log}\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setattr(tw.settings.cpu, "compiler", compiler)
    assert plan(one, one) == 1
    assert "-shared" in log.read_text()


@pytest.mark.parametrize(("planned", "given"), [(5, 1), (1, 5), (0, 5)])
def test_few_rows_have_no_layout(planned, given):
    b = torch.randn(16, 4)
    a = torch.randn(3, 16, given).mT
    torch.testing.assert_close(tw.plan(torch.randn(3, 16, planned).mT, b)(a, b), a @ b)


def test_other_layouts_and_shapes_are_errors():
    a, b, bias = torch.randn(5, 16), torch.randn(16, 4), torch.randn(4)
    plan = tw.plan(a, b, epilogue="acc + bias", args={"bias": bias})
    with pytest.raises(tw.ShapeError, match="a has another layout"):
        plan(a.T.contiguous().T, b, args={"bias": bias})
    with pytest.raises(tw.ShapeError, match=r"bias has shape \(5, 4\); the plan expects \(4,\)"):
        plan(a, b, args={"bias": bias.repeat(5, 1)})


def test_c_is_not_needed_when_beta_is_zero():
    a, b = torch.randn(5, 16), torch.randn(16, 4)
    torch.testing.assert_close(tw.plan(a, b, c=torch.randn(5, 4), beta=0)(a, b), a @ b)


def test_a_language_that_the_device_does_not_take():
    with pytest.raises(tw.OptionError, match=r"language is cuda; expected c\+\+"):
        tw.plan(LARGEST, LARGEST.T, language="cuda")


def test_a_call_brings_the_planned_arrays_and_no_others():
    a = np.ones((4, 4), "f4")
    plan = tw.plan(a, a, epilogue="acc * s + bias", args={"s": 2.0, "bias": a[0]})
    for keywords, message in [
        ({}, "bias is missing"),
        ({"args": {"bias": a[0], "t": 1}}, "t was given"),
        ({"args": {"bias": a[0]}, "scale_a": 2}, "scale_a was given"),
    ]:
        with pytest.raises(tw.OptionError, match=message):
            plan(a, a, **keywords)
    with pytest.raises(tw.DTypeError, match="s is of another kind"):
        plan(a, a, args={"bias": a[0], "s": a[0]})


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_plans_and_specs_are_copied(duplicate):
    a, w = tw.Spec((64, 32), "bf16", alignment=4), tw.Spec((2, 32, 16), "bf16", "col")
    assert duplicate(w) == w
    elsewhere = {"target": tw.Target("sm_90a", compute_units=7), "out_dtype": "f32", "batch_invariant": True}
    for plan in [
        tw.plan(a, (w, w), epilogue="acc0 * acc1", scale_b=(2.0, tw.Spec((16,), "f32")), **elsewhere),
        tw.plan_grouped(a, w, tw.Spec((2,), "i32"), c=tw.per_group(tw.Spec((2, 16), "f32")), **elsewhere),
        tw.plan_conv2d(w, tw.Spec((4, 2, 2, 2), "bf16"), padding="same", dilation=(1, 3), family="cpu"),
    ]:
        copied = duplicate(plan)
        assert (type(copied), copied.source, copied.explain()) == (type(plan), plan.source, plan.explain())

    ones = np.ones((4, 4), "f4")
    plan = tw.plan(ones, ones, alpha=3, epilogue="acc * s + bias", args={"s": 2.0, "bias": ones[0]})
    assert (duplicate(plan)(ones[:3], ones, args={"bias": ones[0]}) == 25).all()
