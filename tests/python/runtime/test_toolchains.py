"""Kernels for each vendor, compiled for real with no device."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from products import Product
from toolchains import COMPILES, amd_metadata, kernel, with_each

import tilewright as tw

ELF_MACHINES = {"nvidia": 190, "amd": 224}

IN_DPCPP_IDIOM = """
#include <sycl/sycl.hpp>
namespace oneapi = sycl::ext::oneapi;

extern "C" SYCL_EXTERNAL SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((oneapi::experimental::nd_range_kernel<1>))
void mirror(float* x, int unused, oneapi::experimental::work_group_memory<float[]> staged) {
  const auto item = oneapi::this_work_item::get_nd_item<1>();
  staged[item.get_local_id(0)] = x[item.get_global_id(0)];
  sycl::group_barrier(item.get_group());
  x[item.get_global_id(0)] = sycl::sin(staged[item.get_local_range(0) - 1 - item.get_local_id(0)]);
}
"""


def needing(toolchain, *values):
    return pytest.param(*values, marks=pytest.mark.toolchain(toolchain))


@pytest.mark.parametrize("target", [needing("dpcpp-nvidia", "sm_90a"), needing("dpcpp-amd", "gfx942")])
def test_sycl_with_its_own_headers(target):
    program = tw.compile(IN_DPCPP_IDIOM, target=target)
    assert int.from_bytes(program.binary[18:20], "little") == ELF_MACHINES[tw.Target(target).vendor]
    assert b"__sycl_kernel_mirror\0" in program.binary
    assert b"with_offset" not in program.binary
    assert "warning" not in program.log


@pytest.mark.parametrize(
    "target", ["sm_100a", *(pytest.param(each, marks=pytest.mark.exhaustive) for each in ("sm_75", "sm_120"))]
)
@pytest.mark.toolchain("dpcpp-nvidia")
def test_sycl_knows_its_nvidia_architecture(target):
    number = re.sub(r"\D", "", target)
    source = kernel("sycl", f"static_assert(__SYCL_CUDA_ARCH__ == {number}0); *x = 1;")
    assert f"'__sycl_kernel_probe' for '{target}'" in tw.compile(source, target=target).log


@pytest.mark.parametrize("language", [needing("hiprtc", "hip"), needing("dpcpp-amd", "sycl")])
@pytest.mark.parametrize(("target", "wave"), [("gfx90a:sramecc+:xnack-", 64), ("gfx1100", 32)])
def test_a_code_object_names_its_processor_and_features(language, target, wave):
    binary = tw.compile(kernel(language, "*x = 1;"), language, target).binary
    assert f"amdgcn-amd-amdhsa--{target}".encode() in binary
    assert amd_metadata(binary, ".wavefront_size") == [wave]


@with_each(COMPILES)
def test_headers_are_part_of_an_entry(language, target, tmp_path):
    def compiles_for(value):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        before = tw.stats()["compiles"]
        source = kernel(language, "*x = VALUE;", before="#include <value.h>")
        program = tw.compile(source, language, target, include_dirs=[tmp_path])
        return program.binary, tw.stats()["compiles"] - before

    (one, first), (two, second), (again, third) = map(compiles_for, [1, 2, 1])
    assert (first, second, third) == (1, 1, 0)
    assert one == again != two


@with_each(COMPILES)
def test_an_error_has_the_command_the_log_and_the_source(language, target):
    source = kernel(language, "*x = undeclared_name;")
    with pytest.raises(tw.CompileError, match="undeclared_name") as caught:
        tw.compile(source, language, target, options=["-DMINE=1"])
    error = caught.value
    assert "undeclared_name" in error.log
    assert "-DMINE=1" in error.command
    assert Path(error.source_path).read_text() == source
    assert set(re.findall(r"sm_\d+|gfx\w+", error.command)) <= {target}
    if language != "cuda":  # NVRTC is a library, with no command line.
        assert subprocess.run(error.command, shell=True, capture_output=True).returncode == 1


@with_each(COMPILES)
def test_the_common_settings_reach_every_compiler(language, target, monkeypatch):
    source = kernel(language, "for (int i = 0; i < x[9]; ++i) x[0] += x[i + 1] / 3;")
    usual = tw.compile(source, language, target).binary
    for name, value in [("optimization_level", 0), ("debug_info", True), ("fast_math", True)]:
        with monkeypatch.context() as patch:
            patch.setattr(tw.settings, name, value)
            assert tw.compile(source, language, target).binary != usual, name


@pytest.mark.toolchain("hiprtc")
def test_another_rocm_is_another_compiler(tmp_path, monkeypatch):
    source = kernel("hip", "*x = 77;")
    tw.compile(source, "hip", "gfx942")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libhiprtc.so.6").write_text("not a library")
    monkeypatch.setattr(tw.settings.hip, "home", tmp_path)
    with pytest.raises(tw.CompileError, match="cannot load hipRTC"):
        tw.compile(source, "hip", "gfx942")


@pytest.mark.toolchain("hiprtc")
def test_a_processor_newer_than_rocm():
    if not next(each for each in tw.toolchains() if each.name == "hiprtc").version.startswith("6.3"):
        pytest.skip("this ROCm may know gfx950")
    with pytest.raises(tw.CompileError, match="gfx950 may need a newer ROCm"):
        tw.compile(kernel("hip", "*x = 1;"), "hip", "gfx950")


def test_every_toolchain_is_listed():
    names = {way[0] for way in COMPILES} | {"nvcc"}
    listed = subprocess.check_output([sys.executable, "-m", "tilewright", "devices"], text=True)
    assert names <= {line.split()[0] for line in listed.splitlines()}


SIMT_PRODUCTS = [
    Product(4096, 4096, 512, "f32", "rc", line_multiple=4),
    Product(2100, 3001, 203, "bf16", "rr", "swiglu"),
    Product(70, 91, 163, "f64", "cr"),
]


def simt_plan(product, **where):
    return product.on("cpu").plan(device=None, **where)


@pytest.mark.toolchain("hiprtc")
@pytest.mark.parametrize(
    ("product", "target", "wave"),
    [
        pytest.param(product, *device, marks=[] if row == column else [pytest.mark.exhaustive])
        for row, product in enumerate(SIMT_PRODUCTS)
        for column, device in enumerate([("gfx90a", 64), ("gfx1100", 32), ("gfx942", 64)])
    ],
    ids=str,
)
def test_simt_for_amd(product, target, wave):
    plan = simt_plan(product, target=target)
    binary = plan.compile().binary
    assert b"tilewright_gemm_simt.kd" in binary
    assert amd_metadata(binary, ".wavefront_size") == [wave]
    assert amd_metadata(binary, ".max_flat_workgroup_size") == [plan.config["threads"]]
    assert plan.config["threads"] % wave == 0
    assert 0 < amd_metadata(binary, ".group_segment_fixed_size")[0] <= 64 * 1024
    # No memory for spills. On CDNA the compiler may keep values in the accumulation registers.
    assert amd_metadata(binary, ".private_segment_fixed_size") == [0]
    assert amd_metadata(binary, ".sgpr_spill_count") == [0]


@pytest.mark.toolchain("hiprtc")
def test_simt_may_use_more_local_memory_on_amd():
    plan = simt_plan(SIMT_PRODUCTS[2], target="gfx942", config={"tile_k": 64})
    assert 48 * 1024 < amd_metadata(plan.compile().binary, ".group_segment_fixed_size")[0] <= 64 * 1024


@pytest.mark.for_bundle
@pytest.mark.toolchain("dpcpp-nvidia")
@pytest.mark.parametrize("product", SIMT_PRODUCTS, ids=str)
def test_simt_in_sycl_for_nvidia(product):
    log = simt_plan(product, target="sm_90a", language="sycl", family="simt").compile().log
    assert "'__sycl_kernel_tilewright_gemm_simt' for 'sm_90a'" in log
    assert re.findall(r"(\d+) bytes (?:stack|spill)", log) == ["0"] * 3


@pytest.mark.toolchain("dpcpp-amd")
def test_simt_in_sycl_for_amd():
    binary = simt_plan(SIMT_PRODUCTS[0], target="gfx942", language="sycl").compile().binary
    assert b"__sycl_kernel_tilewright_gemm_simt.kd" in binary
    assert amd_metadata(binary, ".private_segment_fixed_size") == [0]


@pytest.mark.gpu
@pytest.mark.toolchain("dpcpp-nvidia")
@pytest.mark.parametrize("product", SIMT_PRODUCTS[1:], ids=str)
def test_simt_in_sycl_runs_on_nvidia(product):
    product.on("cuda:0").check(family="simt", language="sycl")
