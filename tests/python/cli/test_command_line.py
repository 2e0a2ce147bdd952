import io
import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from machines import shown_on_a_terminal
from numpy.testing import assert_array_equal

import tilewright as tw
from tilewright._cli import COMMANDS, main

A, B = np.ones((5, 8), np.float32), np.ones((8, 12), np.float32)
BIAS = np.arange(12, dtype=np.float32)
COMMAND = [sys.executable, "-m", "tilewright"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in ("a", A), ("b", B), ("bias", BIAS), ("objects", A.astype(object)):
        np.save(name, array)
    np.save("bf16", A.astype(ml_dtypes.bfloat16))
    np.save("int64", A.astype(np.int64))
    np.savez("both", a=A, b=B)
    Path("text.npy").write_text("1 2 3")
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-8])
    Path("d.npy").write_text("precious")
    Path("loop").symlink_to("loop")


def tilewright(line):
    try:
        return main(line.split())
    except SystemExit as stop:
        return stop.code


def test_gemm(device):
    epilogue = "--epilogue (acc+bias)*s --arg bias=bias.npy --arg s=-0.5"
    assert tilewright(f"gemm a.npy b.npy -o d.npy {epilogue} --device {device}") == 0
    assert_array_equal(np.load("d.npy"), (A @ B + BIAS) * -0.5, strict=True)


def test_several_outputs_under_the_very_names_given():
    types = "--out-dtype f32 --out-dtype f16"
    assert tilewright(f"gemm a.npy b.npy -o first -o second --epilogue acc,relu(acc) {types}") == 0
    assert_array_equal(np.load("first"), A @ B, strict=True)
    assert_array_equal(np.load("second"), (A @ B).astype(np.float16), strict=True)


def test_types_that_a_file_cannot_name():
    np.save("a", A.astype(ml_dtypes.bfloat16))
    np.save("b", B.astype(ml_dtypes.bfloat16).view(np.int16))
    np.save("y", np.full(12, 2, ml_dtypes.float8_e5m2))
    types = "--dtype bf16 --dtype b=bfloat16 --dtype e5m2"
    assert tilewright(f"gemm a.npy b.npy -o d.npy --epilogue acc+y --arg y=y.npy {types}") == 0
    assert_array_equal(np.load("d.npy").view(ml_dtypes.bfloat16).astype(np.float32), A @ B + 2)


def test_an_output_keeps_its_link_and_its_permissions():
    Path("link.npy").symlink_to("d.npy")
    Path("d.npy").chmod(0o600)
    assert tilewright("gemm a.npy b.npy -o link.npy") == 0
    assert_array_equal(np.load("d.npy"), A @ B)
    assert Path("d.npy").stat().st_mode & 0o777 == 0o600


def test_pipes():
    command = [*COMMAND, "gemm", "/dev/stdin", "b.npy", "-o", "/dev/stdout"]
    output = subprocess.check_output(command, input=Path("a.npy").read_bytes())
    assert_array_equal(np.load(io.BytesIO(output)), A @ B)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("missing.npy b.npy", 1, "cannot read a from missing.npy: No such file"),
        ("a.npy text.npy", 1, "cannot read b from text.npy"),
        ("cut.npy b.npy", 1, "cannot read a from cut.npy"),
        ("objects.npy b.npy", 1, "cannot read a from objects.npy"),
        ("both.npz b.npy", 1, "cannot read a from both.npz: it is a .npz"),
        ("int64.npy b.npy", 1, "a has type i64; expected f64"),
        (
            "bf16.npy b.npy",
            1,
            "raw 2-byte elements, as NumPy saves bf16; name their type, as in --dtype bf16",
        ),
        ("a.npy b.npy --dtype bf16", 1, "--dtype bf16 fits no file"),
        ("a.npy b.npy --dtype f16", 2, "expected bf16, e4m3 or e5m2"),
        ("a.npy a.npy", 1, "(5, 8)"),
        ("a.npy b.npy --epilogue relu(ac)", 1, "unknown name 'ac'"),
        ("a.npy b.npy --epilogue acc+s --arg s=1 --arg s=2", 1, "--arg s is given twice"),
        ("a.npy b.npy --device abacus", 1, "abacus"),
        ("a.npy b.npy --out-dtype bf16", 1, "a .npy file cannot name"),
        ("a.npy b.npy -o e.npy", 1, "got 2 -o; expected 1"),
        ("a.npy b.npy -o ./d.npy", 1, "one file twice"),
        ("a.npy b.npy -o nowhere/e.npy", 1, "cannot write nowhere/e.npy"),
        ("a.npy b.npy -o .", 1, "cannot write ."),
        ("a.npy b.npy -o loop", 1, "cannot write loop: Too many levels"),
        ("a.npy b.npy --arg s", 2, "expected NAME=FILE or NAME=NUMBER"),
        ("a.npy", 2, "required: B.npy"),
    ],
)
def test_a_failure_says_why_and_changes_no_file(arguments, status, message, capsys):
    before = sorted(Path().iterdir())
    assert tilewright(f"gemm -o d.npy {arguments}") == status
    assert message in capsys.readouterr().err
    assert Path("d.npy").read_text() == "precious"
    assert sorted(Path().iterdir()) == before


def test_devices(capsys):
    assert tilewright("devices --json") == 0
    survey = json.loads(capsys.readouterr().out)
    assert [device["name"] for device in survey["devices"]] == [device.name for device in tw.devices()]
    assert {each["backend"] for each in survey["devices"] + survey["missing"]} >= {"cpu", "sycl", "cuda"}


def test_devices_says_how_to_get_a_missing_toolchain():
    environment = os.environ | {"TILEWRIGHT_DPCPP": "/nowhere/icpx"}
    output = subprocess.check_output([*COMMAND, "devices"], env=environment, text=True)
    assert tw.Device("cpu").model in output
    assert "not found: " in output
    assert "TILEWRIGHT_DPCPP" in output


@pytest.mark.parametrize(
    ("line", "text"), [("--help", "devices"), ("gemm --help", "--epilogue"), ("--version", tw.__version__)]
)
def test_help(line, text, capsys):
    assert tilewright(line) == 0
    assert text in capsys.readouterr().out


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_explains_itself(command, capsys):
    assert tilewright("") == 2
    assert COMMANDS[command].SUMMARY.split()[0] in capsys.readouterr().err
    assert tilewright(f"{command} --help") == 0
    assert COMMANDS[command].__doc__.strip() in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("compile missing.cu", 1, "tilewright compile: missing.cu: No such file or directory"),
        ("compile caf\udce9.cu", 1, "expected valid UTF-8"),
        ("compile a.npy", 1, "expected source text"),
        ("targets sm_999", 1, "the nearest name is"),
        ("warm text.npy", 1, "there is no column m"),
        ("cache import text.npy", 1, "it is not a bundle"),
        ("cache prune --max-size lots", 1, "'lots' is not a size"),
        ("bench --rounds 0", 2, "expected a whole number above 0"),
        ("gemm a.npy b.npy -o d.npy --epi acc", 2, "unrecognized arguments: --epi"),
        ("cache stats --js", 2, "unrecognized arguments: --js"),
        ("devices extra", 2, "usage: tilewright devices"),
    ],
)
def test_mistakes(line, status, message, capsys):
    assert tilewright(line) == status
    assert message in capsys.readouterr().err


def test_a_fault_of_the_cache_is_not_blamed_on_the_output(monkeypatch, capsys):
    monkeypatch.setattr(tw.settings, "no_compile", True)
    assert tilewright("gemm a.npy b.npy -o d.npy --epilogue acc*8191") == 1
    assert "cannot write" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("compile empty.cpp --target host", b"compiling empty.cpp..."),
        ("cache verify", b"checking every entry..."),
    ],
)
def test_long_work_shows_on_a_terminal_and_is_then_cleared(line, status):
    Path("empty.cpp").touch()
    assert shown_on_a_terminal([*COMMAND, *line.split()]).endswith(status + b"\r\x1b[K")
