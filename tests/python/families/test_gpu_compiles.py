"""A sample of sm90's configurations, compiled with no GPU. test_gpu_configurations.py compiles all."""

import pytest
from compiler_report import compile_all
from gpu_products import CONVOLUTIONS, REDUCED_AND_GROUPED_PRODUCTS, TENSOR_CORE_PRODUCTS, registers_wanted


@pytest.mark.parametrize(
    "product", TENSOR_CORE_PRODUCTS + REDUCED_AND_GROUPED_PRODUCTS + CONVOLUTIONS, ids=str
)
def test_no_spills_and_no_serialised_wgmma(product):
    """Takes the configuration with most to hold. The simulator's tests compile the planner's choices."""
    instance = product.on("cpu")
    where = {"device": None, "target": "sm_90a", "family": "sm90"}
    tightest = max(instance.plan(**where).configs, key=registers_wanted)
    assert not compile_all([instance.plan(config=tightest, **where)])
