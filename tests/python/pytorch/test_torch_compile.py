"""`torch.compile(backend="tilewright")`, through all of Inductor, on the CPU."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch_graphs import Block, compiled, launches_of, passed, random

import tilewright as tw
from tilewright.torch import report
from tilewright.torch.inductor import _race

exhaustive = pytest.mark.exhaustive


@torch.inference_mode()
def test_a_block_runs_as_three_kernels():
    block, x = Block(), random(2, 5, 16)
    ours = compiled(block)
    torch.testing.assert_close(ours(x), block(x))
    assert launches_of(ours, x) == 3
    assert [entry.epilogue for entry in report()] == [
        "gelu((acc + x0))",
        "(x1 + (acc + x0))",
        "(silu(acc0) * acc1)",
    ]
    assert "1 x fused: addmm 10x32x16 f32 on cpu, gelu((acc + x0)): forced" in str(report())


@pytest.mark.sycl
@torch.no_grad()
def test_cpu_tensors_can_be_routed_to_sycl():
    a, b = random(3, 8), random(8, 4)
    before = {entry["key"] for entry in tw.cache.list()}
    ours = compiled(lambda a, b: a @ b * 1234.5, options={"tilewright.cpu_device": "sycl:cpu"})
    torch.testing.assert_close(ours(a, b), a @ b * 1234.5)
    new = {entry["target"] for entry in tw.cache.list() if entry["key"] not in before}
    assert tw.Device("sycl:cpu").target.name in new


@torch.no_grad()
def test_one_graph_serves_every_size():
    block, position = Block(), torch.nn.Linear(16, 16)

    def model(x, table):
        return block(position(x) + table)

    ours = compiled(model, dynamic=True)
    for batch, tokens in (2, 5), (3, 7), (4, 33):
        inputs = random(batch, tokens, 16), random(tokens, 16)
        torch.testing.assert_close(ours(*inputs), model(*inputs))
    assert len(report()) == 4
    assert launches_of(ours, *inputs) == 4


@pytest.mark.parametrize(
    ("autocast", "compiler"), [(False, passed), pytest.param(True, compiled, marks=exhaustive)]
)
def test_training(autocast, compiler):
    block, x = Block(), random(2, 5, 16).requires_grad_()
    gradient, results = random(2, 5, 16), []
    for model in compiler(block), block:
        with torch.autocast("cpu", enabled=autocast):
            y = model(x)
        results.append([y, *torch.autograd.grad(y, [x, *block.parameters()], gradient)])
    torch.testing.assert_close(*results, **{"rtol": 3e-2, "atol": 3e-2} if autocast else {})
    assert all(entry.fused for entry in report())
    assert len(report()) == 3 + 8
    assert report()[0].epilogue.count(",") >= 1, "the backward pass needs what went into GELU"


@torch.no_grad()
def test_mutation_aliases_and_strides():
    def function(a, b, state):
        z = a @ b
        a.zero_()
        state += z.relu()
        return z.T, z[1:], state.T + z.T, (z * 2).as_strided((3, 3), (1, 4))

    inputs = random(4, 8), random(8, 6), random(4, 6)
    ours, theirs = ([each.clone() for each in inputs] for _ in range(2))
    results = compiled(function)(*ours)
    torch.testing.assert_close([results, ours], [function(*theirs), theirs], check_stride=True)
    assert results[0].untyped_storage().data_ptr() == results[1].untyped_storage().data_ptr()
    assert report()[0].fused


@pytest.fixture
def rigged(monkeypatch):
    """Runs the races for real, but replaces their times with the test's speed-ups: one, or one a round."""
    speed_ups, real = [], _race.microseconds

    def microseconds(*arguments):
        assert all(time > 0 for times in real(*arguments) for time in times)
        speed_up = speed_ups.pop(0)
        return [
            [10.0] * 9,
            [10.0 * each for each in speed_up] if isinstance(speed_up, list) else [10.0 * speed_up] * 9,
        ]

    monkeypatch.setattr(_race, "microseconds", microseconds)
    monkeypatch.setattr(_race, "_ROUNDS", 2)
    yield speed_ups
    assert not speed_ups


@torch.no_grad()
def test_identical_layers_race_once_and_draw_no_random_numbers(rigged):
    model = torch.nn.Sequential(*(torch.nn.Linear(11, 11) for _ in range(4)))
    x, state = random(3, 11), torch.get_rng_state()
    rigged += [2]
    torch.testing.assert_close(compiled(model, force=False)(x), model(x))
    assert str(report()).startswith(
        "  4 x fused: addmm 3x11x11 f32 on cpu, (acc + x0): won, 10.0 us against 20.0"
    )
    assert torch.equal(torch.get_rng_state(), state)


@torch.no_grad()
@pytest.mark.parametrize(("width", "speed_ups", "fused"), [(12, [1.01, 0.5], False), (13, [0.5, 2], True)])
def test_an_epilogue_that_loses_stays_with_inductor(rigged, width, speed_ups, fused):
    a, b = random(5, width), random(width, 7)  # Only K differs, so Inductor compiles one ReLU.
    rigged += speed_ups
    ours = compiled(lambda a, b: (a @ b).relu(), force=False)
    torch.testing.assert_close(ours(a, b), (a @ b).relu())
    (entry,) = report()
    assert (entry.fused, entry.epilogue) == (fused, "acc" if fused else "relu(acc)")
    assert "no clear win" in entry.reason
    assert launches_of(ours, a, b) == fused


@torch.no_grad()
def test_a_dynamic_graph_races_once_at_its_first_size(rigged):
    w = random(18, 7)
    rigged += [2]
    ours = compiled(lambda x, w: x @ w, force=False, dynamic=True)
    for x in random(2, 3, 18), random(4, 5, 18):
        torch.testing.assert_close(ours(x, w), x @ w)
    assert [(entry.shape, entry.fused) for entry in report()] == [((6, 7, 18), True)]


@torch.no_grad()
def test_a_kernel_that_cannot_be_compiled_stays_with_inductor(monkeypatch):
    def function(a, b):
        return torch.addmm(b[0], a, b, alpha=4.321)

    a, b = random(5, 19), random(19, 7)
    monkeypatch.setattr(tw.settings, "no_compile", True)
    with pytest.warns(UserWarning, match="tilewright leaves products to Inductor"):
        torch.testing.assert_close(compiled(function, force=False)(a, b), function(a, b))
    assert not any(entry.fused and "4.321" in entry.epilogue for entry in report())


def test_a_win_must_be_clear_of_noise():
    assert _race.judge([10] * 9, [11] * 7 + [5] * 2, 1.03).won
    assert not _race.judge([10] * 9, [10.2] * 9, 1.03).won
    assert not _race.judge([10] * 9, [20] * 5 + [9] * 4, 1.03).won


def test_a_verdict_agrees_with_its_figures():
    """Ours wins most rounds here, but has much the greater median."""
    verdict = _race.judge([4, 4, 4, 4, 40, 40, 40, 40, 40], [5, 5, 5, 5, 50, 50, 50, 5, 5], 1.03)
    assert verdict == (False, 40, 5, True)


@torch.no_grad()
def test_a_noisy_race_is_kept_by_no_cache(rigged):
    a, b = random(5, 21), random(21, 7)
    rigged += [[2, 9] * 4 + [2]] * 3 + [0.5]
    compiled(torch.mm, force=False)(a, b)
    assert report()[0].fused
    assert "noisy" in report()[0].reason
    _race._noisy_verdicts.clear()  # As in the next process.
    compiled(torch.mm, force=False)(a, b)
    assert not report()[0].fused


@torch.no_grad()
@pytest.mark.parametrize(
    ("mode", "width"), [("reduce-overhead", 14), pytest.param("max-autotune", 15, marks=exhaustive)]
)
def test_modes(rigged, mode, width):
    a, b = random(5, width), random(width, 7)
    rigged += [2]
    torch.testing.assert_close(compiled(lambda a, b: a @ b, force=False, mode=mode)(a, b), a @ b)
    assert report()[0].fused


@torch.no_grad()
def test_inductors_options_and_the_users_own_pass_apply():
    class Watch(CustomGraphPass):
        def __call__(self, graph):
            counters["watch"]["unrolls"] = torch._inductor.config.unroll_reductions_threshold

        def uuid(self):
            return None

    options = {"post_grad_custom_post_pass": Watch(), "unroll_reductions_threshold": 3}
    compiled(lambda a, b: a @ b, options=options)(random(5, 8), random(8, 7))
    assert counters.pop("watch") == {"unrolls": 3}
    assert report()[0].fused


@exhaustive
@torch.no_grad()
def test_the_cpp_wrapper():
    a, b = random(5, 8), random(8, 7)
    ours = compiled(lambda a, b: (a @ b).half(), options={"cpp_wrapper": True})
    torch.testing.assert_close(ours(a, b), (a @ b).half())
    assert launches_of(ours, a, b) == 1


@torch.no_grad()
def test_deterministic_mode_times_nothing():
    compiled(lambda a, b: a @ b, force=False, options={"deterministic": True})(random(5, 8), random(8, 7))
    assert "deterministic" in report()[0].reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tilewright.forse": True}, "unknown option 'tilewright.forse'; expected tilewright.force or"),
        ({"tilewright.force": "no"}, "tilewright.force is 'no'; expected a bool"),
        ({"tilewright.cpu_device": "cuda:0"}, "expected 'cpu' or 'sycl:cpu'"),
        ({"max_autotoon": True}, "max_autotoon"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(RuntimeError, match=message):
        compiled(lambda a: a @ a, options=options)(random(4, 4))


PROGRAM = """
import torch
import tilewright as tw
from torch._dynamo.utils import counters

x, w = torch.ones(6, 17, requires_grad=True), torch.ones(17, 9, requires_grad=True)
for options in None, {"tilewright.force": True}:
    torch.compile(lambda x, w: x @ w, backend="tilewright", options=options)(x, w).backward(torch.ones(6, 9))
found = [counters["tilewright"]["races"], counters["inductor"]["fxgraph_cache_hit"], str(tw.torch.report())]
"""


def test_a_second_process_compiles_and_times_nothing(rigged, monkeypatch, tmp_path):
    """The program finds the back end by its name alone, and `tw.torch` with no import."""
    monkeypatch.setenv(
        "TORCHINDUCTOR_CACHE_DIR", str(tmp_path)
    )  # Other tests retire the shared one's graphs.
    torch.compiler.reset()
    counters.clear()
    rigged += [2, 0.5, 2]
    exec(PROGRAM, first := {})
    races, _, first_report = first["found"]
    assert races == 3
    assert first_report.count("mm ") == 6

    ending = "import json; print(json.dumps([tw.stats()['compiles'], *found]))"
    assert json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM + ending])) == [
        0,
        0,
        4,
        first_report,
    ]
    assert not hasattr(tw, "tensorflow")


def test_the_manual_runs_as_written(capsys):
    torch.compiler.reset()
    text = (Path(__file__).parents[3] / "docs" / "pytorch.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert "addmm 128x512x256 f32 on cpu" in capsys.readouterr().out


@pytest.mark.parametrize("compiler", ["passed", pytest.param("compiled", marks=exhaustive)])
def test_tensor_parallel_layers_on_two_ranks(compiler, tmp_path):
    command = [sys.executable, Path(__file__).with_name("torch_ranks.py"), compiler, tmp_path / "store"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    output = subprocess.check_output(command, env=environment, text=True, timeout=900)
    assert output.count("matches one process") == 2
