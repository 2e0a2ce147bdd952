import collections
import os
import re
import subprocess
from pathlib import Path

import pytest
from machines import Machine
from map_verdicts import compare

import tilewright as tw

TESTS = Path(__file__).parents[1]
# One GPU of capability 9.0. A map is the address, the type, then bytes of 7.
# A launch keeps its first argument.
STAND_IN = r"""
#include <string.h>
char launched[128];
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGetAttribute(int* value, int which) {
  *value = which == 75 ? 9 : which == 76 ? 0 : which == 97 ? 232448 : which == 16 ? 132 : 1024;
  return 0;
}
int cuFuncGetAttribute(int* value, int which) { *value = which == 0 ? 1024 : 0; return 0; }
int cuTensorMapEncodeTiled(char* map, int type, int rank, void* address) {
  memset(map, 7, 128);
  memcpy(map, &address, 8);
  map[8] = type;
  return 0;
}
int cuLaunchKernelEx(void* config, void* function, void** arguments) {
  memcpy(launched, arguments[0], 128);
  return 0;
}
"""
# NumPy's array, which says through DLPack that it is on cuda:0.
ON_GPU = r"""
import ctypes, pytest
class OnGpu:
    def __init__(self, array):
        self.array, self.dtype = array, array.dtype
    def __dlpack_device__(self):
        return 2, 0
    def __dlpack__(self, **_):
        capsule, pointer = self.array.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        ctypes.c_int.from_address(pointer(capsule, b"dltensor") + 8).value = 2
        return capsule
"""


def machine_with_stand_in(folder):
    declared = re.findall(r"X\(\w+, (cu\w+),", (TESTS / "../../src/runtime/cuda/api.hpp").read_text())
    rest = [f"int {name}() {{ return 0; }}" for name in declared if f" {name}(" not in STAND_IN]
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=STAND_IN + "\n".join(rest), text=True, check=True)
    paths = {"LD_LIBRARY_PATH": folder, "PYTHONPATH": TESTS}
    first = {name: f"{path}:{os.environ.get(name, path)}" for name, path in paths.items()}
    return Machine(folder / "cache", **first)


@pytest.mark.toolchain("nvrtc")
def test_a_map_is_a_kernel_argument(tmp_path):
    script = r"""
array = OnGpu(np.zeros((4, 8), "f2"))
made = tw.TensorMap.tiled(array, box=(4, 8))
assert made.device.name == "cuda:0"
source = 'struct Map { char bytes[128]; }; extern "C" __global__ void take(Map map) {}'
kernel = tw.compile(source, "cuda", target="sm_90").kernel("take", "cuda:0")
kernel.launch(1, 1, made)
launched = bytes((ctypes.c_char * 128).in_dll(ctypes.CDLL("libcuda.so.1"), "launched"))
assert launched == bytes(made) == np.uint64(array.array.ctypes.data).tobytes() + bytes([6] + [7] * 119)

with pytest.raises(tw.TensorMapError, match=r"argument 1 .* describes no memory"):
    kernel.launch(1, 1, tw.TensorMap.tiled(tw.Spec((8,), "f16"), box=(8,)))
source = '#include <tilewright/host.hpp>\nvoid idle(const tilewright::kernels::WorkGroup&) {}\n'
on_host = tw.compile(source + "TW_HOST_KERNEL(take, idle)", "c++", target="host").kernel("take", "cpu")
with pytest.raises(tw.DeviceError, match="an array on cuda:0; expected one on cpu"):
    on_host.launch(1, 1, made)
array.array = array.array.copy()
with pytest.raises(tw.TensorMapError, match="has since left"):
    kernel.launch(1, 1, made)
"""
    machine_with_stand_in(tmp_path).run(ON_GPU + script)


def test_an_array_gives_its_own_type(tmp_path):
    script = """
for number, dtypes in enumerate(["u1 i1 ?", "u2 i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]):
    for dtype in dtypes.split():
        assert bytes(tw.TensorMap.tiled(OnGpu(np.zeros((4, 16), dtype)), box=(4, 16)))[8] == number, dtype
with pytest.raises(tw.TensorMapError, match="24-byte stride"):
    tw.TensorMap.tiled(OnGpu(np.zeros((4, 3), "i8")), box=(4, 2))
"""
    machine_with_stand_in(tmp_path).run(ON_GPU + script)


def test_the_random_maps_fall_on_both_sides_of_the_rules(tmp_path):
    machine_with_stand_in(tmp_path).run("""
from map_verdicts import compare
cases = compare(2000, 4096)
assert len(cases[True, True]) > 300 and len(cases[False, True]) > 300, {k: len(v) for k, v in cases.items()}
""")


@pytest.mark.gpu
def test_the_driver_accepts_every_map_that_we_do():
    import torch

    if not next(each for each in tw.devices() if each.name == "cuda:0").target.has("tensor_map"):
        pytest.skip("cuda:0 has no tensor maps")
    memory = torch.zeros(4096, device="cuda:0")
    cases = compare(100_000, memory.data_ptr())
    print("Rules that the driver does not enforce:")
    print(collections.Counter(re.sub(r"-?\b\d+", "N", message) for message, *_ in cases[False, True]))
    assert len(cases[True, True]) > 10_000
    refused = cases[True, False] + [case for case in cases[True, True] if case[0]]
    assert not refused[:10], f"the driver refused {len(refused)}"
