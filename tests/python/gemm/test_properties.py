"""Seeded random shapes, strides, types and epilogues, against float64."""

import math
import os

import numpy as np
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from products import TYPES, memory_of
from torch.nn import functional

import tilewright as tw


def seeded(examples):
    """Most examples compile a kernel, so there are few, unless the environment gives a factor."""
    factor = int(os.environ.get("TILEWRIGHT_TEST_EXAMPLES", "1"))
    return settings(
        max_examples=examples * factor,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def scattered(random, shape, dtype, device):
    """Small integers, in memory with its axes in any order, with gaps, and at any address."""
    order = random.sample(range(len(shape)), len(shape))
    strides, size = [0] * len(shape), random.choice([1, 1, 1, 2])
    for axis in order:
        strides[axis] = size
        size *= max(shape[axis] + random.choice([0, 0, 1, -shape[axis] % 16]), 1)
    offset = random.choice([0, 0, 1, 16])
    values = np.random.default_rng(random.getrandbits(32)).integers(-2, 3, size + offset)
    return torch.tensor(values).to(memory_of(device), TYPES[dtype]).as_strided(shape, strides, offset)


def broadcastable(random, shape):
    return [random.choice([extent, extent, 1]) for extent in shape[random.randint(0, len(shape)) :]]


def random_extent(random):
    return random.choice([1, 2, 7, 16, 33, 64, 130])


@seeded(8)
@given(random=st.randoms(use_true_random=True))
def test_shapes_strides_and_types(device, random):
    dtype = random.choice([each for each in TYPES if each != "i32"])
    m, n, k = (random_extent(random) for _ in range(3))
    batch = [random.randint(1, 3) for _ in range(random.choice([0, 0, 1, 3]))]
    a_shape = [k] if random.random() < 0.15 else [*broadcastable(random, batch), m, k]
    b_shape = [k] if random.random() < 0.15 else [*broadcastable(random, batch), k, n]
    a, b = scattered(random, a_shape, dtype, device), scattered(random, b_shape, dtype, device)
    product = a.double() @ b.double()
    c = scattered(random, broadcastable(random, product.shape), random.choice(list(TYPES)), device)
    out = scattered(random, product.shape, random.choice(["f32", "f64"]), device)
    tw.gemm(a, b, c=c, alpha=2, beta=-3, out=out, device=device)
    assert torch.equal(out.double(), 2 * product - 3 * c.double())


@seeded(3)
@given(random=st.randoms(use_true_random=True))
def test_convolutions(device, random):
    dtype = random.choice(["f32", "bf16", "i8"])
    taps = [random.randint(1, 4) for _ in range(2)]
    window = {
        name: [random.randint(least, 3) for _ in range(2)]
        for name, least in (("stride", 1), ("padding", 0), ("dilation", 1))
    }
    image = [
        (each - 1) * step + random.randint(1, 9) for each, step in zip(taps, window["dilation"], strict=True)
    ]
    channels = random_extent(random)
    x = scattered(random, [random.randint(1, 3), channels, *image], dtype, device)
    w = scattered(random, [random_extent(random), channels, *taps], dtype, device)
    expected = functional.conv2d(x.double(), w.double(), **window)
    c = scattered(random, broadcastable(random, expected.shape), "f32", device)
    out = scattered(random, expected.shape, "f32", device)
    tw.conv2d(x, w, **window, c=c, out=out, device=device)
    assert torch.equal(out.double(), expected + c)


@seeded(3)
@given(random=st.randoms(use_true_random=True))
def test_groups(device, random):
    dtype = random.choice(["f32", "f16", "e5m2", "i8"])
    sizes = [random.choice([0, random_extent(random)]) for _ in range(random.randint(1, 9))]
    n, k = random_extent(random), random_extent(random)
    a = scattered(random, [sum(sizes), k], dtype, device)
    weights = scattered(random, [len(sizes), k, n], dtype, device)
    offsets = torch.tensor(sizes, device=a.device).cumsum(0).int()
    expected = torch.cat(
        [run @ each for run, each in zip(a.double().split(sizes), weights.double(), strict=True)]
    )
    found = tw.grouped_gemm(
        a, weights, offsets, epilogue="acc, sum(acc, -2)", out_dtype=("f32", "f32"), device=device
    )
    assert [each.tolist() for each in found] == [expected.tolist(), expected.sum(0).tolist()]


# Each is smooth, or is given exact values, so that rounding cannot move a result far.
OPERATIONS = {
    "({} + {})": torch.add,
    "({} - {})": torch.sub,
    "({} * tanh({}))": lambda x, y: x * y.tanh(),
    "({} / (abs({}) + 1))": lambda x, y: x / (y.abs() + 1),
    "maximum({}, {})": torch.maximum,
    "minimum({}, {})": torch.minimum,
    "where(acc > 0, {}, {})": None,
    "-relu({})": lambda x: -x.relu(),
    "leaky_relu({}, 0.25)": lambda x: functional.leaky_relu(x, 0.25),
    "gelu({})": functional.gelu,
    "gelu_tanh({})": lambda x: functional.gelu(x, approximate="tanh"),
    "silu({})": functional.silu,
    # torch's own has a sixth in f32 on CUDA, even for f64.
    "hardswish({})": lambda x: x * (x + 3).clamp(0, 6) / 6,
    "erf({})": torch.erf,
    "exp(sigmoid({}))": lambda x: x.sigmoid().exp(),
    "log(abs({}) + 1)": lambda x: x.abs().log1p(),
    "sqrt(abs({}) + 1)": lambda x: (x.abs() + 1).sqrt(),
    "rsqrt(abs({}) + 1)": lambda x: (x.abs() + 1).rsqrt(),
    "clamp({}, -1, 2.5)": lambda x: x.clamp(-1, 2.5),
}


def random_expression(random, values, depth):
    """Its text and its value."""
    if depth == 0:
        return random.choice(list(values.items()))
    template = random.choice(list(OPERATIONS))
    texts, operands = zip(
        *(random_expression(random, values, random.randrange(depth)) for _ in range(template.count("{}"))),
        strict=True,
    )
    function = OPERATIONS[template] or (lambda x, y: torch.where(values["acc"] > 0, x, y))
    return template.format(*texts), function(*operands)


@seeded(4)
@given(random=st.randoms(use_true_random=True))
def test_epilogues(device, random):
    dtype = random.choice(["f64", "f32", "bf16"])
    shape = [2, random_extent(random), random_extent(random)]
    a, b = scattered(random, [*shape[:2], 8], dtype, device), scattered(random, [8, shape[2]], dtype, device)
    args = {name: scattered(random, broadcastable(random, shape), dtype, device) for name in "xy"}
    values = {
        name: each.double().expand(shape) for name, each in (args | {"acc": a.double() @ b.double()}).items()
    }
    values["s"] = torch.full_like(values["acc"], 0.75)

    texts, expected = zip(*(random_expression(random, values, 5) for _ in range(3)), strict=True)
    fold, axis = random.choice(["sum", "amax", "amin"]), random.choice([-1, -2, (0, 1, 2)])
    text = f"{texts[0]}, {texts[1]}, {fold}({texts[2]}, axis={axis})"
    real = "f64" if dtype == "f64" else "f32"
    found = tw.gemm(a, b, epilogue=text, args=args | {"s": 0.75}, out_dtype=(real,) * 3, device=device)
    slack = 1e-12 if dtype == "f64" else 2e-5
    for each, wanted in zip(found, [*expected[:2], getattr(expected[2], fold)(axis)], strict=True):
        terms = math.prod(shape) // wanted.numel()
        torch.testing.assert_close(
            each.double(), wanted, rtol=slack, atol=slack * terms, msg=lambda why: f"{text}: {why}"
        )
