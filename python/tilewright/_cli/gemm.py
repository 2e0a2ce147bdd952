"""Multiplies two arrays from .npy files, applies an epilogue, and saves the result.

  tilewright gemm A.npy B.npy -o D.npy
  tilewright gemm X.npy W.npy -o Y.npy --epilogue 'gelu(acc + bias) * s' --arg bias=bias.npy --arg s=0.5
  tilewright gemm X.npy W.npy -o Y.npy --dtype bf16

A .npy file cannot name bf16, e4m3 or e5m2: NumPy saves them as raw bytes, and --dtype says what those are.
An existing output is replaced only once the whole result has been written.
"""

import argparse
import contextlib
import io
import os
from pathlib import Path
from typing import Any, BinaryIO

import tilewright as tw

from .._arrays import dtype_name, numpy_dtype
from .output import replacing, working

SUMMARY = "multiply arrays from .npy files"

_RAW_TYPES = {"bf16": 2, "e4m3": 1, "e5m2": 1}  # And their bytes.


def _named_value(text: str) -> tuple[str, int | float | Path]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"got {text!r}; expected NAME=FILE or NAME=NUMBER")
    for number in int, float:
        with contextlib.suppress(ValueError):
            return name, number(value)
    return name, Path(value)


def _raw_type(text: str) -> tuple[str, str]:
    name, _, dtype = text.rpartition("=")
    if dtype_name(dtype) not in _RAW_TYPES:
        raise argparse.ArgumentTypeError(
            f"got {text!r}; expected bf16, e4m3 or e5m2, as a file names any other type"
        )
    return name, dtype_name(dtype) or ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A.npy", type=Path, help="shaped (..., M, K)")
    add("b", metavar="B.npy", type=Path, help="shaped (..., K, N)")
    add("-o", "--output", metavar="D.npy", type=Path, action="append", required=True, help="one per output")
    add("--epilogue", metavar="EXPR", help="an expression of acc and the arguments, such as 'relu(acc)'")
    add(
        "--arg",
        metavar="NAME=VALUE",
        type=_named_value,
        action="append",
        default=[],
        help="a number or a .npy file for the epilogue; may be repeated",
    )
    add(
        "--dtype",
        metavar="[NAME=]TYPE",
        type=_raw_type,
        action="append",
        default=[],
        help="bf16, e4m3 or e5m2: what the files of raw bytes hold, or just that of a, b or one argument",
    )
    add("--out-dtype", metavar="TYPE", action="append", help="such as f32; the default is the inputs' type")
    add("--device", metavar="D", help="one that `tilewright devices` lists; the default is cpu")


def _read(path: Path, name: str) -> Any:
    import numpy as np

    try:
        with path.open("rb") as file:
            source: BinaryIO = file if file.seekable() else io.BytesIO(file.read())
            start = source.read(128)
            source.seek(0)
            if start.startswith(b"PK"):
                raise ValueError("it is a .npz or another zip archive, which can hold several arrays")
            if b"'<f1'" in start:  # NumPy writes this for e5m2, but cannot read it.
                source = io.BytesIO(source.read().replace(b"'<f1'", b"'|V1'", 1))
            return np.lib.format.read_array(source, allow_pickle=False)
    except OSError as error:
        raise tw.OptionError(f"cannot read {name} from {path}: {error.strerror or error}") from error
    except MemoryError:
        raise
    except Exception as error:  # A damaged header can raise whatever Python's parser does.
        raise tw.OptionError(f"cannot read {name} from {path}: {error}; expected a .npy file") from error


class _RawTypes:
    """What `--dtype` says, and which of its uses have met a file."""

    def __init__(self, given: list[tuple[str, str]]) -> None:
        self._given = given
        self._used: set[tuple[str, str]] = set()

    def typed(self, array: Any, name: str, path: Path) -> Any:
        """A file that is named may also hold the bits as integers, as one saved from torch does."""
        is_raw = array.dtype.kind == "V" and not array.dtype.names
        named = [each for each in self._given if each[0] == name and (is_raw or array.dtype.kind in "iu")]
        for each in named or [each for each in self._given if is_raw and not each[0]]:
            if _RAW_TYPES[each[1]] == array.itemsize and array.dtype.isnative:
                self._used.add(each)
                return array.view(numpy_dtype(each[1]))
        if is_raw and (fitting := [dtype for dtype, size in _RAW_TYPES.items() if size == array.itemsize]):
            raise tw.DTypeError(
                f"{name} in {path} has raw {array.itemsize}-byte elements, "
                f"as NumPy saves {' and '.join(fitting)}; name their type, as in --dtype {fitting[0]}"
            )
        return array

    def storable(self, result: Any) -> Any:
        if (dtype := dtype_name(result.dtype)) not in _RAW_TYPES:
            return result
        naming = {each for each in self._given if each[1] == dtype}
        if not naming:
            raise tw.DTypeError(
                f"the result is {dtype}, which a .npy file cannot name; "
                f"pass --out-dtype f32, or --dtype {dtype} to save it as raw bytes"
            )
        self._used |= {each for each in naming if not each[0]}
        return result.view(f"V{result.itemsize}")

    def check_all_used(self) -> None:
        for name, dtype in set(self._given) - self._used:
            raise tw.OptionError(
                f"--dtype {f'{name}=' if name else ''}{dtype} fits no file; "
                f"expected one of raw {_RAW_TYPES[dtype]}-byte elements, as it converts nothing"
            )


def _save(file: BinaryIO, array: Any) -> None:
    import numpy as np

    # Not np.save, which cannot write to a pipe.
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.data)
    file.flush()


def run(options: argparse.Namespace) -> None:
    import numpy as np

    raw_types = _RawTypes(options.dtype)

    def load(path: Path, name: str) -> Any:
        return raw_types.typed(_read(path, name), name, path)

    a, b = load(options.a, "a"), load(options.b, "b")
    args = {}
    for name, value in options.arg:
        if name in args:
            raise tw.OptionError(f"--arg {name} is given twice; expected it once")
        args[name] = load(value, name) if isinstance(value, Path) else value
    if len({os.path.realpath(path) for path in options.output}) < len(options.output):
        raise tw.OptionError("-o names one file twice; expected a file for each output")

    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(replacing(path)) for path in options.output]
        with working("multiplying"):
            result = tw.gemm(
                a, b, epilogue=options.epilogue, args=args, out_dtype=options.out_dtype, device=options.device
            )
        results = [
            raw_types.storable(np.asarray(each))
            for each in (result if isinstance(result, tuple) else [result])
        ]
        raw_types.check_all_used()
        if len(results) != len(files):
            raise tw.OptionError(f"got {len(files)} -o; expected {len(results)}, one for each output")
        for file, each in zip(files, results, strict=True):
            _save(file, each)
