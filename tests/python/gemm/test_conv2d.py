import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from products import Convolution, small_integers
from routes import routes
from torch.nn.functional import conv2d

import tilewright as tw

WINDOWS = [
    ((3, 3), {"padding": 1}),
    ((1, 1), {"stride": 2}),
    ((3, 2), {"stride": (2, 3), "padding": (0, 4), "dilation": (2, 1)}),
    ((2, 4), {"padding": "same", "dilation": (3, 1)}),
    ((9, 11), {}),
    ((1, 11), {}),
]

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")


@routes(without=["sm80"])
@pytest.mark.parametrize(("taps", "window"), WINDOWS, ids=str)
def test_windows(route, taps, window):
    route.check(Convolution(3, 40, 72, "f16", "rc", "gelu", taps=taps, window=window))


@routes(without=["sm80"], slow=["cpu-sycl:cpu"])
@pytest.mark.parametrize("epilogue", ["mixed", "swiglu", "pooled"])
def test_epilogues(route, epilogue):
    route.check(Convolution(3, 72, 136, "bf16", "rc", epilogue, window={"padding": 1}))


@routes(without=["sm80", "sm90"], slow=["cpu-sycl:cpu"])
@pytest.mark.parametrize(
    ("dtype", "layouts", "channels", "epilogue"),
    [
        ("f32", "cr", 3, "mixed"),
        ("f64", "cc", 1, "reduced"),
        ("bf16", "rr", 37, "swiglu"),
        ("i8", "rc", 7, "plain"),
        ("e4m3", "cr", 300, "plain"),
    ],
)
def test_types_layouts_and_odd_channels(route, dtype, layouts, channels, epilogue):
    product = Convolution(
        2, 70, channels, dtype, layouts, epilogue, window={"padding": (1, 2)}, line_multiple=2
    )
    route.check(product)


@pytest.mark.parametrize("x_order", [torch.contiguous_format, torch.channels_last], ids=["NCHW", "NHWC"])
@pytest.mark.parametrize("w_order", [torch.contiguous_format, torch.channels_last], ids=["OIHW", "OHWI"])
def test_random_geometries_on_the_processor(x_order, w_order):
    """Strips that cross lines and images, windows that lie in the padding, and several blocks of channels."""
    pick = random.Random(0).choice
    for _ in range(60):
        taps = pick([(3, 3), (3, 3), (2, 5), (7, 7)])
        window = {
            "stride": (pick([1, 2, 3]), pick([1, 1, 2, 5])),
            "padding": (pick([0, 1, 4]), pick([0, 1, 9])),
            "dilation": (pick([1, 1, 2]), pick([1, 1, 2])),
        }
        height, width = (
            (each - 1) * step + pick([4, 7, 60]) for each, step in zip(taps, window["dilation"], strict=True)
        )
        channels = pick([2, 3, 17, 40, 200]) if height * width < 1000 else 3
        x = small_integers(pick([1, 2, 5]), channels, height, width).to(memory_format=x_order)
        w = small_integers(pick([2, 9, 16, 150]), channels, *taps).to(memory_format=w_order)
        assert torch.equal(tw.conv2d(x, w, **window), conv2d(x, w, **window)), (x.shape, w.shape, window)


def test_a_filter_with_several_runs_of_k():
    x, w = small_integers(2, 4000, 4, 5), small_integers(9, 4000, 3, 3)
    assert torch.equal(tw.conv2d(x, w, padding=1), conv2d(x, w, padding=1))


def test_no_channels(device):
    x, w = np.ones((2, 0, 4, 4), "f4"), np.ones((3, 0, 3, 3), "f4")
    assert np.array_equal(tw.conv2d(x, w, epilogue="acc + 5", device=device), np.full((2, 3, 2, 2), 5))


def test_any_strides(device):
    generator = np.random.default_rng(0)
    x = generator.integers(-2, 3, (2, 10, 12, 9)).astype("f4")[::-1, ::2, ::-1, 1:]
    hwio = generator.integers(-2, 3, (3, 2, 5, 4)).astype("f4")
    for w in hwio.transpose(3, 2, 0, 1), hwio.transpose(3, 2, 0, 1)[:, :, ::-1]:
        expected = conv2d(torch.tensor(x.copy()), torch.tensor(w.copy()), padding=1).numpy()
        out = np.empty_like(expected, shape=(2, 4, 24, 9))[:, :, ::-2]
        assert np.array_equal(tw.conv2d(x, w, 1, 1, out=out, device=device), expected)


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.detach])
def test_the_result_has_the_layout_that_torchs_would(convert):
    x, w = small_integers(2, 3, 5, 6), small_integers(4, 3, 2, 2)
    last = torch.channels_last
    for operands in (x, w), (x.to(memory_format=last), w), (x, w.to(memory_format=last)), (x[0], w):
        result, expected = torch.as_tensor(tw.conv2d(*map(convert, operands))), conv2d(*operands)
        assert torch.equal(result, expected)
        assert result.stride() == expected.stride()


def test_a_plan_takes_any_number_of_images():
    w = small_integers(4, 3, 3, 3)
    plan = tw.plan_conv2d(tw.Spec((8, 3, 6, 6), "f32"), w, padding=1, epilogue="relu(acc), sum(acc, (2, 3))")
    for images in 0, 1, 5:
        x = small_integers(images, 3, 6, 6)
        y, pooled = plan(x, w)
        assert torch.equal(y, conv2d(x, w, padding=1).relu())
        assert torch.equal(pooled, conv2d(x, w, padding=1).sum((2, 3)))
    with pytest.raises(tw.ShapeError, match="with any number of images"):
        plan(small_integers(8, 3, 6, 7), w)


def test_the_input_is_never_unfolded():
    script = """
import numpy as np, tilewright as tw
x, w = np.ones((1, 300, 300, 64), "f4").transpose(0, 3, 1, 2), np.ones((1, 64, 9, 9), "f4")
print(tw.conv2d(x, w).min(), *[line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line])
"""
    value, peak_kb = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert float(value) == 64 * 81
    assert int(peak_kb) < 300_000, "unfolded, the input would take 1.8 GB"


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": np.ones((5, 5))}, tw.ShapeError, r"x has shape \(5, 5\); expected \(N, C, H, W\)"),
        ({"w": np.ones((4, 1, 3, 3))}, tw.ShapeError, r"w has shape .*expected \(O, 2, R, S\)"),
        ({"w": np.ones((4, 2, 3, 3), "f4")}, tw.DTypeError, "w has type f32; expected f64, the type of x"),
        ({"dilation": 3}, tw.ShapeError, "height is 5 with padding; expected from 7"),
        ({"stride": 0}, tw.OptionError, r"stride is \(0, 0\)"),
        ({"padding": (1, -1)}, tw.OptionError, r"padding is \(1, -1\)"),
        ({"padding": 2**31 - 1}, tw.ShapeError, "with padding"),
        ({"padding": (1, 1, 1)}, tw.OptionError, r"an integer, or \(height, width\)"),
        ({"padding": "full"}, tw.OptionError, '"valid" or "same"'),
        ({"padding": "same", "stride": 2}, tw.OptionError, "needs a stride of 1"),
        ({"epilogue": "acc + b", "args": {"b": np.ones(4)}}, tw.ShapeError, r"such as \(4, 1, 1\)"),
        ({"offsets": 1}, TypeError, "unexpected keyword argument 'offsets'"),
    ],
)
def test_mistakes(changes, error, message):
    with pytest.raises(error, match=message):
        tw.conv2d(**{"x": np.ones((1, 2, 5, 5)), "w": np.ones((4, 2, 3, 3))} | changes)
