"""Python functions as epilogues."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import tilewright as tw

A, B = np.ones((5, 8), np.float32), np.ones((8, 12), np.float32)
ARGS = {"bias": np.arange(12, dtype=np.float32), "s": 0.5}
UNARY = [
    "abs",
    "erf",
    "exp",
    "gelu",
    "gelu_tanh",
    "hardswish",
    "leaky_relu",
    "log",
    "relu",
    "rsqrt",
    "sigmoid",
    "silu",
    "sqrt",
    "tanh",
]


def source(epilogue, b=B):
    return tw.plan(A, b, epilogue=epilogue, args=ARGS).source


def shared(acc, bias):
    y = tw.relu(acc + bias)
    return y, y * y


@pytest.mark.parametrize(
    ("function", "text"),
    [
        *((getattr(tw, name), f"{name}(acc)") for name in UNARY),
        (lambda acc, bias, s: tw.gelu(acc + bias) * s, "gelu(acc + bias) * s"),
        (lambda bias, acc: bias - acc, "bias - acc"),
        (lambda x, *, s: x / s, "acc / s"),
        (lambda acc, **rest: acc * rest["s"], "acc * s"),
        (lambda acc, bias, s, gain=3: acc * gain, "acc * 3"),
        (lambda acc: 1 - 2 / -abs(acc), "1 - 2 / -abs(acc)"),
        (lambda acc, s: acc - (s - 1), "acc - (s - 1)"),
        (lambda acc: np.float32(0.5) * acc - -2, "0.5 * acc - -2"),
        (lambda acc, s: tw.where(acc >= s, acc, -math.inf), "where(acc >= s, acc, -inf)"),
        (lambda acc, s: (acc == s) * (acc != 1), "(acc == s) * (acc != 1)"),
        (lambda acc: tw.clamp(acc, max=6), "clamp(acc, max=6)"),
        (lambda acc, s: tw.minimum(tw.maximum(acc, s), 1e-7), "minimum(maximum(acc, s), 1e-7)"),
        (lambda acc: tw.gelu(acc, approximate="tanh"), "gelu_tanh(acc)"),
        (lambda acc: tw.cast(acc, torch.bfloat16), 'cast(acc, "bf16")'),
        (shared, "t0 = relu(acc + bias); t0, t0 * t0"),
    ],
)
@pytest.mark.filterwarnings("ignore:the epilogue function does not take")
def test_a_function_gives_the_kernel_of_its_text(function, text):
    assert source(function) == source(text)


def test_two_weights():
    assert source(lambda gate, up: tw.silu(gate) * up, (B, B)) == source("silu(acc0) * acc1", (B, B))
    assert source(lambda acc1, acc0: acc1 - acc0, (B, B)) == source("acc1 - acc0", (B, B))


def test_a_captured_number_is_never_stale():
    def scaled(acc):
        return acc * gain

    gain = 2
    assert_array_equal(tw.gemm(A, B, epilogue=scaled), 2 * A @ B)
    gain = 3
    assert_array_equal(tw.gemm(A, B, epilogue=scaled), 3 * A @ B)


def test_long_and_much_shared_expressions():
    def long(acc, t0):
        for _ in range(40):
            acc = (acc + acc) / 2
        return sum([t0] * 150, acc)

    assert_array_equal(tw.gemm(A, B, epilogue=long, args={"t0": 1}), A @ B + 150)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda acc: acc if acc > 0 else 0, "control flow.*tw.where"),
        (lambda acc: max(acc, 0), "control flow"),
        (lambda acc: acc**2, r"write x \* x"),
        (lambda acc: (acc > 0) & (acc < 1), "multiply the conditions"),
        (lambda acc: sum(acc), "write tw.sum"),
        (lambda acc: acc + ARGS["bias"], "pass arrays in args"),
        (lambda acc: ARGS["bias"] + acc, "pass arrays in args"),
        (lambda acc: "acc", "uses 'acc'; expected a number"),
        (lambda acc, bais: acc, "parameter 'bais'; expected only acc, bias, s"),
        (lambda acc: None, "returns None"),
    ],
)
def test_what_cannot_be_traced(function, message):
    with pytest.raises(tw.EpilogueError, match=message):
        source(function)


@pytest.mark.parametrize(
    "function",
    [
        *(np.mean, np.sum, np.max, np.exp, np.ravel, np.size, np.asarray, np.float32, np.nan_to_num),
        *(math.exp, math.floor, math.trunc, round, torch.relu, torch.mean, torch.tensor, torch.nn.GELU()),
        lambda x: np.mean([x, x]),
        lambda x: np.where(x > 0, x, 0),
        lambda x: np.array(x, object).mean(),
        lambda x: torch.clamp(torch.ones(()), min=x),
        lambda x: x.mean(),
    ],
)
def test_other_libraries_functions_are_refused(function):
    with pytest.raises(tw.EpilogueError, match=r"tw\.gelu.*tw\.sum"):
        source(lambda acc: acc - function(acc))


def test_a_key_that_misses_a_parameter_with_a_default():
    with pytest.raises(tw.EpilogueError, match=r"'scal'.*did you mean 'scale'"):
        tw.gemm(A, B, epilogue=lambda acc, scale=1.0: acc * scale, args={"scal": 3.0})
    with pytest.warns(UserWarning, match=r"'factor'.*'scale'"):
        tw.plan(A, B, epilogue=lambda acc, *, scale=1.0: acc * scale, args={"factor": 3.0})
