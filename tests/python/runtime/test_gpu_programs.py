"""Constants, variables and eviction on an NVIDIA GPU, from CUDA and from SYCL source."""

import numpy as np
import pytest

import tilewright as tw

BODY = """
TW_CONSTANT(int, steps, 1)
TW_CONSTANT(double, offset, 0.25)
struct Pair { char tag; float by; };
"""
SOURCES = {
    "cuda": "#include <tilewright/device.hpp>"
    + BODY
    + """__device__ float gain = 2;
__device__ int count;
static __device__ short totals[99];
namespace tables { __constant__ int row[3] = {1, 2, 3}; }
extern "C" __global__ void step(short ignored, float* x, Pair pair) {
  *x = gain * tables::row[2] * pair.by + offset();
  count += steps();
  totals[98] += steps();
}
""",
    "sycl": "#include <sycl/sycl.hpp>\n#include <tilewright/device.hpp>"
    + BODY
    + """namespace ex = sycl::ext::oneapi::experimental;
using Image = decltype(ex::properties(ex::device_image_scope));
ex::device_global<float> gain{2.0F};
ex::device_global<int, Image> count;
static ex::device_global<short[99]> totals;
namespace tables { ex::device_global<int[3], Image> row{1, 2, 3}; }
extern "C" SYCL_EXTERNAL SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::nd_range_kernel<3>))
void step(short ignored, float* x, Pair pair) {
  *x = gain * tables::row[2] * pair.by + offset();
  count.get() += steps();
  totals[98] += steps();
}
""",
}
CONSTANTS = {}, {"steps": 10, "offset": -0.5}
PAIR = np.array((0, 10), np.dtype([("tag", "i1"), ("by", "f4")], align=True))[()]
SLOW = """#include <tilewright/device.hpp>
TW_CONSTANT(int, steps, 1)
extern "C" __global__ void add(int* x, long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
  *x += steps();
}"""


def builds(language):
    return [tw.compile(SOURCES[language], language, "sm_90a", constants=each) for each in CONSTANTS]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "language", ["cuda", pytest.param("sycl", marks=pytest.mark.toolchain("dpcpp-nvidia"))]
)
def test_constants_and_variables(torch, language):
    if tw.Device("cuda:0").target != tw.Target("sm_90a"):
        pytest.skip("needs sm_90a")
    place, shared = "cuda:0", language == "sycl"
    first, second = builds(language)
    x = torch.zeros(1, device="cuda")

    def step(program):
        program.kernel("step", place).launch(1, 1, np.int16(0), x, PAIR)
        return x.item()

    gain = first.variable("gain", place)
    assert gain.read(np.float32) == 2
    gain.write(np.float32(3))
    first.variable("tables::row", place).write(np.array([0, 0, 4], np.int32))
    assert [step(first), step(second)] == [120.25, 89.5 if shared else 59.5]
    assert [each.variable("count", place).read(np.int32) for each in (first, second)] == [1, 10]
    assert second.variable("totals", place).read((np.int16, 99))[98] == (11 if shared else 10)
    with pytest.raises(tw.DeviceError, match=f"{first.key}, {second.key}"):
        tw.variable(first.common_key, "count", place)
    if shared:
        assert tw.variable(first.common_key, "gain", place).read(np.float32) == 3

    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        first.kernel("step", place).launch(1, 1, np.int16(0), x, PAIR)
    assert first.variable("count", place).read(np.int32, stream=stream) == 2
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        first.kernel("step", place).launch(1, 1, np.int16(0), x, PAIR)
        assert first.variable("count", place).read(np.int32) == 3

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        first.kernel("step", place).launch(1, 1, np.int16(0), x, PAIR)
        with pytest.raises(tw.DeviceError, match="being captured"):
            gain.write(np.float32(0), stream=stream)
    gain.write(np.float32(5))
    graph.replay()
    assert x.item() == 200.25


@pytest.mark.gpu
def test_eviction_spares_what_is_running_or_captured(torch, monkeypatch):
    monkeypatch.setattr(tw.settings, "memory_cache_size", 0)
    x = torch.zeros(1, dtype=torch.int32, device="cuda")

    def add(steps, cycles=0):
        program = tw.compile(SLOW, "cuda", constants={"steps": steps})
        program.kernel("add").launch(1, 1, x, np.int64(cycles))
        return program.common_key, program.key

    for steps in 1, 2:
        add(steps)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # Programs are evicted during the capture too.
        common_key, captured = add(1000)
        add(2000)
    for steps in range(3, 11):
        add(steps, 10**8)
    for steps in 11, 12, 13:
        torch.cuda.synchronize()
        add(steps)
    graph.replay()
    assert x.item() == sum(range(14)) + 3000
    kept = [each.key for each in tw.programs(common_key, "cuda:0")]
    assert captured in kept
    assert len(kept) <= 5


@pytest.mark.gpu
def test_a_program_runs_on_a_second_device(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    program = tw.compile(SLOW, "cuda")
    for place in "cuda:0", "cuda:1":
        x = torch.zeros(1, dtype=torch.int32, device=place)
        program.kernel("add", place).launch(1, 1, x, np.int64(0))
        assert x.item() == 1


@pytest.mark.gpu
def test_a_launch_beyond_the_limits_is_refused(torch):
    kernel = tw.compile(SLOW, "cuda").kernel("add")
    x = torch.zeros(1, dtype=torch.int32, device="cuda")
    for grid, block, more in [(1, 1025, {}), ((1, 65536), 1, {}), (1, 1, {"local_bytes": 2**20})]:
        with pytest.raises(tw.OptionError, match="at most"):
            kernel.launch(grid, block, x, np.int64(0), **more)
    assert x.item() == 0


@pytest.mark.parametrize(
    "language",
    [
        pytest.param("cuda", marks=pytest.mark.toolchain("nvrtc")),
        pytest.param("sycl", marks=[pytest.mark.toolchain("dpcpp-nvidia"), pytest.mark.for_bundle]),
    ],
)
def test_these_sources_compile(language):
    first, second = builds(language)
    assert first.binary != second.binary
    if language == "cuda":
        assert tw.compile(SLOW, "cuda", "sm_90a").binary
