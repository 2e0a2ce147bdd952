"""Arrays that live on a CUDA device: whose memory, and whose stream."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import tilewright as tw

pytestmark = pytest.mark.gpu

SIZE = 64


@pytest.fixture
def ones():
    ones = torch.ones(SIZE, SIZE, device="cuda")
    tw.gemm(ones, ones)  # Loading a kernel can synchronise, which would hide a wrong stream.
    torch.cuda.synchronize()
    return ones


def fill_late(tensor, value):
    torch.cuda._sleep(50_000_000)
    tensor.fill_(value)


def test_the_result_stays_on_the_device(ones):
    result = tw.gemm(ones, ones)
    assert result.device == ones.device
    assert (result == SIZE).all()


def test_work_goes_on_the_current_stream(ones):
    with torch.cuda.stream(torch.cuda.Stream()):
        fill_late(ones, 2)
        assert (tw.gemm(ones, ones) == 4 * SIZE).all()


@pytest.mark.parametrize("spell", [lambda stream: stream, lambda stream: stream.cuda_stream])
def test_work_goes_on_the_given_stream(ones, spell):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        fill_late(ones, 2)
    result = tw.gemm(ones, ones, stream=spell(stream))
    stream.synchronize()
    assert (result == 4 * SIZE).all()


def test_a_scalar_on_the_device_is_an_array(ones):
    half = torch.tensor(0.5, device="cuda")
    assert (tw.gemm(ones, ones, scale_a=half) == SIZE / 2).all()
    with pytest.raises(tw.DTypeError, match=r"alpha is .*; expected a number on the host"):
        tw.gemm(ones, ones, alpha=half)


def test_arrays_on_different_devices(ones):
    with pytest.raises(tw.DeviceError, match="cuda:0"):
        tw.gemm(ones, ones.cpu())


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


def fill_cupy_late(array, value, stream):
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        torch.cuda._sleep(50_000_000)
    with stream:
        array.fill(value)


def warm_cupy_ones(cupy):
    ones = cupy.ones((SIZE, SIZE), "float32")
    ones.fill(1)  # CuPy compiles its kernel now, and not during the delay.
    cupy.cuda.Device().synchronize()
    return ones


@pytest.mark.usefixtures("ones")
def test_work_goes_on_cupys_current_stream(cupy):
    array, stream = warm_cupy_ones(cupy), cupy.cuda.Stream(non_blocking=True)
    fill_cupy_late(array, 2, stream)
    with stream:
        result = tw.gemm(array, array)
        assert isinstance(result, cupy.ndarray)
        assert_array_equal(result.get(), np.full((SIZE, SIZE), 4 * SIZE))


@pytest.mark.usefixtures("ones")
@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_given_stream_waits_for_cupys_current_one(cupy):
    array = warm_cupy_ones(cupy)
    current, given = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    fill_cupy_late(array, 2, current)
    with current:
        result = tw.gemm(array, array, stream=given)
    given.synchronize()
    assert_array_equal(result.get(), np.full((SIZE, SIZE), 4 * SIZE))


@pytest.mark.parametrize("cupy_leads", [False, True])
def test_the_stream_of_a_waits_for_the_other_librarys(cupy, ones, cupy_leads):
    array, stream = warm_cupy_ones(cupy), cupy.cuda.Stream(non_blocking=True)
    with stream, torch.cuda.stream(torch.cuda.Stream()):
        if cupy_leads:
            fill_late(ones, 2)
            result = tw.gemm(array, ones).get()
        else:
            fill_cupy_late(array, 2, stream)
            result = tw.gemm(ones, array).cpu().numpy()
    assert_array_equal(result, np.full((SIZE, SIZE), 2 * SIZE))


def test_cupy_views_epilogues_and_out(cupy):
    a, b = cupy.arange(SIZE * 8, dtype="float32").reshape(SIZE, 8) % 3, cupy.ones((16, SIZE), "float32")
    bias, out = cupy.arange(SIZE, dtype="float32"), cupy.zeros((SIZE, SIZE), "float16")
    assert tw.gemm(a, b[::2], epilogue="relu(acc - bias)", args={"bias": bias}, out=out) is out
    assert_array_equal(out.get(), np.maximum(a.get() @ b.get()[::2] - bias.get(), 0))


def test_jax(jax):
    ones = jax.numpy.ones((SIZE, SIZE), "bfloat16")
    result = tw.gemm(ones, ones, epilogue="acc + bias", args={"bias": ones[0]})
    assert isinstance(result, jax.Array)
    assert (result.dtype, result.devices()) == (ones.dtype, ones.devices())
    assert_array_equal(result.astype("float32"), np.full((SIZE, SIZE), SIZE + 1))
    with pytest.raises(tw.ShapeError, match="out is a JAX array"):
        tw.gemm(ones, ones, out=result)


def test_jax_work_before_and_after_is_ordered(jax):
    """JAX returns before it has computed, and each side's work is long enough for the other to overtake."""
    size = 4096
    shift = jax.numpy.roll(jax.numpy.eye(size, dtype="float32"), 1, 0)
    shift_often = jax.jit(lambda shift, x: jax.lax.fori_loop(0, 20, lambda _, y: shift @ y, x))
    x = start = jax.numpy.asarray(np.random.default_rng(0).integers(0, 9, (size, size)), "float32")
    results = []
    for _ in range(3):
        results.append(tw.gemm(shift, shift_often(shift, x)))
        x = results[-1] + 1
    for done, result in enumerate(results):
        assert_array_equal(result, np.roll(np.asarray(start), 21 * (done + 1), 0) + done)
