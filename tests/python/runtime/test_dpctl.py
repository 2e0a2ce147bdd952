"""dpctl's queues and arrays, on the SYCL CPU device. torch's XPU tensors take the same way in."""

import gc
import importlib
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from toolchains import end_without

import tilewright as tw

pytestmark = [pytest.mark.sycl, pytest.mark.filterwarnings("ignore:dpctl.tensor is deprecated")]

# One work-item counts for a long while, and only then fills the array.
LATE_FILL = """#include <tilewright/sycl.hpp>
TW_SYCL_KERNEL void fill(float* x, int count, float value) {
  for (volatile int i = 0; i < 30000000; i = i + 1) {}
  for (int i = 0; i < count; ++i) x[i] = value;
}"""


@pytest.fixture(scope="module")
def dpctl():
    tw.Device("sycl:cpu")  # First, as it makes conda-forge's TBB load beside an older libstdc++.
    try:
        importlib.import_module("dpctl.tensor")
    except ImportError as error:
        end_without(f"no dpctl 0.21: {error}")
    return sys.modules["dpctl"]


@pytest.fixture(scope="module")
def own_context(dpctl):
    device = dpctl.SyclDevice("cpu")
    return dpctl.SyclQueue(dpctl.SyclContext([device]), device)


@pytest.fixture(params=["out of order", "in order", "own context"])
def queue(request, dpctl, own_context):
    if request.param == "own context":
        return own_context
    return dpctl.SyclQueue("cpu", property="in_order" if request.param == "in order" else ())


def integers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("f4")


A, B = integers(37, 20), integers(20, 45)


def on(queue, *arrays, usm_type="device"):
    return [sys.modules["dpctl"].tensor.asarray(x, sycl_queue=queue, usm_type=usm_type) for x in arrays]


def values(array):
    return sys.modules["dpctl"].tensor.asnumpy(array)


def fill_late(array, value):
    """Straight onto the array's queue, unknown to dpctl's own record of order."""
    kernel = tw.compile(LATE_FILL, language="sycl", target="spir64").kernel("fill", device=array.sycl_queue)
    address = np.uintp(array.__sycl_usm_array_interface__["data"][0])
    kernel.launch(1, 1, address, np.int32(array.size), np.float32(value), stream=array.sycl_queue)


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_the_result_is_like_a(queue, usm_type):
    a, b = on(queue, A, B, usm_type=usm_type)
    result = tw.gemm(a, b)
    assert (type(result), result.sycl_queue, result.usm_type) == (type(a), queue, usm_type)
    np.testing.assert_array_equal(values(result), A @ B)


def test_views_are_read_and_written_in_place(queue):
    a, b, bias, whole = on(queue, A, B.T, B[0], np.full((40, 50), -1, "f4"))
    out = whole[2:20, 5:]
    result = tw.gemm(a[-2::-2], b.T, epilogue="acc + bias", args={"bias": bias}, out=out)
    assert result is out
    expected = np.full((40, 50), -1, "f4")
    expected[2:20, 5:] = A[-2::-2] @ B + B[0]
    np.testing.assert_array_equal(values(whole), expected)


def test_a_queue_names_its_device(dpctl, own_context):
    queue = dpctl.SyclQueue("cpu")
    for name in queue, queue.sycl_device, on(queue, A)[0].device:
        assert tw.Device(name) == tw.Device("sycl:cpu")
    other = tw.Device(own_context)
    assert other == tw.Device(dpctl.SyclQueue(own_context.sycl_context, own_context.sycl_device))
    assert other.name.startswith("sycl:cpu (context ")
    other.synchronize(own_context)


@pytest.mark.parametrize("keywords", [("device",), ("stream",), ("device", "stream")], ids="-".join)
def test_host_arrays_run_on_a_queue_after_its_work(queue, keywords):
    [shared] = on(queue, A, usm_type="shared")
    a = np.ndarray(A.shape, "f4", buffer=shared.usm_data)
    tw.gemm(a, B, device=queue)
    fill_late(shared, 2)
    np.testing.assert_array_equal(tw.gemm(a, B, **dict.fromkeys(keywords, queue)), np.full_like(A, 2) @ B)


def test_a_name_and_host_arrays_go_with_any_context(queue):
    np.testing.assert_array_equal(values(tw.gemm(*on(queue, A), B, device="sycl:cpu")), A @ B)


def test_a_call_follows_the_work_on_each_arrays_queue(dpctl, queue):
    second, third = (dpctl.SyclQueue(queue.sycl_context, queue.sycl_device) for _ in range(2))
    [a], [b] = on(queue, A), on(second, B)
    tw.gemm(a, b)
    for value, (late, stream) in enumerate([(a, None), (b, None), (a, third)], 1):
        fill_late(late, value)
        result = values(tw.gemm(a, b, stream=stream))
        late.sycl_queue.wait()
        np.testing.assert_array_equal(result, values(a) @ values(b))


def test_later_work_on_each_arrays_queue_follows_a_call(dpctl, queue):
    second = dpctl.SyclQueue(queue.sycl_context, queue.sycl_device)
    [a, b], [out] = on(queue, A, B), on(second, A @ B, usm_type="shared")
    assert values(tw.gemm(a, b, out=out) + 1).any()
    for value, read in enumerate([lambda: values(out + 0), lambda: values(out)], 1):
        fill_late(a, value)
        tw.gemm(a, b, out=out)
        np.testing.assert_array_equal(read(), np.full_like(A, value) @ B)


def test_arrays_live_until_the_call_is_done(dpctl, queue):
    a, b = on(queue, A, B)
    tw.gemm(a, b)
    dpctl.utils.SequentialOrderManager[queue].wait()
    watched = weakref.ref(b)
    fill_late(a, 1)
    result = tw.gemm(a, b)
    done = queue.submit_barrier()
    del b
    gc.collect()
    assert watched() is not None or done.execution_status == dpctl.event_status_type.complete
    np.testing.assert_array_equal(values(result), np.ones_like(A) @ B)
    dpctl.utils.SequentialOrderManager[queue].wait()
    assert watched() is None


def test_plans_and_kernels_take_them(dpctl, queue):
    a, b = on(queue, A, B)
    np.testing.assert_array_equal(values(tw.plan(a, b)(a[:9], b)), A[:9] @ B)
    kernel = tw.compile(LATE_FILL, language="sycl", target="spir64").kernel("fill", device=queue)
    kernel.launch(1, 1, a[1:], np.int32(20), np.float32(7))
    np.testing.assert_array_equal(values(a), np.vstack([A[0], np.full(20, 7), A[2:]]))
    block = dpctl.memory.MemoryUSMDevice(8, queue=queue)
    kernel.launch(1, 1, block, np.int32(2), np.float32(3))
    assert block.copy_to_host().view("f4").tolist() == [3, 3]


def test_mistakes_are_named(dpctl, own_context):
    queue = dpctl.SyclQueue("cpu")
    a, b, out = on(queue, A, B, A @ B)
    out.flags.writable = False
    for error, message, operands, keywords in [
        (
            tw.DeviceError,
            r"b is on sycl:cpu \(context \d+\); expected sycl:cpu",
            (a, *on(own_context, B)),
            {},
        ),
        (tw.DeviceError, "a is on sycl:cpu; expected sycl:cpu .context", (a, b), {"stream": own_context}),
        (tw.DeviceError, "a is on sycl:cpu; expected its queue", (a, b), {"stream": 1234}),
        (tw.DeviceError, "stream is a SYCL queue", (A, B), {"stream": queue, "device": "cpu"}),
        (tw.DeviceError, "b is on cpu; expected sycl:cpu", (a, B), {}),
        (tw.DTypeError, "the dtype of b is", (a, *on(queue, B.astype("c8"))), {}),
        (tw.DTypeError, "the result is bf16, which the library of a lacks", (a, b), {"out_dtype": "bf16"}),
        (tw.ShapeError, "out is read-only", (a, b), {"out": out}),
    ]:
        with pytest.raises(error, match=message):
            tw.gemm(*operands, **keywords)


def test_a_second_sycl_runtime_is_refused_before_its_queue_is_read(dpctl, tmp_path):
    other = tmp_path / "libsycl.so.99"
    other.write_bytes(tw.build("int nothing;", language="c++", kind="shared").read_bytes())
    script = (
        "import ctypes, sys, tilewright as tw; tw.Device('sycl:cpu'); import dpctl;"
        "ctypes.CDLL(sys.argv[1]); tw.Device(dpctl.SyclQueue('cpu'))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, other], capture_output=True, text=True, check=False
    )
    assert "DeviceError: the process has several SYCL runtimes" in result.stderr


def test_torch_tensors_run_on_their_current_queue(dpctl, monkeypatch):
    """With stand-ins for XPU tensors and streams: the CPU device reads host memory."""

    class Stream:
        def __init__(self):
            self.owner = dpctl.SyclQueue("cpu", property="in_order")
            self.sycl_queue = self.owner.addressof_ref()

    class Xpu(torch.Tensor):
        is_xpu = True
        __dlpack_c_exchange_api__ = None

    current = Stream()
    monkeypatch.setattr(torch.xpu, "Stream", Stream)
    monkeypatch.setattr(torch.xpu, "current_stream", lambda device: current)
    assert tw.Device(torch.device("xpu")) == tw.Device("sycl:cpu")

    [shared] = on(current.owner, A, usm_type="shared")
    a = torch.from_numpy(np.ndarray(A.shape, "f4", buffer=shared.usm_data)).as_subclass(Xpu)
    b = torch.from_numpy(B.T.copy()).T.as_subclass(Xpu)
    fill_late(shared, 2)
    result = tw.gemm(a, b)
    current.owner.wait()
    np.testing.assert_array_equal(result.numpy(), np.full_like(A, 2) @ B)
