"""The device header's operations in CUDA and SYCL: compiled anywhere, and run against a model."""

import functools
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tma_model import box_indices, gather, im2col_indices, in_local_memory, inside
from toolchains import COMPILES, kernel, with_each

import tilewright as tw

SOURCE = (Path(__file__).parents[1] / "sources" / "tma.cpp").read_text()
THREADS = 64
BLANK = np.full(16384, 0xEE, np.uint8)
SWIZZLES = [0, 32, 64, 128]

NVRTC, DPCPP = pytest.mark.toolchain("nvrtc"), pytest.mark.toolchain("dpcpp-nvidia")
each_language = pytest.mark.parametrize(
    "language", [pytest.param("cuda", marks=NVRTC), pytest.param("sycl", marks=DPCPP)]
)


@functools.cache
def program(language):
    return tw.compile(SOURCE, language, target="sm_90a")


@pytest.mark.for_bundle
@each_language
def test_the_kernels_compile_with_no_copy_of_a_map(language):
    log = program(language).log
    stacks = dict(
        re.findall(r"properties for (?:__sycl_kernel_)?(\w+)\s+(?:ptxas +\. *)?(\d+) bytes stack", log)
    )
    assert len(stacks) == 16
    del stacks["relay_plain"]  # In SYCL it may keep its parameters' addresses there.
    assert set(stacks.values()) == {"0"}
    assert "warning" not in log


GRID_CONSTANT = "TW_GRID_CONSTANT(tilewright::tensor_map)"
IN_CUDA = 'extern "C" __global__'
IN_SYCL = "#include <tilewright/sycl.hpp>\nTW_SYCL_KERNEL"
IN_DPCPP_IDIOM = """#include <sycl/sycl.hpp>
using namespace sycl::ext::oneapi::experimental;
extern "C" SYCL_EXTERNAL SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((nd_range_kernel<1>))
"""


@pytest.mark.parametrize(
    ("language", "target", "start", "parameter"),
    [
        pytest.param("cuda", "sm_90", IN_CUDA, GRID_CONSTANT, marks=NVRTC, id="cuda"),
        pytest.param("sycl", "sm_100a", IN_SYCL, GRID_CONSTANT, marks=DPCPP, id="sycl"),
        pytest.param("sycl", "sm_90", IN_DPCPP_IDIOM, "tilewright::tensor_map", marks=DPCPP, id="plain"),
    ],
)
def test_the_engine_gets_the_aligned_parameters_own_address(language, target, start, parameter, tmp_path):
    tools = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia/bin"
    source = f"""#include <tilewright/device.hpp>
        {start} void probe(char, {parameter} map) {{ tilewright::tma::prefetch(map, {{0}}); }}"""
    built = tw.compile(source, language, target=target)
    (tmp_path / "probe.cubin").write_bytes(built.binary)
    command = [tools / "cuobjdump", "-sass", "-elf", tmp_path / "probe.cubin"]
    text = subprocess.check_output(command, env=os.environ | {"PATH": str(tools)}, text=True)

    first = int(re.search(r"EIATTR_PARAM_CBANK.*?Value:\s+\w+ (\w+)", text, re.DOTALL)[1], 16) & 0xFFFF
    offset = int(re.search(r"Offset\s+: (\w+)\s+Size\s+: 0x80", text)[1], 16)
    place = first + offset
    assert place % 64 == 0
    assert "UTMAPF.L2.1D" in text
    assert re.search(rf"UIADD3.*, {offset:#x}, URZ", text), "its address is not taken"
    assert f"c[0x0][{place:#x}]" not in text, "its bytes are read"
    assert " 0 bytes stack frame" in built.log


@with_each(COMPILES)
def test_a_target_without_the_aspect_says_so(language, target):
    header = "#include <tilewright/device.hpp>"
    tw.compile(kernel(language, "static_assert(!TW_TENSOR_MAP);", header), language, target=target)
    for use in "tilewright::tensor_map map;", "tilewright::tma::commit();":
        with pytest.raises(tw.CompileError, match="lacks the tensor_map aspect"):
            tw.compile(kernel(language, use, header), language, target=target)


def test_the_model_of_im2col_is_a_convolutions_unfolding():
    images = np.arange(1, 1 + 2 * 5 * 7 * 3, dtype="f4").reshape(2, 5, 7, 3)
    # A 3x2 filter with padding (1, 2), dilation (1, 3) and strides (2, 1) has 3 x 8 places.
    unfolded = torch.nn.functional.unfold(
        torch.from_numpy(images).permute(0, 3, 1, 2), (3, 2), (1, 3), (1, 2), (2, 1)
    ).reshape(2, 3, 3, 2, 24)
    walk = {
        "lower": (-1, -2),
        "upper": (-1, -1),
        "channels": 3,
        "pixels": 48,
        "element_strides": (1, 2, 1, 1),
    }
    for row, column in np.ndindex(3, 2):
        indices = im2col_indices(images.shape, (0, -1, -2, 0), (row, 3 * column), **walk)
        assert gather(images, indices).tolist() == unfolded[:, :, row, column].mT.flatten().tolist()


def test_the_model_of_a_swizzle_moves_chunks_by_their_row():
    for swizzle, moves in (32, [0, 0, 0, 0, 1, 1, 1, 1]), (64, [0, 0, 1, 1, 2, 2, 3, 3]), (128, range(8)):
        chunks = np.tile(np.arange(swizzle, dtype=np.uint8) // 16, 8)
        placed = in_local_memory(chunks, swizzle, BLANK)[: chunks.size : 16].reshape(8, -1)
        assert placed.tolist() == [[chunk ^ move for chunk in range(swizzle // 16)] for move in moves]


def run_example(language):
    example = Path(__file__).parents[3] / "examples" / "tma_copy.py"
    return subprocess.check_output([sys.executable, example, "--language", language], text=True)


@pytest.mark.for_bundle
@each_language
def test_the_example_compiles(language):
    assert run_example(language).startswith(("Compiled", "Copied"))


@pytest.fixture
def launch(language):
    if tw.Device("cuda:0").target.arch != "sm_90a":
        pytest.skip("these kernels are built for Hopper")

    def run(name, *arguments, groups=1):
        program(language).kernel(name, "cuda:0").launch(groups, THREADS, *arguments, cluster=groups)
        torch.cuda.synchronize()

    return run


def on_gpu(array):
    return torch.from_numpy(array).cuda()


def random_array(shape, dtype):
    return np.random.default_rng(0).integers(1, np.iinfo(dtype).max, shape, dtype)


def request(at, offsets=(), size=0, ranks=0):
    return np.array([*[*at, 0, 0, 0, 0][:5], *[*offsets, 0, 0, 0][:3], size, ranks], np.int32).tobytes()


def assert_loads(launch, name, tensor_map, at, offsets, values, swizzle):
    """By one work-group, and by multicast to three of a cluster's four."""
    loaded = in_local_memory(values, swizzle, BLANK)
    for ranks, expected in (0, [loaded]), (0b1011, [loaded, loaded, BLANK, loaded]):
        tiles = on_gpu(np.tile(BLANK, (len(expected), 1)))
        launch(name, tensor_map, request(at, offsets, values.nbytes, ranks), tiles, groups=len(expected))
        np.testing.assert_array_equal(tiles.cpu(), expected, f"at {at}, offsets {offsets}, ranks {ranks:#b}")


def tiling(rank, swizzle):
    """An array, a box, and its corners: inside, across the far edges and across the near ones."""
    dtype = np.dtype(["i4", "i2", "u1", "i8", "i2"][rank - 1])
    row, unit = (swizzle or 48) // dtype.itemsize, 16 // dtype.itemsize
    array = random_array((*(4, 5, 6, 23)[5 - rank :], row + 3 * unit), dtype)
    box = (*(2, 3, 2, 9)[5 - rank :], row)
    corners = [(*outer[5 - rank :], inner * unit) for *outer, inner in [(1, 2, 3, 5, 1), (3, 3, 5, 19, 4)]]
    return array, box, [*corners, (*(-1, -2, -1, -3)[5 - rank :], -unit)]


@pytest.mark.gpu
@each_language
@pytest.mark.parametrize("swizzle", SWIZZLES)
@pytest.mark.parametrize("rank", range(1, 6))
def test_a_tiled_load(launch, rank, swizzle):
    array, box, corners = tiling(rank, swizzle)
    for steps in None, (*(1, 2, 1, 3)[5 - rank :], 1):
        made = tw.TensorMap.tiled(on_gpu(array), box, swizzle=swizzle, element_strides=steps)
        for at in corners:
            assert_loads(
                launch, f"load_{rank}", made, at, (), gather(array, box_indices(at, box, steps)), swizzle
            )


@pytest.mark.gpu
@each_language
@pytest.mark.parametrize("swizzle", SWIZZLES)
@pytest.mark.parametrize("rank", range(1, 6))
def test_a_tiled_store(launch, rank, swizzle):
    array, box, corners = tiling(rank, swizzle)
    values = -random_array(math.prod(box), array.dtype)
    for at in corners[:2]:
        # The array is the middle third of its memory, so a store that is not clipped shows.
        expected = np.stack([array] * 3)
        memory = on_gpu(expected)
        made = tw.TensorMap.tiled(memory[1], box, swizzle=swizzle)
        launch(f"store_{rank}", made, request(at), on_gpu(in_local_memory(values, swizzle, BLANK)))
        for index, value in zip(box_indices(at, box), values, strict=True):
            if inside(index, array.shape):
                expected[1][index] = value
        np.testing.assert_array_equal(memory.cpu(), expected, f"at {at}")


@pytest.mark.gpu
@each_language
@pytest.mark.parametrize("swizzle", SWIZZLES)
@pytest.mark.parametrize("rank", range(3, 6))
def test_an_im2col_load(launch, rank, swizzle):
    """No two axes are alike, so a wrong order of corners, strides or offsets shows."""
    channels, spatial = (swizzle or 48) // 2, slice(5 - rank, None)
    array = random_array((3, *(4, 5, 11)[spatial], channels + 8), np.int16)
    lower, upper = (0, -1, -2)[spatial], (-2, 0, -1)[spatial]
    for strides in (1, 1, 1)[spatial], (1, 3, 2)[spatial]:
        walk = {"lower": lower, "upper": upper, "channels": channels, "pixels": 96}
        walk["element_strides"] = (1, *strides, 1)
        made = tw.TensorMap.im2col(on_gpu(array), swizzle=swizzle, **walk)
        later = [first + stride for first, stride in zip(lower, strides, strict=True)]
        for at, offsets in ((0, *lower, 0), (0, 0, 0)[spatial]), ((2, *later, 16), (2, 1, 3)[spatial]):
            values = gather(array, im2col_indices(array.shape, at, offsets, **walk))
            assert_loads(launch, f"im2col_{rank}", made, at, offsets, values, swizzle)


@pytest.mark.gpu
@each_language
def test_a_fill_of_nan(launch):
    array, box, at = random_array((5, 8), np.int16).astype("f4"), (4, 8), (3, 4)
    tile = on_gpu(BLANK)
    launch("load_2", tw.TensorMap.tiled(on_gpu(array), box, fill="nan"), request(at, size=128), tile)
    np.testing.assert_array_equal(
        tile.cpu().numpy()[:128].view("f4"), gather(array, box_indices(at, box), np.nan)
    )


@pytest.mark.gpu
@each_language
@pytest.mark.parametrize("way", ["plain", "struct", "global"])
def test_each_way_to_pass_a_map_over_many_phases(launch, way):
    source = on_gpu(random_array((7 * 8, 32), np.int32))
    copy = torch.zeros_like(source)
    maps = [tw.TensorMap.tiled(each, (8, 32), swizzle=128) for each in (source, copy)]
    both = bytearray(b"".join(map(bytes, maps)))
    arguments = {"plain": maps, "struct": [both], "global": [on_gpu(np.frombuffer(both, np.uint8))]}[way]
    launch(f"relay_{way}", *arguments, np.int32(7), on_gpu(BLANK), groups=2)
    assert torch.equal(copy, source)


@pytest.mark.gpu
@each_language
@pytest.mark.usefixtures("launch")
def test_the_example_copies(language):
    assert run_example(language).startswith("Copied")
