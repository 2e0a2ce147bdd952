"""The cutlass family. Each of its kernels takes half a minute to compile, so few are compiled with no GPU."""

import re
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import xe_stand_ins
from compiler_report import faults
from products import Instance, Product
from toolchains import end_without

import tilewright as tw


@pytest.fixture(autouse=True)
def _headers(request):
    """A GPU's owner needs only its maker's."""
    on_gpu = "gpu" in request.fixturenames
    for target in [tw.Device(request.getfixturevalue("gpu")).target] if on_gpu else ["pvc", "sm_90a"]:
        if reason := re.search("its headers are missing.*", plan(target).explain()):
            end_without(reason[0])


def plan(target, dtype="bf16", m=4096, n=4096, k=4096, a=None, b=None, **options):
    a, b = tw.Spec((m, k), dtype, **a or {}), tw.Spec((k, n), dtype, **b or {})
    return tw.plan(a, b, target=target, **options)


def verdict(plan):
    return re.search("cutlass: (.*)", plan.explain())[1]


@pytest.mark.parametrize("target", ["pvc", "bmg_g21"])
@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_it_is_the_default_for_intel_matrix_units(target, dtype):
    for a in "row", "col":
        for b in "row", "col":
            assert plan(target, dtype, a={"layout": a}, b={"layout": b}).family == "cutlass"
    tiles = [plan(target, dtype, m=m).config["tile_m"] for m in (1, 8192)]
    assert tiles == [16, 256]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"target": "dg2"}, "no XMX units with 2-D block loads"),
        ({"target": "pvc_vg"}, "no XMX units with 2-D block loads"),
        ({"dtype": "f32"}, "only bf16 and f16"),
        ({"k": 0}, "K is 0"),
        ({"k": 4095}, "a is aligned to 2 bytes"),
        ({"b": {"alignment": 8}}, "b is aligned to 8 bytes"),
        ({"a": {"strides": (8192, 2)}}, "a has no contiguous axis"),
        ({"b": {"strides": (-4096, 1)}}, "b has negative or overlapping strides"),
        (
            {"k": 4092, "a": {"strides": (4096, 1)}},
            "K is 4092, and a contiguous axis must be a multiple of 8",
        ),
        ({"k": 24}, "K is 24, and a contiguous axis must be a multiple of 8 from 32"),
        ({"n": 2**23}, "N is 8388608, and a contiguous axis"),
        ({"n": 2**24, "b": {"layout": "col"}}, "N is over 16777215"),
    ],
    ids=str,
)
def test_what_it_cannot_read_goes_to_simt_with_the_reason(changes, reason):
    options = {"target": "pvc"} | changes
    chosen = plan(**options)
    assert chosen.family == "simt"
    assert reason in verdict(chosen)
    with pytest.raises(tw.OptionError, match=reason):
        plan(**options, family="cutlass")


def test_for_nvidia_it_must_be_asked_for():
    assert (plan("sm_90a").family, verdict(plan("sm_90a"))) == ("sm90", "possible")
    nested = tw.Spec((2, 1, 512, 512), "bf16"), tw.Spec((3, 512, 512), "bf16")
    assert tw.plan(*nested, target="sm_90a").family == "sm80"
    assert tw.plan(*nested, target="sm_90a", family="cutlass").family == "cutlass"
    assert "written in CUDA" in verdict(plan("sm_90a", language="sycl"))
    assert "no wgmma" in verdict(plan("sm_80"))


def explain_without_packages(target):
    """Explains the plan of `large_product`, in a process that cannot see sycl-tla."""
    script = (
        "import sys; sys.path = [each for each in sys.path if 'sycl-tla' not in each];"
        "import tilewright as tw;"
        "a, b = tw.Spec((1280, 1024), 'f16', 'col'), tw.Spec((1024, 1024), 'f16');"
        f"print(tw.plan(a, b, target='{target}').explain())"
    )
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def large_product():
    """Large enough for a tile that needs 256 registers."""
    return Planned(Product(1280, 1024, 1024, "f16", "cr"), "sycl:cpu")


def test_other_headers_are_named(tmp_path, monkeypatch):
    (tmp_path / "include/cutlass").mkdir(parents=True)
    (tmp_path / "include/cutlass/cutlass.h").touch()
    monkeypatch.setattr(tw.settings, "cutlass_dir", tmp_path)
    assert plan("pvc", "f16").family == "simt"
    assert "not those of a recent sycl-tla" in verdict(plan("pvc", "f16"))


def instructions(spirv):
    """The opcode and the operands' bytes of each."""
    at = 20
    while at < len(spirv):
        opcode, words = struct.unpack_from("<HH", spirv, at)
        yield opcode, spirv[at + 4 : at + 4 * words]
        at += 4 * words


def check_spirv(spirv, operands):
    entry_point, execution_mode, sub_group_size = 15, 16, 35
    found = list(instructions(spirv))
    name = b"__sycl_kernel_tilewright_gemm_cutlass\0"
    [kernel] = [words[4:8] for code, words in found if code == entry_point and words[8:].startswith(name)]
    assert (execution_mode, kernel + struct.pack("<II", sub_group_size, 16)) in found
    assert f"dpas.{operands}.{operands}.8".encode() in spirv
    assert b"lsc_load_block2d" in spirv
    assert b"num-thread-per-eu 4" in spirv  # 256 registers.
    # Kernels are linked to no library, so all that they import must be the driver's own.
    imports = re.findall(rb"\x29\0\0\0(\w+)\0{1,4}\x01\0\0\0", spirv)
    assert imports
    assert all(each.startswith((b"__spirv_BuiltIn", b"__builtin_IB_")) for each in imports)


@pytest.mark.sycl
@pytest.mark.parametrize("target", ["bmg_g21", pytest.param("pvc", marks=pytest.mark.exhaustive)])
def test_intel_kernel_compiles_then_needs_no_headers_and_yields_to_simt_if_a_driver_refuses_it(
    target, tmp_path, monkeypatch, capfd
):
    instance = large_product()
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "built"))
    monkeypatch.setattr(tw.settings, "cache_dir", tmp_path / "built")
    assert "cutlass: its headers are missing: `pip install sycl-tla`" in explain_without_packages(target)
    check_spirv(instance.plan(target=target).compile().binary, "hf")

    tw.cache.export_bundle(tmp_path / "bundle")
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "deployed"))
    subprocess.run([sys.executable, "-m", "tilewright", "cache", "import", tmp_path / "bundle"], check=True)
    assert "cutlass: chosen" in explain_without_packages(target)

    instance.check(target=target)
    assert "uses the slower simt family" in capfd.readouterr().err


@pytest.mark.toolchain("nvrtc")
def test_hopper_kernel_compiles_without_spills_and_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(tw.settings, "cache_dir", tmp_path)
    instance = Product(1100, 2200, 904, "bf16", "rr", "swiglu").on("cpu")
    hopper = instance.plan(
        device=None, target="sm_90a", family="cutlass", config={"tile_m": 128, "tile_n": 128}
    )
    assert not faults(hopper, hopper.compile())
    assert len(tw.cache.list()) == 1


class Planned(Instance):
    """Runs the plan for another target than the device's own."""

    def call(self, function, outputs, **overrides):
        planned = super().call(tw.plan, outputs, **overrides)
        if function is tw.plan:
            return planned
        out = tuple(output.array for output in outputs)
        return planned(self.a, self.b, args=self.keywords.get("args"), out=out if len(out) > 1 else out[0])


def compiles_of(work):
    before = tw.stats()["compiles"]
    work()
    return tw.stats()["compiles"] - before


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    xe_stand_ins.copy_to(folder)
    return folder


# Between them, every kind of block load, and the largest and smallest tiles.
@pytest.mark.sycl
@pytest.mark.parametrize(
    ("dtype", "layouts", "epilogue", "tile_m", "tile_n"),
    [
        ("bf16", "rc", "mixed", 256, 256),
        pytest.param("f16", "cr", "swiglu", 16, 64, marks=pytest.mark.exhaustive),
    ],
)
def test_intel_kernel_is_right_with_stand_ins_for_its_instructions(
    stand_ins, monkeypatch, dtype, layouts, epilogue, tile_m, tile_n
):
    monkeypatch.setattr(tw.settings, "cutlass_dir", stand_ins)
    where = {"target": "pvc", "family": "cutlass", "config": {"tile_m": tile_m, "tile_n": tile_n}}

    def on_cpu(m, n, k, line_multiple=32, **options):
        product = Product(m, n, k, dtype, layouts, epilogue, (2,), line_multiple, **options)
        return Planned(product, "sycl:cpu")

    on_cpu(296, 328, 104).plan(**where).compile()
    # A compile would mean that another family took the call.
    assert compiles_of(lambda: on_cpu(296, 328, 104).check(**where)) == 0
    assert compiles_of(lambda: on_cpu(32, 40, 32, line_multiple=64).check(**where)) == 0
    assert compiles_of(lambda: on_cpu(296, 328, 104, offset=8).check(**where)) == 1
    on_cpu(40, 40, 72 if layouts == "rc" else 73, line_multiple=8).check(**where)
    on_cpu(41, 40, 72, line_multiple=8).check(**where)  # Rows of a or its matrices are off 64 bytes.
    for m in 24, 33:
        on_cpu(m, 40, 64).check(**where)  # Too short or uneven, where M is the contiguous axis.


def gpus():
    def is_served(target):
        return target.has("wgmma") or (target.has("xmx_bf16") and target.has("block_2d"))

    names = [device.name for device in tw.devices() if is_served(device.target)] or ["cuda:0"]
    return [pytest.param(name, marks=[pytest.mark.gpu] * name.startswith("cuda")) for name in names]


@pytest.mark.parametrize("gpu", gpus())
@pytest.mark.parametrize(
    "product",
    [
        Product(1333, 1521, 1096, "bf16", "rc", "gelu"),
        Product(333, 520, 40, "f16", "rr", "residual"),
        Product(328, 520, 1101, "bf16", "cr", "swiglu"),
        Product(328, 521, 1096, "f16", "cc"),
        Product(200, 328, 600, "bf16", "rr", "mixed", batch=(3,)),
        Product(3, 1000, 1096, "f16", "rc", "swiglu"),
    ],
    ids=str,
)
def test_every_tile_is_right_on_a_gpu(gpu, product):
    instance = product.on(gpu)
    if "the target has no" in verdict(instance.plan()):
        pytest.skip("this GPU cannot run the family")
    configs = instance.plan(family="cutlass").configs
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(tw.Plan.compile, [instance.plan(family="cutlass", config=each) for each in configs]))
    for config in configs:
        assert compiles_of(lambda config=config: instance.check(family="cutlass", config=config)) == 0
