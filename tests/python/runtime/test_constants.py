"""Specialization constants."""

import numpy as np
import pytest

import tilewright as tw

DECLARATIONS = """#include <tilewright/device.hpp>
using Wide = unsigned long long;
TW_CONSTANT(int, steps, 8);
TW_CONSTANT(float, gain, 0.5)
TW_CONSTANT(double, fine, -0.1)
TW_CONSTANT(bool, on, true)
TW_CONSTANT(signed char, tiny, -3)
TW_CONSTANT(Wide, wide, 1)
TW_CONSTANT(short, unread, 0)
TW_INLINE void report(double* x) {
  x[0] = steps(); x[1] = gain(); x[2] = fine(); x[3] = on(); x[4] = tiny();
  x[5] = wide() >> 32; x[6] = steps();
}
"""
GPU = 'extern "C" __global__ void show(double* x) { report(x); }'
ENTRIES = {
    "c++": """#include <tilewright/host.hpp>
void run(const tilewright::kernels::WorkGroup&, double* x) { report(x); }
TW_HOST_KERNEL(show, run)""",
    "sycl": "#include <tilewright/sycl.hpp>\nTW_SYCL_KERNEL void show(double* x) { report(x); }",
    "cuda": GPU,
    "hip": GPU,
}
VALUES = {
    "steps": -(2**31),
    "gain": 3,
    "fine": np.inf,
    "on": np.False_,
    "tiny": np.int8(127),
    "wide": 2**64 - 1,
}

needs = pytest.mark.toolchain
runnable = pytest.mark.parametrize(
    ("language", "place"), [("c++", "cpu"), pytest.param("sycl", "sycl:cpu", marks=pytest.mark.sycl)]
)


def build(language, target=None, constants=None, tag="", options=()):
    source = f"// {tag}\n{DECLARATIONS}{ENTRIES[language]}"
    return tw.compile(source, language, target, options, constants=constants)


def shown(program, place):
    x = np.zeros(7)
    program.kernel("show", place).launch(1, 1, x)
    return x.tolist()


@runnable
def test_kernels_read_defaults_and_given_values(language, place):
    assert shown(build(language), place) == [8, 0.5, -0.1, 1, -3, 0, 8]
    given = build(language, constants=VALUES)
    assert shown(given, place) == [-(2**31), 3, np.inf, 0, 127, 2**32 - 1, -(2**31)]
    some = build(language, constants={"gain": 0.1, "unread": 1}, options=["-O0"])
    assert shown(tw.load(some.serialize()), place) == [8, float(np.float32(0.1)), -0.1, 1, -3, 0, 8]


@runnable
def test_values_are_in_the_full_key_alone(language, place):
    first, second, again = (build(language, constants={"steps": n}, tag="keys") for n in (1, 2, 1))
    assert first.key == again.key != second.key
    assert first.common_key == second.common_key
    assert [each.key for each in tw.programs(first.common_key, device=place)] == [first.key, second.key]
    plain = build(language, tag="keys")
    assert [each.key for each in tw.programs(plain.common_key, place)] == [first.key, second.key, plain.key]


@needs("dpcpp")
def test_new_values_do_not_compile_spirv_again():
    plain = build("sycl", "spir64")
    before = tw.stats()["compiles"]
    binaries = {build("sycl", "spir64", {"steps": n}).binary for n in (1, 2)}
    assert tw.stats()["compiles"] == before
    assert len(binaries | {plain.binary}) == 3


@pytest.mark.parametrize(
    ("language", "target"),
    [
        ("c++", "host"),
        pytest.param("sycl", "spir64", marks=needs("dpcpp")),
        pytest.param("cuda", "sm_90a", marks=needs("nvrtc")),
        pytest.param("hip", "gfx90a", marks=needs("hiprtc")),
        pytest.param("sycl", "sm_80", marks=needs("dpcpp-nvidia")),
    ],
)
def test_every_compiler_takes_and_checks_values(language, target):
    assert build(language, target, VALUES).binary != build(language, target, {**VALUES, "tiny": 5}).binary
    with pytest.raises(tw.OptionError, match='constants has "step"'):
        build(language, target, {"step": 1})
    with pytest.raises(tw.DTypeError, match=r'"steps" is 1\.5; expected a value of its type, int32'):
        build(language, target, {"steps": 1.5})


@runnable
def test_a_value_must_fit_its_type(language, place):
    for name, value in [
        ("steps", 2**31),
        ("steps", True),
        ("tiny", -129),
        ("wide", -1),
        ("on", 1),
        ("gain", 1e39),
    ]:
        with pytest.raises(tw.DTypeError, match=f'constant "{name}" is'):
            build(language, tw.Device(place).target, {name: value})


def test_bad_arguments():
    for constants in ([1], {1: 1}, {"a b": 1}, {"": 1}):
        with pytest.raises(tw.OptionError, match="constants"):
            build("c++", constants=constants)
    for value in ("8", None, 2**64, 1j):
        with pytest.raises(tw.DTypeError, match='constant "steps"'):
            build("c++", constants={"steps": value})


def test_a_fault_in_the_source_stays_a_compile_error():
    with pytest.raises(tw.CompileError):
        tw.compile("TW_CONSTANT(int, steps, 8);", "c++", constants={"steps": 1})
