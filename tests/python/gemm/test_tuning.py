import shutil
import subprocess
import sys

import pytest
import torch
from machines import PRELUDE, Machine
from products import memory_of, small_integers

import tilewright as tw


@pytest.fixture
def tunable(device):
    """Keywords that leave the tuner a few configurations to choose from."""
    if not device.startswith("sycl"):
        return {"device": device}
    return {"device": device, "family": "simt", "config": {"tile_m": 128}}


def test_tuning_leaves_no_trace_and_is_remembered(device, tunable):
    where = {"device": memory_of(device), "dtype": torch.bfloat16}
    a, b, c = (small_integers(*shape, **where) for shape in [(200, 16), (16, 136), (200, 136)])
    expected = a @ b + c
    untuned = tw.plan(a, b, c=c, **tunable)
    if len(untuned.configs) == 1:
        pytest.skip("there is nothing to choose from")
    assert "tuned" not in untuned.explain()
    tw.gemm(a, b, c=c, out=c, tune=True, **tunable)
    assert torch.equal(c, expected)
    winner = tw.plan(a, b, c=c, **tunable)
    assert "tuned" in winner.explain()

    # Another M of the class, in another process: one launch, so nothing was timed.
    script = f"""
import ml_dtypes, numpy as np, tilewright as tw
a, b, c = (np.ones(shape, ml_dtypes.bfloat16) for shape in [(180, 16), (16, 136), (180, 136)])
tw.gemm(a, b, c=c, out=c, tune=True, **{tunable})
print(tw.stats()["compiles"], tw.stats()["launches"], tw.plan(a, b, c=c, **{tunable}).config)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"0 1 {winner.config}\n"


def test_trials_take_no_memory_for_the_gaps_in_out():
    script = """
import re, numpy as np, tilewright as tw
out = np.empty((64, 2**22), "f4")[:, :16]
tw.gemm(np.ones((64, 8), "f4"), np.ones((8, 16), "f4"), out=out, tune=True)
peak_kb = int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
print(out.sum(), peak_kb < 500_000)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "8192.0 True\n"


def test_a_kernel_with_a_wrong_result_cannot_win(tmp_path):
    default = tw.plan(tw.Spec((40, 32), "f32"), tw.Spec((32, 24), "f32"))
    if len(default.configs) == 1:
        pytest.skip("there is nothing to choose from")
    # A faulty compiler, which makes every other configuration negate its result.
    compiler = tmp_path / "c++"
    compiler.write_text(f"""#!/bin/sh
for file; do
  case $file in *.cpp) grep -q 'vector_bytes = {default.config["vector_bytes"]};' "$file" ||
    sed -i 's/output.0. = /&-/' "$file";; esac
done
exec {shutil.which("c++")} "$@"
""")
    compiler.chmod(0o755)
    program = """
a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype("f4") for shape in [(40, 32), (32, 24)])
assert (tw.gemm(a, b, tune=True) == a @ b).all()
print(tw.plan(a, b).config)
"""
    process = Machine(tmp_path / "cache", TILEWRIGHT_CXX=str(compiler)).start("-c", PRELUDE + program)
    output, warnings = process.communicate()
    assert warnings.count("its result differs") == len(default.configs) - 1, warnings
    assert output == f"{default.config}\n"
