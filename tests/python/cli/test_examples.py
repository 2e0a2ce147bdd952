import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import tilewright as tw

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(name, *arguments):
    """An example's exit status says whether its results were right."""
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True)


def test_the_demo():
    output = run("feed_forward.py", "--tokens", "80", "--width", "96")
    for device in tw.devices():
        assert f"tw.gemm on {device} " in output


@pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="transformers is not installed")
def test_a_pretrained_model_matches_torch():
    output = run("minilm.py")
    for device in tw.devices():
        assert f"{device}: 6 blocks match torch" in output


@pytest.mark.sycl
def test_constants_and_variables():
    assert run("variables.py") == "2 steps: 100.0\n3 steps: 1000.0\n"
