import subprocess
import sys

import pytest
import torch
from products import memory_of

import tilewright as tw


@pytest.fixture
def tunable(device):
    """Keywords that leave the tuner a few configurations to choose from."""
    if not device.startswith("sycl"):
        return {"device": device}
    return {"device": device, "family": "simt", "config": {"tile_m": 128}}


def test_tuning_leaves_no_trace_and_is_remembered(device, tunable):
    where = {"device": memory_of(device), "dtype": torch.bfloat16}
    a, b, c = torch.ones(200, 16, **where), torch.ones(16, 136, **where), torch.ones(200, 136, **where)
    untuned = tw.plan(a, b, c=c, **tunable)
    if len(untuned.configs) == 1:
        pytest.skip("there is nothing to choose from")
    assert "tuned" not in untuned.explain()
    tw.gemm(a, b, c=c, out=c, tune=True, **tunable)
    assert bool((c == 17).all())
    winner = tw.plan(a, b, c=c, **tunable)
    assert "tuned" in winner.explain()

    # Another M of the class, in another process: one launch, so nothing was timed.
    script = f"""
import torch, tilewright as tw
a, b, c = (torch.ones(shape, **{where}) for shape in [(180, 16), (16, 136), (180, 136)])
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
