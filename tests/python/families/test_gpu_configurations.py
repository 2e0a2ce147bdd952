"""Every configuration of every NVIDIA family, run against float64 and under compute-sanitizer."""

import os
import random
import shutil
import subprocess
import sys

import pytest
from compiler_report import compile_all
from gpu_products import CASES, SMALL_CASES

import tilewright as tw

pytestmark = pytest.mark.gpu

# There are thousands. A number here takes the planner's choice and a random sample of the rest.
SAMPLE = os.environ.get("TILEWRIGHT_TEST_CONFIGS")


def configs_of(instance, family):
    """Empty if this GPU cannot run the family."""
    try:
        return instance.plan(family=family).configs
    except tw.OptionError as refusal:
        if "the target has no" not in str(refusal):
            raise
        return []


@pytest.mark.parametrize(("family", "product"), CASES, ids=str)
def test_each_configuration_is_right(family, product):
    instance = product.on("cuda:0")
    configs = configs_of(instance, family)
    if not configs:
        pytest.skip(f"this GPU cannot run {family} on {product.dtype}")
    if SAMPLE:
        configs[1:] = random.Random(str(product)).sample(configs[1:], min(int(SAMPLE), len(configs) - 1))
    faults = compile_all([instance.plan(family=family, config=each) for each in configs])
    for config in configs:
        instance.check(family=family, config=config)
    assert not faults


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_sanitizer_finds_nothing(tool):
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("compute-sanitizer is not on PATH")
    command = [
        sanitizer,
        f"--tool={tool}",
        "--error-exitcode=1",
        "--kernel-name=kns=tilewright",
        sys.executable,
        __file__,
    ]
    # With torch's pool, an access past an array would still lie inside an allocation.
    environment = os.environ | {
        "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[:4000] + result.stderr[-2000:]
    assert "kernels ran" in result.stdout


def run_small_cases():
    for family, product, config in SMALL_CASES:
        instance = product.on("cuda:0")
        if configs_of(instance, family):
            instance.check(family=family, config=config)
    print(tw.stats()["launches"], "kernels ran")


if __name__ == "__main__":
    run_small_cases()
