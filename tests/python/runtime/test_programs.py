"""Users' own kernels: aspects in source, several targets, program files, launches and their commands."""

import copy
import itertools
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
from tilewright._cli import main

DEVICE_HEADER = "#include <tilewright/device.hpp>\n"
CUDA = 'extern "C" __global__ void scale(float* x, float by) { *x *= by; }\n'
HOST = """#include <tilewright/host.hpp>
void run(const tilewright::kernels::WorkGroup& group, float* x, float by) { x[group.id[0]] *= by; }
TW_HOST_KERNEL(scale, run)
"""
SYCL = """#include <tilewright/sycl.hpp>
using namespace tilewright::kernels;
TW_SYCL_KERNEL void scale(float* x, float by) { x[group_id<0>()] *= by; }
"""
SOURCES = {"cuda": CUDA, "hip": CUDA, "c++": HOST, "sycl": SYCL}

needs = pytest.mark.toolchain


def asserting(*conditions):
    return DEVICE_HEADER + "".join(f"#if !({each})\n#error {each}\n#endif\n" for each in conditions)


def scaled(program, device=None):
    x = np.arange(4, dtype=np.float32)
    program.kernel("scale", device=device).launch(4, 1, x, np.float32(3))
    return x.tolist()


@pytest.mark.parametrize(
    ("language", "target", "common", "partial"),
    [
        ("c++", "host", "fp64", None),
        pytest.param("cuda", "8.0;9.0a", "mma_f16", "wgmma", marks=needs("nvrtc")),
        pytest.param("sycl", ["pvc", tw.Target("dg1")], "fp16", "fp64", marks=needs("dpcpp")),
        pytest.param("hip", "gfx90a,gfx1100", "fp16", "mfma_f16", marks=needs("hiprtc")),
    ],
)
def test_source_tests_aspects(language, target, common, partial):
    conditions = [f"TW_HAS({common})", f"TW_ALL_HAVE({common})", "!TW_HAS(tcgen05)", "!TW_ANY_HAS(tcgen05)"]
    conditions += [f"TW_ANY_HAS({partial})", f"!TW_ALL_HAVE({partial})"] if partial else []
    code = f"TW_REQUIRE({common});\nstatic_assert(TW_HAS({common}) && !TW_HAS(tcgen05));\n"
    program = tw.compile(asserting(*conditions) + code + SOURCES[language], language, target)
    assert len(program.parts) == (2 if partial else 1)
    with pytest.raises(tw.CompileError):
        tw.compile(DEVICE_HEADER + "#if TW_HAS(fp46)\n#endif\n" + SOURCES[language], language, target)


def test_the_header_knows_every_aspect():
    aspects = {aspect for target in tw.known_targets() for aspect in target.aspects}
    host = tw.Target("host")
    assert tw.compile(asserting(*(f"TW_HAS({a}) == {int(host.has(a))}" for a in aspects)), "c++").binary


@needs("nvrtc")
def test_ptxas_takes_the_instructions_of_each_aspect():
    sums = "{f0,f1,f2,f3},{r0,r1,r2,r3},{r4,r5},{f0,f1,f2,f3}"
    instructions = {
        "async_copy": "cp.async.commit_group",
        "mma_f16": f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {sums}",
        "mma_bf16": f"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {sums}",
        "mma_tf32": f"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {sums}",
        "mma_fp8": f"mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {sums}",
        "mma_i8": "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 " + sums.replace("f", "r"),
        "mma_f64": "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d0,d1},{d2},{d3},{d0,d1}",
        "tensor_map": "prefetch.tensormap [d0]",
        "clusters": "barrier.cluster.arrive",
        "dependent_launch": "griddepcontrol.wait",
        "wgmma": "wgmma.fence.sync.aligned",
        "tcgen05": "tcgen05.fence::before_thread_sync",
    }
    registers = ".reg .b32 r<6>; .reg .f32 f<4>; .reg .b64 d<4>;"
    body = "".join(
        f'#if TW_HAS({aspect})\nasm volatile("{{ {registers} {text}; }}");\n#endif\n'
        for aspect, text in instructions.items()
    )
    source = DEVICE_HEADER + f'extern "C" __global__ void all() {{\n{body}}}'
    targets = "7.5 8.0 8.6 8.7 8.9 9.0 9.0a 10.0 10.0f 10.3a 12.0 12.1a"
    assert len(tw.compile(source, "cuda", targets).parts) == len(targets.split())


def test_what_a_target_lacks_is_refused_before_any_compile():
    compiles = tw.stats()["compiles"]
    with pytest.raises(tw.TargetError, match="requires fp64, which target acm_g10 lacks"):
        tw.compile(SYCL, target="pvc,dg2", requires=["fp64"])
    with pytest.raises(tw.TargetError, match="requires tensor_map, which target sm_80 lacks"):
        tw.compile(DEVICE_HEADER + "TW_REQUIRE(tensor_map);", "cuda", "sm_80")
    with pytest.raises(tw.TargetError, match="nearest name is 'fp64'"):
        tw.compile(SYCL, target="pvc", requires=["f64"])
    with pytest.raises(tw.TargetError, match="pvc"):
        tw.compile(CUDA, "cuda", "sm_80,pvc")
    assert tw.stats()["compiles"] == compiles
    with pytest.raises(tw.CompileError, match="requires wgmma"):
        tw.compile(DEVICE_HEADER + "#if 1\nTW_REQUIRE(wgmma);\n#endif", "c++")


@needs("dpcpp")
@needs("dpcpp-nvidia")
@needs("dpcpp-amd")
def test_each_vendor_gets_its_own_flags_in_every_order():
    source = SYCL + asserting(
        "TW_HAS(wgmma) == defined(__NVPTX__)",
        "TW_HAS(mfma_f16) == defined(__AMDGCN__)",
        "TW_HAS(xmx_f16) == defined(__SPIR__)",
    )
    options = {
        "pvc": "-fsycl-targets=intel_gpu_pvc",
        "sm_90a": "-arch=sm_90a",
        "gfx90a": "--offload-arch=gfx90a",
    }
    before = tw.stats()["compiles"]
    seen = set()
    for order in itertools.permutations(options.values()):
        program = tw.compile(source, target=" ".join(order))
        seen |= {(part.target.name, part.key, program.key) for part in program.parts}
    assert sorted(name for name, _, _ in seen) == sorted(options)
    assert tw.stats()["compiles"] - before == 3


@pytest.mark.sycl
def test_a_program_picks_its_binary_by_device():
    program = tw.load(tw.compile(SYCL, target="pvc,spir64", requires=["fp64"]).serialize())
    assert program.part_for("sycl:cpu").target == tw.Target("spir64")
    assert scaled(program, "sycl:cpu") == [0, 3, 6, 9]
    for wrong in [], [np.float64(3)], [np.int8(3)]:
        with pytest.raises(tw.Error):
            program.kernel("scale").launch(1, 1, np.ones(1, np.float32), *wrong)
    with pytest.raises(tw.DeviceError, match="compiled for pvc, spir64, which cpu cannot run"):
        program.kernel("scale", device="cpu")


@pytest.mark.sycl
def test_a_sycl_device_refuses_a_stream():
    a = np.ones((4, 4), np.float32)
    calls = [
        lambda: tw.gemm(a, a, device="sycl:cpu", stream=1),
        lambda: tw.plan(a, a, device="sycl:cpu")(a, a, stream=1),
        lambda: tw.Device("sycl:cpu").synchronize(1),
        lambda: tw.compile(SYCL).kernel("scale").launch(1, 1, a, np.float32(2), stream=1),
    ]
    for call in calls:
        with pytest.raises(tw.DeviceError, match="stream was given for a SYCL device"):
            call()


def test_every_damage_to_a_program_file_is_noticed(tmp_path):
    data = tw.compile(HOST, "c++").serialize()
    assert scaled(tw.load(bytearray(data))) == [0, 3, 6, 9]
    for at in [*range(120), len(data) // 2, len(data) - 1]:
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
            with pytest.raises(tw.CacheError):
                tw.load(damaged)
    with pytest.raises(tw.CacheError, match="version 2 of the program format; expected 1"):
        tw.load(data.replace(b"program 1", b"program 2", 1))
    with pytest.raises(tw.CacheError, match="No such file"):
        tw.load(tmp_path / "missing")


def test_a_launch_takes_arrays_of_any_type_and_structs():
    source = """#include <tilewright/host.hpp>
    struct Line { int slope; double offset; };
    void run(const tilewright::kernels::WorkGroup& group, long* y, Line line, short extra) {
      y[group.id[1] * group.count[0] + group.id[0]] = line.slope * group.id[0] + line.offset + extra;
    }
    TW_HOST_KERNEL(line, run)"""
    kernel = tw.compile(source, "c++").kernel("line", device="cpu")
    line = np.array((2, 10), np.dtype([("slope", "i4"), ("offset", "f8")], align=True))[()]
    y = np.zeros((2, 3), np.int64)
    kernel.launch((3, 2), 1, y, line, b"\1\0")
    assert_array_equal(y, [[11, 13, 15]] * 2)
    with pytest.raises(tw.OptionError, match="given 2 arguments; expected 3"):
        kernel.launch(1, 1, y, line)
    with pytest.raises(tw.OptionError, match="argument 3 has 4 bytes; expected 2"):
        kernel.launch(1, 1, y, line, np.int32(1))
    with pytest.raises(tw.DTypeError, match=r"argument 3 is 1; .*np.int32"):
        kernel.launch(1, 1, y, line, 1)
    with pytest.raises(tw.OptionError, match="grid"):
        kernel.launch((1, 1, 1, 1), 1, y, line, np.int16(1))


class Foreign:
    """An array of another library, which has only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_launch_refuses_strides_that_a_kernel_cannot_guess(wrap):
    kernel = tw.compile(HOST, "c++").kernel("scale")
    m = np.ones((4, 4), np.float32)
    for view in (
        m[:, 0],
        m[:, :1],
        m[::2, ::2],
        m[::-1],
        m[0, ::-1],
        np.lib.stride_tricks.as_strided(m, [4], [0]),
    ):
        with pytest.raises(tw.ShapeError, match=r"argument 1 has .*stride.*tw\.address"):
            kernel.launch(1, 1, wrap(view), np.float32(2))
    assert (m == 1).all()
    for view in m[:, :2], m[::2], m.T, m[:1, ::-1][:, 3:], m[0, 0, ...]:
        kernel.launch(1, 1, wrap(view), np.float32(2))
    kernel.launch(1, 1, tw.address(wrap(m[::-1, 1])), np.float32(3))
    assert (m[0, 0], m[3, 1], m.sum()) == (32, 3, 49)


def test_a_field_of_a_structured_array_has_no_unit_stride():
    kernel = tw.compile(HOST, "c++").kernel("scale")
    records = np.ones(4, [("x", "f4"), ("flag", "u1")])
    with pytest.raises(tw.ShapeError, match="unit stride"):
        kernel.launch(1, 1, records["x"], np.float32(2))
    with pytest.raises(tw.DTypeError, match="x is 3; expected an array"):
        tw.address(3)


@pytest.mark.parametrize("target", ["host", "spir64", "gfx90a:xnack+", tw.Target("sm_90a", compute_units=7)])
def test_a_copy_of_a_target_has_all_its_facts(target):
    target = tw.Target(target)
    facts = [name for name in dir(target) if not name.startswith("_") and name != "has"]
    for other in copy.copy(target), copy.deepcopy(target), pickle.loads(pickle.dumps(target)):
        assert other == target
        assert [getattr(other, name) for name in facts] == [getattr(target, name) for name in facts]


@pytest.mark.gpu
def test_a_launch_on_a_gpu():
    torch = pytest.importorskip("torch")
    program = tw.compile(CUDA, "cuda", ["sm_75", tw.Device("cuda:0").target])
    kernel = tw.load(program.serialize()).kernel("scale", device="cuda:0")
    x = torch.full((1,), 2.0, device="cuda")
    kernel.launch(1, 1, x, np.float32(3))
    assert x.item() == 6
    with pytest.raises(tw.OptionError, match="argument 2 has 8 bytes; expected 4"):
        kernel.launch(1, 1, x, np.float64(3))
    with pytest.raises(tw.DeviceError, match="argument 1 is on cpu"):
        kernel.launch(1, 1, np.ones(1, np.float32), np.float32(3))


def test_the_targets_command(capsys):
    words = ["-fsycl-targets=spir64_gen", "--json", "-Xs", "-device dg2", "--offload-arch=gfx90a:xnack+"]
    assert main(["targets", *words]) == 0
    intel, amd = json.loads(capsys.readouterr().out)
    assert (intel["arch"], intel["aliases"][0], amd["name"]) == ("acm_g10", "dg2_g10", "gfx90a:xnack+")
    assert main(["targets"]) == 0
    assert "sm_121" in capsys.readouterr().out
    assert main(["targets", "sm_90aa"]) == 1
    assert "'sm_90a'" in capsys.readouterr().err


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("cp1252", "\r")])
def test_the_compile_command_reads_files_as_people_save_them(tmp_path, encoding, newline):
    (tmp_path / "factor.h").write_text("#define FACTOR 2 * EXTRA\n", "utf-8-sig", newline="\r\n")
    source = '#include "factor.h"\n// café\n' + HOST.replace("*= by", "*= FACTOR * by")
    file, out = tmp_path / "scale.cpp", tmp_path / "scale.twp"
    file.write_text(source, encoding, newline=newline)
    assert main(["compile", "-D", "EXTRA=5", str(file), "--target", "host", "-o", str(out)]) == 0
    assert scaled(tw.load(out)) == [0, 30, 60, 90]


def test_the_compile_command_names_utf_16(tmp_path, capsys):
    (tmp_path / "scale.cpp").write_text(HOST, "utf-16")
    assert main(["compile", str(tmp_path / "scale.cpp"), "--target", "host"]) == 1
    assert "is UTF-16" in capsys.readouterr().err


@needs("nvrtc")
def test_the_compile_command_takes_compiler_options(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("scale.cu").write_text(CUDA)
    line = ["compile", "-gencode", "arch=compute_80,code=sm_80", "scale.cu", "-arch=sm_90a", "-o"]
    assert main([*line, "out"]) == 0
    assert main([*line, "out", "--require", "wgmma"]) == main([*line, "scale.cu"]) == 1
    assert "sm_80 lacks" in capsys.readouterr().err
    assert [part.target.name for part in tw.load("out").parts] == ["sm_80", "sm_90a"]
    assert Path("scale.cu").read_text() == CUDA


def test_the_real_hip_runtime_has_every_function_and_answers():
    folder = Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / "lib"
    if not any(folder.glob("libamdhip64.so*")):
        pytest.skip("needs the HIP runtime")
    result = subprocess.run([sys.executable, "-m", "tilewright", "devices"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "hip:0" in result.stdout or "the HIP runtime finds no GPU" in result.stdout
