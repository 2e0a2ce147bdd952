"""Epilogue functions on each device, against torch in float64."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn import functional

import tilewright as tw


def evaluate(expressions, x, device, **keywords):
    """Runs the expressions as the outputs of one kernel, with `x` passed in beside a product of zeros."""
    a, b = np.zeros((1, 1), x.dtype), np.zeros((1, x.size), x.dtype)
    outputs = tw.gemm(a, b, epilogue=", ".join(expressions), args={"x": x}, device=device, **keywords)
    return {text: output[0] for text, output in zip(expressions, outputs, strict=True)}


def samples(dtype):
    positive = np.concatenate(
        [np.linspace(0, 12, 1201), np.geomspace(1e-30, 1e30, 601), [90, np.inf, np.nan]]
    )
    return np.concatenate([positive, -positive]).astype(dtype)


def gelu_tanh_argument(x):
    return (8 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)


# torch's own gelu cancels in its negative tail, so the references use forms that do not.
FUNCTIONS = {
    "relu(x)": torch.relu,
    "leaky_relu(x)": functional.leaky_relu,
    "gelu(x)": lambda x: x * torch.special.erfc(-x / 2**0.5) / 2,
    "gelu_tanh(x)": lambda x: x * torch.sigmoid(gelu_tanh_argument(x)),
    "silu(x)": functional.silu,
    "sigmoid(x)": torch.sigmoid,
    "tanh(x)": torch.tanh,
    "hardswish(x)": functional.hardswish,
    "erf(x)": torch.erf,
    "exp(x)": torch.exp,
    "log(x)": torch.log,
    "sqrt(x)": torch.sqrt,
    "rsqrt(x)": torch.rsqrt,
    "3 / x": lambda x: 3 / x,
    "minimum(1, abs(x))": lambda x: torch.minimum(torch.ones_like(x), x.abs()),
    "clamp(x, min=-1, max=2)": lambda x: x.clamp(-1, 2),
    "where(-1 < x <= 1, x, x != x)": lambda x: torch.where((x > -1) & (x <= 1), x, x.isnan()),
}

# Where a function falls as exp(-t), an ulp in its argument is about t ulps in its value.
STEEPNESS = {
    "gelu(x)": lambda x: x * x,
    "gelu_tanh(x)": lambda x: -2 * gelu_tanh_argument(x),
    "silu(x)": lambda x: -x,
    "sigmoid(x)": lambda x: -x,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_agree_with_torch(device, dtype):
    x = samples(dtype)
    wide = torch.from_numpy(x).double()
    limits = np.finfo(dtype)
    for text, result in evaluate(list(FUNCTIONS), x, device).items():
        with np.errstate(over="ignore"):
            expected = FUNCTIONS[text](wide).numpy().astype(dtype)
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(result[~finite], expected[~finite], err_msg=text)
        ulps = 5 + STEEPNESS.get(text, torch.zeros_like)(wide.clamp(-1000, 0)).numpy()[finite]
        error = np.abs(result[finite] - expected[finite])
        wrong = ~(error <= ulps * limits.eps * np.abs(expected[finite]) + 1000 * limits.tiny)
        assert not wrong.any(), f"{text} is wrong at {x[finite][wrong]}"


def test_arithmetic_is_exact_and_in_order(device):
    x = np.arange(1, 1001, dtype=np.float32)
    results = evaluate(["(x * 7) / 7", "sqrt(x * x)", "((x > 0) + 1e8) - 1e8", "10 - x - 2 * -x"], x, device)
    for result, expected in zip(results.values(), [x, x, 0, 10 + x], strict=True):
        np.testing.assert_array_equal(result, expected)


def test_casts_round_to_nearest_and_saturate(device):
    types = {
        "f16": (np.float16, np.inf),
        "bf16": (ml_dtypes.bfloat16, np.inf),
        "e4m3": (ml_dtypes.float8_e4m3fn, 448),
        "e5m2": (ml_dtypes.float8_e5m2, 57344),
    }
    x = np.concatenate([samples(np.float32), np.arange(-600, 600, 0.125, dtype=np.float32)])
    outputs = [f"cast(x, '{name}')" for name in [*types, "i8"]]
    results = evaluate([*outputs, *(f"{text} * 2" for text in outputs)], x, device)
    with np.errstate(over="ignore"):
        expected = [x.clip(-limit, limit).astype(dtype) for dtype, limit in types.values()]
    expected.append(np.nan_to_num(np.rint(x)).clip(-128, 127).astype(np.int8))
    for text, values in zip(outputs, expected, strict=True):
        assert results[text].dtype == values.dtype
        np.testing.assert_array_equal(
            results[text].astype(np.float32), values.astype(np.float32), err_msg=text
        )
        np.testing.assert_array_equal(results[f"{text} * 2"], values.astype(np.float32) * 2, err_msg=text)


def test_any_identifier_can_name_a_value(device):
    ones = np.ones((2, 2), np.float32)
    args = {"class": 1.0, "V": 2.0, "__LINE__": 3.0, "relu": 4.0, "unused": ones}
    text = "output = acc * class + V; output = output * __LINE__; relu(output) + relu"
    assert (tw.gemm(ones, ones, epilogue=text, args=args, device=device) == 16).all()
