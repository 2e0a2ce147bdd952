"""Programs in memory: threads, failures and eviction."""

import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw

HOST = """#include <tilewright/host.hpp>
{}
void run(const tilewright::kernels::WorkGroup&, int* x) {{ {} }}
TW_HOST_KERNEL(step, run)
"""
SYCL = """#include <tilewright/device.hpp>
#include <tilewright/sycl.hpp>
TW_CONSTANT(int, steps, 1)
TW_SYCL_KERNEL void step(volatile int* x) { while (x[1] == 0) {} x[0] = steps(); }
"""
serials = itertools.count()


@pytest.fixture
def evict(monkeypatch):
    """A function that evicts every program that can be."""
    monkeypatch.setattr(tw.settings, "memory_cache_size", 0)
    return lambda: tw.compile(f"// {next(serials)}", "c++")


def step(program, place):
    x = np.array([0, 1], np.int32)
    program.kernel("step", place).launch(1, 1, x)
    return x[0]


@pytest.mark.parametrize("has_headers", [False, True])
def test_one_of_64_threads_compiles(tmp_path, has_headers):
    source = HOST.format(f"// {has_headers}", "*x = 64;")
    start = threading.Barrier(64)

    def work(_):
        start.wait()
        return step(tw.compile(source, "c++", include_dirs=[tmp_path] * has_headers), "cpu")

    before = tw.stats()["compiles"]
    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(work, range(64))) == [64] * 64
    assert tw.stats()["compiles"] == before + 1


def test_a_program_stays_while_it_is_held(evict):
    source = HOST.format("", "*x = 3;")
    program = tw.compile(source, "c++")
    common_key, kernel = program.common_key, program.kernel("step")
    del program
    evict()
    assert len(tw.programs(common_key, "cpu")) == 1
    kernel.launch(1, 1, np.zeros(1, np.int32))
    del kernel
    evict()
    assert tw.programs(common_key, "cpu") == []
    before = tw.stats()["compiles"]
    assert step(tw.compile(source, "c++"), "cpu") == 3
    assert tw.stats()["compiles"] == before


def test_a_program_stays_while_it_holds_a_value(evict):
    source = HOST.format("int calls;", "*x = ++calls;")
    for calls in 1, 2:
        assert step(tw.compile(source, "c++"), "cpu") == calls
        evict()


@pytest.mark.sycl
def test_a_shared_value_outlives_its_builds(evict):
    source = """#include <sycl/sycl.hpp>
    #include <tilewright/sycl.hpp>
    sycl::ext::oneapi::experimental::device_global<int> calls;
    TW_SYCL_KERNEL void step(int* x) { *x = ++calls.get(); }"""
    common_key = tw.compile(source).common_key
    for calls in 1, 2:
        assert step(tw.compile(source), "sycl:cpu") == calls
        evict()
        assert tw.programs(common_key, "sycl:cpu") == []
        assert tw.variable(common_key, "calls", "sycl:cpu").read(np.int32) == calls


@pytest.mark.sycl
def test_a_sycl_kernel_runs_on_after_its_program_is_evicted(evict):
    x = np.zeros(2, np.int32)
    # Given an address and no array, a launch does not wait.
    for steps in 1, 7:
        tw.compile(SYCL, constants={"steps": steps}).kernel("step").launch(1, 1, np.uint64(x.ctypes.data))
    try:
        evict()
    finally:
        x[1] = 1
        tw.Device("sycl:cpu").synchronize()
    assert x[0] == 7


def test_a_program_with_openmp_can_be_evicted():
    body = "\n#pragma omp parallel num_threads(2)\n#pragma omp atomic\n++*x;"
    script = """import sys, numpy as np, tilewright as tw
tw.settings.memory_cache_size = 0
x = np.zeros(1, np.int32)
for _ in range(3):
    tw.compile(sys.argv[1], "c++", options=["-fopenmp"]).kernel("step").launch(1, 1, x)
    tw.compile("", "c++")
print(x[0])"""
    assert subprocess.check_output([sys.executable, "-c", script, HOST.format("", body)]) == b"6\n"


@pytest.mark.sycl
def test_a_sweep_of_constants_stays_within_the_limit(monkeypatch):
    monkeypatch.setattr(tw.settings, "memory_cache_size", "4M")
    for steps in range(60):
        last = tw.compile(SYCL + "// sweep", target="spir64", constants={"steps": steps})
    kept = tw.programs(last.common_key, "sycl:cpu")
    assert 8 < len(kept) <= 17  # With the two that were held at the last eviction.
    assert kept[-1].key == last.key
