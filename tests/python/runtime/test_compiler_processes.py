"""Compilers stop at their time limit and on Ctrl-C, and run side by side."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from toolchains import BUILDS, COMPILES, kernel, with_each

import tilewright as tw

IN_PROCESSES = [way for way in COMPILES if way[0] != "nvrtc"]


def waiting_for(pipe):
    """Options that make any compiler wait until something is written to `pipe`."""
    os.mkfifo(pipe)
    return ["-include", str(pipe)]


def open_when_read(pipe):
    deadline = time.monotonic() + 60
    while True:
        try:
            return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")
        except OSError:
            assert time.monotonic() < deadline, "no compiler opened the pipe"
            time.sleep(0.01)


def assert_no_process_names(path):
    def names_it(command_line):
        try:
            return os.fsencode(path) in command_line.read_bytes()
        except OSError:
            return False

    deadline = time.monotonic() + 20
    while any(map(names_it, Path("/proc").glob("[0-9]*/cmdline"))):
        assert time.monotonic() < deadline, "a compiler was left running"
        time.sleep(0.01)


def assert_time_limit(make, language, target, pipe, monkeypatch):
    monkeypatch.setattr(tw.settings, "compile_timeout_seconds", 0.3)
    with pytest.raises(tw.CompileError, match=r"time limit of 0\.3 s"):
        make("", language, target=target, options=waiting_for(pipe))
    assert_no_process_names(pipe)


@with_each(IN_PROCESSES)
def test_the_time_limit_of_a_compile(language, target, tmp_path, monkeypatch):
    assert_time_limit(tw.compile, language, target, tmp_path / "pipe", monkeypatch)


@with_each(BUILDS)
def test_the_time_limit_of_a_build(language, target, tmp_path, monkeypatch):
    assert_time_limit(tw.build, language, target, tmp_path / "pipe", monkeypatch)


def start_compile(source, language, target, options, folder):
    script = """if True:
        import sys, tilewright as tw
        try:
            print("starting", flush=True)
            tw.compile(*sys.argv[1:4], options=sys.argv[4:])
        except KeyboardInterrupt:
            print("interrupted")"""
    return subprocess.Popen(
        [sys.executable, "-c", script, source, language, target, *options],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(folder)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    )


@with_each([way for way in IN_PROCESSES if not way[0].startswith("dpcpp-")])
@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["terminal", "notebook"])
def test_ctrl_c_stops_the_compiler(language, target, send, tmp_path):
    pipe = tmp_path / "pipe"
    with start_compile("", language, target, waiting_for(pipe), tmp_path) as child, open_when_read(pipe):
        send(child.pid, signal.SIGINT)
        try:
            assert child.communicate(timeout=30)[0].split() == ["starting", "interrupted"]
        finally:
            child.kill()
        assert_no_process_names(pipe)
    assert list(tmp_path.iterdir()) == [pipe]


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGKILL)])
def test_a_killed_process_leaves_no_compiler_and_no_folder(send, number, tmp_path):
    pipe = tmp_path / "pipe"
    with start_compile("", "c++", "host", waiting_for(pipe), tmp_path) as child, open_when_read(pipe):
        send(child.pid, number)
        child.communicate(timeout=30)
        assert child.returncode == -number
        assert_no_process_names(tmp_path)
    assert list(tmp_path.iterdir()) == [pipe]


@pytest.mark.toolchain("nvrtc")
def test_ctrl_c_stops_nvrtc(tmp_path, monkeypatch):
    """Left alone, this compile takes many seconds, and is then stored."""
    step = "for (int i = 0; i < 200; ++i) x[i] = sinf(x[i + 1] + N);"
    template = f'template <int N> __global__ void step(float* x) {{ _Pragma("unroll") {step} }}'
    source = template + "".join(f"template __global__ void step<{n}>(float*);" for n in range(4))
    with start_compile(source, "cuda", "sm_80", [], tmp_path) as child:
        try:
            assert child.stdout.readline() == "starting\n"
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0] == "interrupted\n"
        finally:
            child.kill()
    monkeypatch.setattr(tw.settings, "no_compile", True)
    with pytest.raises(tw.CacheError):
        tw.compile(source, "cuda", "sm_80")


@pytest.mark.toolchain("hiprtc")
def test_different_keys_compile_side_by_side(tmp_path):
    """Each compiler waits on its pipe, and neither is fed until both are read."""
    pipes = [tmp_path / "first", tmp_path / "second"]
    source = kernel("hip", "*x = 1;")
    with ThreadPoolExecutor() as pool:
        programs = [pool.submit(tw.compile, source, "hip", "gfx942", waiting_for(pipe)) for pipe in pipes]
        for writer in [open_when_read(pipe) for pipe in pipes]:
            writer.close()
        assert all(program.result().binary for program in programs)
