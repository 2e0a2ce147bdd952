"""Every configuration of every NVIDIA family, run against float64 and under compute-sanitizer."""

import os
import random
import re
import shutil
import subprocess
import sys

import pytest
from compiler_report import compile_all
from gpu_products import CASES, SMALL_CASES, sample_of

import tilewright as tw

pytestmark = pytest.mark.gpu

# There are thousands. A number here takes the planner's choice and a random sample of the rest.
SAMPLE = os.environ.get("TILEWRIGHT_TEST_CONFIGS")


def configs_of(instance, family):
    """Empty if this GPU cannot run the family."""
    try:
        return instance.plan(family=family).configs
    except tw.OptionError as refusal:
        if not re.search("the target has no|only with tf32", str(refusal)):
            raise
        return []


@pytest.mark.parametrize(("family", "product"), CASES, ids=str)
def test_each_configuration_is_right(family, product):
    instance = product.on("cuda:0")
    configs = configs_of(instance, family)
    if not configs:
        pytest.skip(f"this GPU cannot run {family} on {product.dtype}")
    if SAMPLE:
        configs = sample_of(configs, int(SAMPLE), random.Random(str(product)))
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
    assert int(re.search(r"(\d+) cases ran", result.stdout)[1]) >= len(SMALL_CASES) // 4


def run_small_cases():
    ran = 0
    for family, product, config in SMALL_CASES:
        instance = product.on("cuda:0")
        if configs_of(instance, family):
            before = tw.stats()["launches"]
            instance.check(family=family, config=config)
            ran += tw.stats()["launches"] > before
    print(ran, "cases ran")


if __name__ == "__main__":
    run_small_cases()
