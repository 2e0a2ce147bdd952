"""How arrays and numbers cross into the library and back. Small whole numbers keep every product exact."""

import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import tilewright as tw

M, K, N = 5, 8, 12


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


A, B = whole(M, K), whole(K, N)
PRODUCT = A @ B


def misaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def in_records(array):
    """With strides that are not whole elements."""
    records = np.zeros(array.shape, [("value", array.dtype), ("tag", np.uint8)])
    records["value"] = array
    return records["value"]


def byte_swapped(array):
    return array.astype(array.dtype.newbyteorder())


def read_only(array):
    view = array.copy()
    view.flags.writeable = False
    return view


def reversed_in_memory(array):
    return array[::-1, ::-1].copy()[::-1, ::-1]


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class StandardArray(OnlyDLPack):
    """Of a library that follows the array API standard."""

    float32 = np.float32
    device = "here"

    def __array_namespace__(self):
        return StandardArray

    @staticmethod
    def empty(shape, dtype, device):
        return StandardArray(np.empty(shape, dtype))


def test_numpy_gives_a_new_contiguous_array(device):
    result = tw.gemm(A, B, device=device)
    assert type(result) is np.ndarray
    assert result.flags.c_contiguous
    assert result.flags.owndata
    assert_array_equal(result, PRODUCT, strict=True)


def test_the_result_is_of_the_kind_of_a():
    from_torch = tw.gemm(torch.from_numpy(A), B)
    assert type(from_torch) is torch.Tensor
    assert from_torch.is_contiguous()
    assert_array_equal(from_torch.numpy(), PRODUCT, strict=True)
    assert type(tw.gemm(A, torch.from_numpy(B))) is np.ndarray
    assert_array_equal(tw.gemm(StandardArray(A), B).array, PRODUCT, strict=True)


def test_jax_gives_f64_only_when_it_can(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x, w = jax.device_put((whole(2, 1, 5, 5), whole(4, 1, 1, 1)), jax.devices("cpu")[0])
    with pytest.raises(tw.DTypeError, match="jax_enable_x64"):
        tw.conv2d(x, w, out_dtype="f64")
    with jax.enable_x64(True):
        result = np.asarray(tw.conv2d(x, w, out_dtype="f64"))
    assert_array_equal(result, np.asarray(x, "f8") * np.asarray(w)[:, 0], strict=True)


def test_jax_tracers_are_refused(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    with pytest.raises(tw.DTypeError, match="JAX tracer"):
        jax.jit(lambda a: tw.gemm(a, B))(A)
    with pytest.raises(tw.DTypeError, match="JAX tracer"):
        jax.grad(lambda s: tw.gemm(A[0], A[1], epilogue="acc * s", args={"s": s}))(2.0)


@pytest.mark.parametrize(
    ("name", "result_name"),
    [
        ("float16", "float16"),
        ("bfloat16", "bfloat16"),
        ("float8_e4m3fn", "bfloat16"),
        ("float8_e5m2", "bfloat16"),
    ],
)
def test_narrow_types_of_both_libraries(name, result_name):
    dtype = getattr(ml_dtypes, name, name)
    result = tw.gemm(A.astype(dtype), B.astype(dtype))
    assert result.dtype.name == result_name
    assert_array_equal(result.astype(np.float32), PRODUCT)
    result = tw.gemm(*(torch.from_numpy(x).to(getattr(torch, name)) for x in (A, B)))
    assert result.dtype == getattr(torch, result_name)
    assert_array_equal(result.float().numpy(), PRODUCT)


@pytest.mark.parametrize("dtype", ["f32", "float32", np.float32, np.dtype("f4"), torch.float32])
def test_spellings_of_a_type(dtype):
    assert tw.gemm(A.astype(np.float16), B.astype(np.float16), out_dtype=dtype).dtype == np.float32


def test_our_names_count_bits_where_numpy_counts_bytes():
    assert tw.Spec((1,), "i8") == tw.Spec((1,), np.int8)
    assert tw.Spec((1,), "f16") == tw.Spec((1,), np.float16)


@pytest.mark.parametrize(
    "disguise", [misaligned, in_records, byte_swapped, read_only, reversed_in_memory, OnlyDLPack, OldDLPack]
)
def test_awkward_inputs(disguise):
    assert_array_equal(tw.gemm(disguise(A), disguise(B), c=disguise(PRODUCT)), 2 * PRODUCT, strict=True)


def test_misaligned_bfloat16():
    a, b = (misaligned(x.astype(ml_dtypes.bfloat16)) for x in (A, B))
    assert_array_equal(tw.gemm(a, b).astype(np.float32), PRODUCT)


@pytest.mark.parametrize(
    ("disguise", "error", "message"),
    [
        (misaligned, tw.ShapeError, "out is misaligned"),
        (in_records, tw.ShapeError, "out is misaligned"),
        (byte_swapped, tw.DTypeError, "out is byte-swapped"),
        (read_only, tw.ShapeError, "out is read-only"),
    ],
)
def test_awkward_outputs_are_refused_and_left_alone(disguise, error, message):
    out = disguise(np.full((M, N), 7, np.float32))
    with pytest.raises(error, match=message):
        tw.gemm(A, B, out=out)
    assert (out == 7).all()


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, OnlyDLPack, OldDLPack])
def test_out_is_filled_in_place_and_returned(wrap):
    memory = np.zeros((M, N), np.float32)
    out = wrap(memory)
    assert tw.gemm(A, B, out=out) is out
    assert_array_equal(memory, PRODUCT)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="DLPack 1 has the flag")
def test_dlpack_tells_of_a_read_only_output():
    with pytest.raises(tw.ShapeError, match="out is read-only"):
        tw.gemm(A, B, out=OnlyDLPack(read_only(PRODUCT)))


def test_numpy_arrays_are_not_copied():
    a, out = whole(20_000, K), np.empty((20_000, N), np.float32)
    tw.gemm(a, B, out=out)
    tracemalloc.start()
    tw.gemm(a, B, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 10


def test_calls_leak_no_references():
    a, b, c, out = A.copy(), torch.from_numpy(B), PRODUCT.copy(), torch.empty(M, N)
    counts = [sys.getrefcount(x) for x in (a, b, c, out)]
    for _ in range(10):
        tw.gemm(a, b, c=OnlyDLPack(c), out=out)
        with pytest.raises(tw.ShapeError):
            tw.gemm(a, (b, a), epilogue="c", args={"c": c}, out=out)
    assert [sys.getrefcount(x) for x in (a, b, c, out)] == counts


def test_two_vectors_give_what_matmul_gives():
    result = tw.gemm(A[0], A[1])
    assert type(result) is np.float32
    assert result == A[0] @ A[1]
    result = tw.gemm(torch.from_numpy(A[0]), torch.from_numpy(A[1]))
    assert result.shape == ()
    assert result.item() == A[0] @ A[1]


def test_empty_arrays():
    assert tw.gemm(A[:0], B).shape == (0, N)
    assert torch.equal(tw.gemm(torch.empty(M, 0), torch.empty(0, N)), torch.zeros(M, N))


@pytest.mark.parametrize(
    "two",
    [
        2,
        2.0,
        np.float32(2),
        np.int64(2),
        ml_dtypes.bfloat16(2),
        np.array(2),
        torch.tensor(2),
        torch.tensor(2.0),
    ],
    ids=repr,
)
def test_what_counts_as_a_number(two):
    assert_array_equal(tw.gemm(A, B, alpha=two, epilogue="acc + s", args={"s": two}), 2 * PRODUCT + 2)


def test_integers_stay_integers():
    a, b, odd = A.astype(np.int8), B.astype(np.int8), 2**24 + 1
    for number in odd, np.int64(odd):
        result = tw.gemm(a, b, epilogue="acc + s", args={"s": number})
        assert_array_equal(result, PRODUCT.astype(np.int32) + odd, strict=True)
    assert tw.gemm(a, b, epilogue="acc + s", args={"s": 1.0}).dtype == np.float32


def test_two_weights_with_a_scale_each():
    result = tw.gemm(A, (B, -B), scale_b=(2, np.full((1, N), 3, np.float32)), epilogue="acc0 - acc1")
    assert_array_equal(result, 5 * PRODUCT)


def test_several_outputs_are_a_tuple():
    plain, clipped = tw.gemm(A, B, epilogue="acc, relu(acc)", out_dtype=("f32", "f16"))
    assert_array_equal(plain, PRODUCT, strict=True)
    assert_array_equal(clipped, PRODUCT.clip(0).astype(np.float16), strict=True)
    out = (np.zeros_like(plain), np.zeros_like(clipped))
    assert tw.gemm(A, B, epilogue="acc, relu(acc)", out=out) is out
    assert_array_equal(out[1], clipped)


def test_parameters_and_offset_views():
    weight = torch.nn.Parameter(torch.from_numpy(np.vstack([B, B])))
    result = tw.gemm(torch.nn.Parameter(torch.from_numpy(A)), weight[K:])
    assert type(result) is torch.Tensor
    assert result.requires_grad
    assert_array_equal(result.detach().numpy(), PRODUCT)


def test_lazily_negated_views():
    def negated(array):
        view = torch.complex(torch.zeros(array.shape), torch.from_numpy(array)).conj().imag
        assert view.is_neg()
        return view

    assert_array_equal(tw.gemm(negated(A), B).numpy(), -PRODUCT)
    assert_array_equal(tw.gemm(OnlyDLPack(A), negated(B)), -PRODUCT)
    with pytest.raises(tw.ShapeError, match="out is a lazily negated view"):
        tw.gemm(A, B, out=negated(PRODUCT))


def test_autograd_notices_an_overwritten_tensor():
    saved = torch.ones(M, N)
    loss = (torch.ones(M, N, requires_grad=True) * saved).sum()
    tw.gemm(A, B, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_output_that_requires_grad_needs_no_grad():
    out = torch.zeros(M, N, requires_grad=True)
    with pytest.raises(tw.OptionError, match="out requires grad"):
        tw.gemm(A, B, out=out)
    with torch.no_grad():
        assert_array_equal(tw.gemm(A, B, out=out).numpy(), PRODUCT)


def test_inference_mode():
    with torch.inference_mode():
        assert_array_equal(tw.gemm(A, B, out=torch.empty(M, N)).numpy(), PRODUCT)


def test_threads_call_at_once(device):
    results = {}

    def work(factor):
        results[factor] = [tw.gemm(A, B, alpha=factor, device=device) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(factor,)) for factor in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for factor in range(4):
        assert_array_equal(results[factor], [factor * PRODUCT] * 20)


def test_tensors_with_no_memory_are_refused():
    class Wrapper(torch.Tensor):
        """Made as DTensor and FakeTensor are."""

        @classmethod
        def __torch_dispatch__(cls, *_):
            raise NotImplementedError

    with pytest.raises(tw.DTypeError, match="a Wrapper redefines torch's operators"):
        tw.gemm(torch.Tensor._make_wrapper_subclass(Wrapper, (M, K), (K, 1), storage_offset=K), B)


def test_tensors_mapped_from_a_file_may_lie_at_any_address():
    values = torch.arange(40 * 40, dtype=torch.float32).view(40, 40) % 7
    odd = torch.frombuffer(bytearray(b"x" + values.numpy().tobytes()), dtype=torch.float32, offset=1).view(
        40, 40
    )
    for rows in 1, 40:
        result = tw.gemm(odd[:rows], odd.T, c=odd[0])
        assert torch.equal(result, values[:rows] @ values.T + values[0])
    with pytest.raises(tw.ShapeError, match="out is aligned to 1 bytes"):
        tw.gemm(values, values, out=odd)
