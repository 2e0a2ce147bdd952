"""Plans, targets, devices, programs and settings, as Python sees them."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import tilewright as tw

A, B = np.ones((5, 8), np.float32), np.ones((8, 12), np.float32)


def python(program, *arguments, **environment):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def test_importing_loads_no_array_library():
    modules = python("import sys, tilewright; print(*sys.modules)").split()
    assert not {"torch", "numpy", "ml_dtypes"} & set(modules)


def test_every_public_name_is_listed():
    public = {name for name in dir(tw) if not name.startswith("_")}
    assert public - {"torch"} == set(tw.__all__) - {"__version__"}  # `import *` must not import torch.


def test_a_second_process_compiles_nothing(device):
    program = """
import json, sys, numpy as np, tilewright as tw
a = np.ones((int(sys.argv[2]), 64), np.float32)
b = np.ones((64, 64), np.float32)
assert (tw.gemm(a, b, epilogue="acc + 417", device=sys.argv[1]) == 481).all()  # A kernel of its own.
print(json.dumps(tw.stats()))
"""
    first, second = (json.loads(python(program, device, rows)) for rows in ("300", "301"))
    assert first["compiles"] > 0
    assert second["compiles"] == 0
    assert second["disk_hits"] > 0


def test_a_warm_call_is_only_a_launch():
    tw.gemm(A, B, epilogue="acc + s", args={"s": 1})
    before = tw.stats()
    tw.gemm(A, B, epilogue="acc + s", args={"s": 2.5})
    after = tw.stats()
    assert (after["compiles"], after["disk_hits"]) == (before["compiles"], before["disk_hits"])
    assert after["launches"] > before["launches"]


def test_specs():
    spec = tw.Spec((3, 4), "bf16", layout="col")
    assert (spec.shape, spec.dtype, spec.strides, spec.alignment) == ((3, 4), "bf16", (1, 3), 16)
    assert {spec} == {tw.Spec((4, 3), torch.bfloat16).T}
    assert spec != tw.Spec((3, 4), "bf16", strides=(1, 3), alignment=2)
    assert pickle.loads(pickle.dumps(spec)) == spec
    assert repr(spec) == "Spec((3, 4), 'bf16', strides=(1, 3), alignment=16)"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"shape": 3}, tw.ShapeError),
        ({"shape": (3, 4.5)}, tw.ShapeError),
        ({"shape": (3, -4)}, tw.ShapeError),
        ({"dtype": None}, tw.DTypeError),
        ({"layout": "diagonal"}, tw.OptionError),
        ({"layout": "row", "strides": (4, 1)}, tw.OptionError),
        ({"strides": (1,)}, tw.ShapeError),
        ({"strides": (2**62, 1)}, tw.ShapeError),
        ({"strides": (1, -(2**57))}, tw.ShapeError),
        ({"alignment": 3}, tw.ShapeError),
    ],
)
def test_bad_specs(arguments, error):
    with pytest.raises(error):
        tw.Spec(**{"shape": (3, 4), "dtype": "f32"} | arguments)


def test_a_plan_for_a_gpu_needs_none():
    a, w = tw.Spec((2048, 4096), "bf16"), tw.Spec((4096, 4096), "bf16", layout="col")
    options = {"epilogue": "relu(acc + bias)", "args": {"bias": tw.Spec((4096,), "bf16")}, "target": "sm_90a"}
    plan = tw.plan(a, w, **options)
    assert plan.target == tw.Target("sm_90a")
    assert "relu" in plan.source
    assert plan.family in plan.explain()
    assert plan.config in plan.configs
    assert tw.plan(a, w, family=plan.family, config=plan.configs[-1], **options).config == plan.configs[-1]
    assert plan.compile().binary.startswith(b"\x7fELF")


def test_a_plan_runs_with_any_number_of_rows(device):
    plan = tw.plan(A, B, epilogue="acc + s", args={"s": 1}, device=device)
    assert_array_equal(plan(A, B), A @ B + 1)
    assert torch.equal(plan(torch.ones(3, 8), B, args={"s": 2}), torch.full((3, 12), 10.0))
    out = np.empty((5, 12), np.float32)
    assert plan(A, B, out=out) is out
    with pytest.raises(tw.ShapeError, match="the plan expects"):
        plan(A, B[:, :4])


def test_targets():
    target = tw.Target("nvidia_gpu_sm_90a")
    assert (target.arch, target.vendor, target.sub_group_sizes) == ("sm_90a", "nvidia", [32])
    assert target.has("tensor_map")
    assert "tensor_map" in target.aspects
    assert {target} == set(tw.parse_targets("-fsycl-targets=nvidia_gpu_sm_90a"))
    assert (target.compute_units, tw.Target(target, compute_units=114).compute_units) == (132, 114)
    for wrong in "sm_1", 90, None:
        with pytest.raises(tw.TargetError):
            tw.Target(wrong)


def test_devices(device):
    assert tw.devices()[0] == tw.Device(torch.device("cpu"))
    handle = tw.Device(device)
    assert handle in tw.devices()
    assert str(handle) == device
    assert handle.backend == device.split(":")[0]
    assert pickle.loads(pickle.dumps(handle)) == handle


def test_programs(tmp_path):
    (tmp_path / "answer.h").write_text("#define ANSWER 42\n")
    source = '#include "answer.h"\nextern "C" int answer() { return ANSWER + EXTRA; }\n'
    one, two = (tw.compile(source, "c++", options=[f"-DEXTRA={i}"], include_dirs=[tmp_path]) for i in (1, 2))
    assert one.key != two.key
    assert one.common_key == two.common_key
    assert one.binary.startswith(b"\x7fELF")
    with pytest.raises(tw.OptionError, match="options is '-O3'; expected a list"):
        tw.compile(source, "c++", options="-O3")


def test_assignment_overrides_the_environment():
    program = """
import tilewright as tw
print(tw.settings.cache_max_size)
tw.settings.cache_max_size = "2K"
tw.settings.cpu.threads = 1
print(tw.settings.cache_max_size, tw.settings.cpu.threads)
"""
    assert python(program, TILEWRIGHT_CACHE_MAX_SIZE="1K").split() == ["1024", "2048", "1"]


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("cache_max_size", "huge", tw.OptionError),
        ("cache_max_size", -1, tw.OptionError),
        ("cache_dir", 3, tw.OptionError),
        ("fast_math", "0", tw.OptionError),
        ("log", "loud", tw.OptionError),
        ("optimization_level", 9, tw.OptionError),
        ("optimisation_level", 2, AttributeError),
    ],
)
def test_a_bad_setting_changes_nothing(name, value, error):
    before = repr(tw.settings)
    with pytest.raises(error):
        setattr(tw.settings, name, value)
    assert repr(tw.settings) == before


@pytest.mark.parametrize("on_terminal", [True, False])
def test_tuning_shows_progress_only_on_a_terminal(on_terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    # A winner is kept for each K, so that both cases tune.
    a, b = np.ones((1, 40 + on_terminal), np.float32), np.ones((40 + on_terminal, 16), np.float32)
    assert_array_equal(tw.gemm(a, b, tune=True), a @ b)
    assert ("tuning" in capsys.readouterr().err) == on_terminal


@pytest.mark.sycl
def test_the_sycl_cpu_device_has_all_the_cores():
    assert tw.Device("sycl:cpu").target.compute_units == tw.Device("cpu").target.compute_units
