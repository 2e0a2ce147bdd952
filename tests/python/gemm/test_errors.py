import inspect
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch

import tilewright as tw

A, B = np.ones((5, 8), np.float32), np.ones((8, 12), np.float32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"a": [[1.0]]}, tw.DTypeError, r"a is \[\[1.0\]\]; expected an array"),
        ({"a": None}, tw.DTypeError, "a is None; expected an array"),
        ({"a": np.float32(1)}, tw.DTypeError, "a is .*1.0.*; expected an array"),
        ({"a": np.ma.masked_array(A)}, tw.DTypeError, "a cannot be read .*MaskedArray"),
        ({"a": tw.Spec((5, 8), "f32")}, tw.DTypeError, "a is .*Spec"),
        ({"a": A.astype(np.int16)}, tw.DTypeError, "the dtype of a is int16; expected one of"),
        ({"a": A.astype(object)}, tw.DTypeError, "the dtype of a is object"),
        ({"a": A.astype(ml_dtypes.float8_e4m3fnuz)}, tw.DTypeError, "the dtype of a is float8_e4m3fnuz"),
        ({"a": torch.ones(5, 8, dtype=torch.complex64)}, tw.DTypeError, "the dtype of a is torch.complex64"),
        ({"a": torch.ones(5, 8).to_sparse()}, tw.DTypeError, "a cannot be read as a dense array"),
        ({"a": torch.ones(5, 8, device="meta")}, tw.Error, "^a "),
        ({"a": np.ones((1,) * 9, np.float32)}, tw.ShapeError, "a has 9 axes; expected at most 8"),
        ({"b": A}, tw.ShapeError, r"\(5, 8\)"),
        ({"b": B.astype(np.float16)}, tw.DTypeError, "b has type f16; expected f32"),
        ({"b": ()}, tw.ShapeError, r"b is \(\); expected an array"),
        ({"b": (B, "x")}, tw.DTypeError, r"b\[1\] is 'x'; expected an array"),
        ({"epilogue": "amax(acc, axis=1)"}, tw.ShapeError, r"out has shape \(5, 12\); expected \(5,\)"),
        ({"c": "x"}, tw.DTypeError, "c is 'x'; expected a number or an array"),
        ({"alpha": "2"}, tw.DTypeError, "alpha is '2'; expected a number"),
        ({"alpha": A}, tw.DTypeError, r"alpha is a numpy.ndarray of shape \(5, 8\); expected a number"),
        ({"beta": np.complex64(1j)}, tw.DTypeError, "beta is .*; expected a real number"),
        ({"scale_a": 2**70}, tw.DTypeError, "scale_a is .*; expected an integer within range"),
        ({"scale_a": 10**5000}, tw.DTypeError, "scale_a is .*; expected an integer within range"),
        ({"epilogue": 3}, tw.EpilogueError, "epilogue is 3; expected an expression"),
        ({"epilogue": "\ud800"}, tw.EpilogueError, "expected valid Unicode"),
        ({"epilogue": "acc", "args": [1]}, tw.EpilogueError, r"args is \[1\]; expected a dict"),
        ({"epilogue": "acc", "args": {1: 1}}, tw.EpilogueError, "a key of args is 1"),
        ({"epilogue": "s", "args": {"s": None}}, tw.DTypeError, r"args\['s'\] is None"),
        ({"out_dtype": "f8"}, tw.DTypeError, "out_dtype is 'f8'; expected one of"),
        ({"out_dtype": {}}, tw.DTypeError, "out_dtype is {}"),
        ({"device": 0}, tw.DeviceError, "device is 0; expected a Device, a SYCL queue, or a name"),
        ({"device": "tpu"}, tw.DeviceError, "tpu"),
        ({"stream": -1}, tw.DeviceError, "stream is -1"),
        ({"stream": "default"}, tw.DeviceError, "stream is 'default'"),
        ({"tune": "no"}, tw.OptionError, "tune is 'no'; expected True or False"),
        ({"family": 1}, tw.OptionError, "family is 1; expected a string"),
        ({"family": "fastest"}, tw.OptionError, "fastest"),
        ({"config": "big"}, tw.OptionError, "config is 'big'; expected a dict"),
        ({"config": {"tile": 1.5}}, tw.OptionError, r"config\['tile'\] is 1.5; expected an integer"),
        ({"language": "fortran"}, tw.OptionError, "fortran"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(arguments, error, message):
    out = np.full((5, 12), 7, np.float32)
    with pytest.raises(error, match=message):
        tw.gemm(**{"a": A, "b": B, "out": out} | arguments)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ((A,), {}, "missing required argument 'b'"),
        ((A, B, A), {}, "takes 2 positional arguments but 3 were given"),
        ((A, B), {"a": A}, "multiple values for argument 'a'"),
        ((A, B), {"bias": A}, "unexpected keyword argument 'bias'"),
        ((A, B), {"target": "sm_90a"}, "unexpected keyword argument 'target'"),
    ],
)
def test_malformed_calls_fail_as_for_any_function(positional, named, message):
    with pytest.raises(TypeError, match=message):
        tw.gemm(*positional, **named)


@pytest.mark.parametrize("function", [tw.gemm, tw.plan])
def test_every_keyword_in_the_signature_takes_its_default(function):
    parameters = list(inspect.signature(function).parameters.values())[2:]
    # Joined, so that the names are not the interned strings.
    assert function(A, B, **{"".join(each.name): each.default for each in parameters}) is not None


@pytest.mark.parametrize(
    ("error", "built_in"),
    [
        (tw.ShapeError, ValueError),
        (tw.DTypeError, TypeError),
        (tw.OptionError, ValueError),
        (tw.EpilogueError, ValueError),
        (tw.TargetError, ValueError),
        (tw.TensorMapError, ValueError),
        (tw.CompileError, RuntimeError),
        (tw.DeviceError, RuntimeError),
        (tw.CacheError, OSError),
    ],
)
def test_errors_derive_from_a_built_in(error, built_in):
    assert issubclass(error, tw.Error)
    assert issubclass(error, built_in)


def test_an_epilogue_error_has_its_column_in_any_process():
    with pytest.raises(tw.EpilogueError) as caught:
        tw.gemm(A, B, epilogue="acc + bais")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.column, str(copy)) == (7, str(caught.value))


def test_a_compile_error_has_the_log():
    with pytest.raises(tw.CompileError) as caught:
        tw.compile("int f() { return not_declared; }", language="c++")
    assert "not_declared" in caught.value.log
