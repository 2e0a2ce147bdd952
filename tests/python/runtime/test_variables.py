"""Device variables."""

import subprocess
import sys

import numpy as np
import pytest

import tilewright as tw

HOST = """#include <tilewright/device.hpp>
#include <tilewright/host.hpp>
TW_CONSTANT(int, steps, 1)
float gain = 2;
int count;
namespace tables { int row[3] = {1, 2, 3}; }
extern const int fixed = 4;
extern const int* const relocated = &fixed;
void run(const tilewright::kernels::WorkGroup&, float* x) { *x = gain * tables::row[2]; count += steps(); }
TW_HOST_KERNEL(step, run)
"""
SYCL = """#include <sycl/sycl.hpp>
#include <tilewright/device.hpp>
namespace ex = sycl::ext::oneapi::experimental;
using Image = decltype(ex::properties(ex::device_image_scope));
struct alignas(128) Wide { char first; };
TW_CONSTANT(int, steps, 1)
ex::device_global<float> gain{2.0F};
ex::device_global<int, Image> count;
namespace tables { ex::device_global<int[3], Image> row{1, 2, 3}; }
static ex::device_global<short[99]> totals;
ex::device_global<Wide> wide{Wide{7}};
extern "C" SYCL_EXTERNAL SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::nd_range_kernel<3>)) void step(float* x) {
  *x = gain * tables::row[2];
  count.get() += steps();
  totals[98] += steps() * wide.get().first;
}
"""

both = pytest.mark.parametrize("place", ["cpu", pytest.param("sycl:cpu", marks=pytest.mark.sycl)])


def builds(place, tag, *steps):
    source, language = (HOST, "c++") if place == "cpu" else (SYCL, "sycl")
    return [tw.compile(f"{source}// {tag}", language, constants={"steps": n}) for n in steps]


def step(program, place):
    x = np.zeros(1, np.float32)
    program.kernel("step", place).launch(1, 1, x)
    return x[0]


@both
def test_reading_and_writing(place):
    (program,) = builds(place, "one build", 5)
    gain = tw.variable(program.common_key, "gain", device=place)
    row = program.variable("tables::row", device=place)
    assert (gain.name, gain.nbytes, gain.device.name) == ("gain", 4, place)
    assert gain.read(np.float32) == 2
    assert row.read((np.int32, 3)).tolist() == [1, 2, 3]
    gain.write(np.float32(3))
    assert step(program, place) == 9
    row.write(np.arange(6, dtype=np.int32)[::2])
    assert step(program, place) == 12
    assert tw.variable(program.common_key, "count", place).read(np.int32) == 10

    with pytest.raises(tw.OptionError, match='8 bytes; expected 4, the size of variable "gain"'):
        gain.write(np.float64(1))
    with pytest.raises(tw.OptionError, match="2 bytes; expected 4"):
        gain.read(np.int16)
    for misuse in (lambda: gain.write(1.0), lambda: gain.read(object), lambda: gain.read("float3")):
        with pytest.raises(tw.DTypeError):
            misuse()
    assert gain.read(np.float32) == 3
    for name in ("gian", "step", "fixed", "relocated"):
        with pytest.raises(tw.DeviceError, match=f'no variable "{name}"; its variables are: count, gain, '):
            program.variable(name, place)
    with pytest.raises(tw.DeviceError, match="common_key"):
        tw.variable(program.key, "gain", place)


def test_a_loaded_copy_is_the_same_build():
    place = "cpu"
    (program,) = builds(place, "saved", 1)
    step(tw.load(program.serialize()), place)
    assert [each.key for each in tw.programs(program.common_key, place)] == [program.key]
    assert program.variable("count").read(np.int32) == 1


def assert_a_count_for_each(first, second, place):
    assert [each.variable("count", place).read(np.int32) for each in (first, second)] == [1, 10]
    with pytest.raises(tw.DeviceError, match=f"{first.key}, {second.key}"):
        tw.variable(first.common_key, "count", place)


def test_a_value_for_each_build():
    first, second = builds("cpu", "several builds", 1, 10)
    step(first, "cpu")
    step(second, "cpu")
    assert_a_count_for_each(first, second, "cpu")


@pytest.mark.sycl
def test_builds_share_a_device_global():
    place = "sycl:cpu"
    (first,) = builds(place, "shared", 1)
    tw.variable(first.common_key, "gain", place).write(np.float32(5))
    (second,) = builds(place, "shared", 10)
    assert [step(first, place), step(second, place)] == [15, 15]
    assert_a_count_for_each(first, second, place)
    assert tw.variable(first.common_key, "totals", place).read((np.int16, 99)).tolist() == [0] * 98 + [77]
    assert second.variable("wide", place).read((np.int8, 128))[0] == 7

    # Another process starts from the initial values, in the driver's cached build.
    script = f"""import sys, numpy as np, tilewright as tw
program = tw.load(sys.stdin.buffer.read())
x = np.zeros(1, np.float32)
program.kernel("step", "{place}").launch(1, 1, x)
print(x[0], program.variable("totals", "{place}").read((np.int16, 99))[98])"""
    assert subprocess.check_output([sys.executable, "-c", script], input=second.serialize()) == b"6.0 70\n"
