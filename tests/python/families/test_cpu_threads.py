"""The threads of the `cpu` device: how many, whose, after a fork, and how much memory they take."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw

PRELUDE = """
import os, signal
import numpy as np

def multiply(size=300):
    import tilewright as tw
    ones = np.ones((size, size), np.float32)
    assert (tw.gemm(ones, ones) == size).all()

def threads():
    return len(os.listdir("/proc/self/task"))

def in_child(function):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        function()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def run(script, **environment):
    """What a fresh process prints."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env={**inherited, "OPENBLAS_NUM_THREADS": "1", **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture
def set_threads():
    before = tw.settings.cpu.threads
    yield lambda count: setattr(tw.settings.cpu, "threads", count)
    tw.settings.cpu.threads = before


def random_operands(m, n, k):
    rng = np.random.default_rng(m)
    return rng.standard_normal((m, k), np.float32), rng.standard_normal((n, k), np.float32).T


@pytest.mark.parametrize("shape", [(7, 1500, 4500), (301, 700, 1300), (40, 130, 33_000)])
def test_bits_do_not_depend_on_the_thread_count(shape, set_threads):
    a, b = random_operands(*shape)
    set_threads(1)
    alone = tw.gemm(a, b)
    np.testing.assert_allclose(alone, a.astype(np.float64) @ b, atol=2e-3)
    for count in (2, 3, 64):
        set_threads(count)
        assert np.array_equal(tw.gemm(a, b), alone)


def test_calls_from_several_threads_at_once():
    operands = [random_operands(m, 200, 1100) for m in (3, 50, 130, 260)]
    expected = [tw.gemm(a, b) for a, b in operands]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: tw.gemm(*pair), operands * 10))
    assert all(np.array_equal(*pair) for pair in zip(results, expected * 10, strict=True))


def test_thread_count_follows_the_environment_the_mask_and_the_setting():
    counts = run("""
        everywhere = os.sched_getaffinity(0)
        multiply(16)
        print(threads())
        os.sched_setaffinity(0, [min(everywhere)])
        multiply()
        print(threads())
    """)
    assert counts.split() == ["1", "1"], "a tiny product, and then one under a mask of one processor"
    assert run("multiply(); print(threads())") == str(len(os.sched_getaffinity(0)))
    chosen = """
        import tilewright as tw
        multiply()
        print(threads())
        tw.settings.cpu.threads = 3
        multiply()
        print(threads())
    """
    assert run(chosen, OMP_NUM_THREADS="1").split() == ["1", "3"]


def test_calls_work_in_a_child_and_a_grandchild():
    run("""
        import tilewright as tw
        tw.settings.cpu.threads = 2
        multiply()
        in_child(lambda: (multiply(), in_child(multiply), multiply()))
        multiply()
    """)


def test_torchs_runtime_is_shared_even_by_a_child_that_imports_the_library():
    pytest.importorskip("torch")
    runtimes = run("""
        import torch
        torch.set_num_threads(2)
        torch.ones(1 << 20).exp()
        in_child(multiply)
        multiply()
        files = {line.split()[-1] for line in open("/proc/self/maps")}
        print(sum(os.path.basename(file).startswith(("libgomp", "libomp", "libiomp")) for file in files))
    """)
    assert runtimes == "1"


@pytest.mark.parametrize("threads", [pytest.param(2, marks=pytest.mark.exhaustive), 96])
def test_buffers_stay_under_64_mb(threads):
    grown = run(f"""
        import tilewright as tw
        tw.settings.cpu.threads = {threads}
        def peak():
            return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
        a, b, out = (np.ones(shape, np.float32) for shape in [(4500, 1100), (1100, 4500), (4500, 4500)])
        multiply(8)
        before = peak()
        tw.gemm(a, b, out=out)
        print(peak() - before)
        assert out.min() == out.max() == 1100
    """)
    assert int(grown) * 1024 < 64e6
