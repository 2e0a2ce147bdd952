"""Threads that are inside the library: they hold up nobody, at a compile, at Ctrl-C or at exit."""

import os
import subprocess
import sys

import pytest

# The compiler leaves the file `started`, and fails once there is a file `go`.
COMPILER = """#!/bin/sh
touch started
until [ -e go ]; do kill -0 $PPID 2> /dev/null || exit; sleep 0.01; done
exit 1
"""
PRELUDE = """
import os, signal, threading, time
from pathlib import Path
import tilewright as tw
signal.signal(signal.SIGINT, signal.default_int_handler)

def attempt(action):
    try:
        action()
    except (tw.Error, KeyboardInterrupt) as error:
        print(type(error).__name__, flush=True)

def start(action):
    threading.Thread(target=attempt, args=[action]).start()

def await_compiler():
    while not Path("started").exists():
        time.sleep(0.01)

def soon(action):
    threading.Timer(0.3, action).start()

def interrupt():
    os.kill(os.getpid(), signal.SIGINT)

finish = Path("go").touch
sycl = lambda: tw.Device("sycl")
program = lambda: tw.compile("", "c++")
"""


def outcomes(script, folder):
    compiler = folder / "compiler"
    compiler.write_text(COMPILER)
    compiler.chmod(0o700)
    settings = {"TILEWRIGHT_CXX": compiler, "TILEWRIGHT_DPCPP": compiler, "TMPDIR": folder}
    variables = os.environ | settings | {"TILEWRIGHT_CACHE_DIR": folder / "cache"}
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True, timeout=60).split()


def test_naming_a_device_while_the_main_thread_builds_its_back_end(tmp_path):
    script = "start(lambda: (await_compiler(), soon(finish), sycl())); tw.devices()"
    assert outcomes(script, tmp_path) == ["DeviceError"]


@pytest.mark.parametrize(("build", "error"), [("sycl", "DeviceError"), ("program", "CompileError")])
@pytest.mark.parametrize(
    "script",
    [
        "start({0}); await_compiler(); soon(interrupt); attempt({0}); finish()",
        "start(lambda: (await_compiler(), soon(interrupt), {0}())); attempt({0}); finish()",
    ],
    ids=["waits", "builds"],
)
def test_ctrl_c_stops_only_the_main_thread(script, build, error, tmp_path):
    assert outcomes(script.format(build), tmp_path) == ["KeyboardInterrupt", error]


@pytest.mark.parametrize("call", ["tw.gemm(x, x)", "tw.gemm(x, x, out=y)", "tw.compile('', 'c++')"])
def test_a_process_ends_well_while_a_daemon_thread_calls(call):
    script = f"""if True:
        import threading, time, numpy as np, tilewright as tw
        x, y = np.ones((2, 64, 64), np.float32)
        def serve():
            while True:
                {call}
        {call}
        threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.1)"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_the_end_of_the_process_stops_a_daemon_threads_compile(tmp_path):
    script = "threading.Thread(target=program, daemon=True).start(); await_compiler()"
    assert outcomes(script, tmp_path) == []
    assert list(tmp_path.glob("tilewright-*")) == []
