"""The NVIDIA families' PTX on tests/simulator, which also finds races, deadlocks and stray accesses."""

import pytest
import simulated_gpu
from gpu_products import CASES, SMALL_CASES

pytestmark = pytest.mark.toolchain("nvrtc")


@pytest.fixture(scope="module")
def small_gpu():
    """So small that the blocks of a small product have several tiles each."""
    with simulated_gpu.process_with_gpu(12) as call:
        yield call


@pytest.fixture(scope="module")
def whole_gpu():
    with simulated_gpu.process_with_gpu(132) as call:
        yield call


@pytest.mark.parametrize(("family", "product", "config"), SMALL_CASES, ids=str)
def test_each_schedule_is_right(small_gpu, family, product, config):
    small_gpu(simulated_gpu.check, product, family, config)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("family", "product"), CASES, ids=str)
def test_a_sample_of_configurations_is_right(whole_gpu, family, product):
    whole_gpu(simulated_gpu.check_sample, product, family)
