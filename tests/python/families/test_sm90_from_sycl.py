"""The sm90 family's source, built by DPC++. A GPU runs a sample, which can travel there in a bundle."""

import pytest
from compiler_report import faults
from gpu_products import SMALL_CASES, SMALL_REPACKED_CASES, TENSOR_CORE_PRODUCTS, registers_wanted

import tilewright as tw

pytestmark = pytest.mark.toolchain("dpcpp-nvidia")

HOPPER = {"device": None, "target": "sm_90a", "language": "sycl"}
TIGHTEST = ("e4m3", "f32")


def product_case(index, product):
    """The planner's choice, or for None the configuration with most to hold."""
    config = None if index % 3 == 2 or product.dtype in TIGHTEST else {}
    is_first_of_its_type = product is next(
        each for each in TENSOR_CORE_PRODUCTS if each.dtype == product.dtype
    )
    marks = [] if is_first_of_its_type and product.dtype not in ("bf16", "f16") else [pytest.mark.exhaustive]
    return pytest.param(product, config, id=str(product), marks=marks)


# The small cases have each schedule, in the 16-bit types. Only CUDA has the repacking pass.
CASES = [
    *(product_case(index, product) for index, product in enumerate(TENSOR_CORE_PRODUCTS)),
    *(
        pytest.param(*case[1:], id=str(case[1]))
        for case in SMALL_CASES
        if case[0] == "sm90" and case not in SMALL_REPACKED_CASES
    ),
]
each_case = pytest.mark.parametrize(("product", "config"), CASES)


def plan_of(instance, config):
    if config is None:
        config = max(instance.plan(**HOPPER).configs, key=registers_wanted)
    return instance.plan(config=config, **HOPPER)


def assert_compiles_well(plan):
    program = plan.compile()
    assert plan.family == "sm90"
    assert "__sycl_kernel_tilewright_gemm_sm90" in program.log
    assert " 0 bytes stack frame" in program.log, "a parameter was copied"
    assert "setmaxnreg" not in program.log
    assert not faults(plan, program)


@pytest.mark.for_bundle
@each_case
def test_no_spills_and_no_serialised_wgmma(product, config):
    assert_compiles_well(plan_of(product.on("cpu"), config))


@pytest.mark.for_bundle
def test_the_benchmarks_product_is_planned_as_in_cuda():
    a, b = tw.Spec((4096, 4096), "bf16"), tw.Spec((4096, 4096), "bf16", layout="col")
    plan = tw.plan(a, b, target="sm_90a", language="sycl")
    assert plan.configs == tw.plan(a, b, target="sm_90a").configs
    assert_compiles_well(plan)


@pytest.mark.gpu
@each_case
def test_the_result_is_right(product, config):
    if not tw.Device("cuda:0").target.has("wgmma"):
        pytest.skip("this GPU has no wgmma")
    instance = product.on("cuda:0")
    instance.check(family="sm90", language="sycl", config=plan_of(instance, config).config)
