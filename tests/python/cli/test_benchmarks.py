"""The harness beyond `tilewright bench`: its GPU path, its draws, and bench/."""

import importlib
import itertools
import math
import shutil
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch

import tilewright as tw
from tilewright._bench import draws, host_timing, race, report, with_torch
from tilewright._bench.check import WrongResult
from tilewright._bench.products import Product, plan, read_products, run

ROOT = Path(__file__).parents[3]


@pytest.fixture
def script(monkeypatch):
    """Imports a file of bench/. On the host, a contender is then timed in one short burst."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    monkeypatch.setattr(host_timing, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(host_timing, "BURST_SECONDS", 0)
    return importlib.import_module


@pytest.fixture(params=["mock", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """The mock is the CPU, with tensors for arrays and a torch.cuda whose every event takes a millisecond."""
    if request.param != "mock":
        return tw.Device(request.param)
    cuda = MagicMock(spec=torch.cuda)
    cuda.get_device_properties.return_value = SimpleNamespace(L2_cache_size=1000, total_memory=1000)
    cuda.memory_reserved.return_value = 1000
    cuda.Event.return_value.elapsed_time.return_value = 1.0
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch, "cudnn_convolution_relu", convolution_and_relu)
    monkeypatch.setattr(with_torch, "GPU", "cpu")
    monkeypatch.setattr(with_torch, "use_gpu", lambda device: True)
    return tw.Device("cpu")


def convolution_and_relu(x, w, bias, stride, padding, dilation, groups):
    return torch.conv2d(x, w, bias, stride, padding, dilation, groups).relu()


def small_products():
    """Large enough that only a sample is checked."""
    sizes = 200, 144, 64
    grouped = draws._matmul(*sizes, "bf16", offsets=tw.Spec((5,), "i32"), epilogue="acc + b")
    grouped["b"] = [tw.Spec((5, 64, 144), "bf16", strides=(144 * 64, 1, 64))]
    grouped["args"] = {"b": tw.per_group(tw.Spec((5, 144), "bf16"))}
    layer = draws.Layer("", 16, 80, 10, 3, 2, 1)
    _, convolution = draws._convolutions([layer], (3, 3), "f16", "NHWC")(draws.Random(0))
    convolution |= {"epilogue": "relu(acc + bias)", "args": {"bias": tw.Spec((80, 1, 1), "f16")}}
    misaligned = tw.Spec((200, 64), "bf16", strides=(67, 1), alignment=2)
    return {
        "gelu": (draws._fused(*sizes, "bf16", draws.GELU), ["cuBLASLt GELU"]),
        "residual": (draws._fused(*sizes, "bf16", draws.RESIDUAL), ["addmm"]),
        "fp8": (draws._scaled(*sizes, "e4m3"), []),
        "misaligned": (draws._matmul(*sizes, "bf16") | {"a": misaligned}, []),
        "grouped": (grouped, []),
        "convolution": (convolution, ["cuDNN fused"]),
    }


@pytest.mark.parametrize("kind", small_products())
def test_a_row_on_a_gpu(kind, gpu, script, monkeypatch):
    call, fused_peers = small_products()[kind]
    product = Product(kind, "", call)
    racing = race.Race(gpu, None, pytest.fail, partial(script("peers").more_peers, with_inductor=False))
    result = racing.measure(product, lambda stage: None)
    assert list(result.peers) == ["torch", *fused_peers]
    assert min(result.microseconds, *result.peers.values()) > 0

    for faulty in lambda call, **_: call["out"], lambda call, **given: run(call | {"alpha": 1.05}, **given):
        monkeypatch.setattr(race, "run", faulty)
        with pytest.raises(WrongResult, match="relative error"):
            racing.measure(product, lambda stage: None)


def test_a_sweep_times_each_configuration_and_compiles_them_beforehand(gpu, monkeypatch):
    product = Product("", "", draws._matmul(200, 144, 64, "bf16"))
    configs = plan(product.call, device=gpu).configs[:2]
    racing = race.Race(gpu, 1, pytest.fail, sweep=2)
    racing.compile([product])
    compiles, used = tw.stats()["compiles"], []
    monkeypatch.setattr(
        race, "run", lambda call, **given: used.append(call.get("config")) or run(call, **given)
    )
    result = racing.measure(product, lambda stage: None)
    assert tw.stats()["compiles"] == compiles
    assert len(configs) == 2
    assert all(config in used for config in [None, *configs])
    names = {" ".join(f"{name}={value}" for name, value in config.items()) for config in configs}
    assert set(result.configs) == set(result.finalists) == names
    assert "best of 2" in report.line(result)
    assert "against the best configuration" in report.summary([result])


@pytest.mark.parametrize(("kinds", "target"), [(draws.GPU_KINDS, "sm_90a"), (draws.CPU_KINDS, "host")])
def test_every_kind_draws_products_that_can_be_planned(kinds, target):
    for name, (kind, _) in kinds.items():
        for product in draws.drawn_products(name, kind, 4, seed=0):
            assert plan(product.call, target=target).config
            assert math.prod(product.call["out"][0].shape) == math.prod(product.sizes[:2])


def test_m_is_log_uniform_over_many_models():
    products = draws.drawn_products("linear", draws.GPU_KINDS["linear"][0], 800, seed=0)
    assert len({product.name.split()[0] for product in products}) >= 10
    for least, most in itertools.pairwise([64, 256, 1024, 4096, 16384]):
        assert 160 < sum(least <= product.sizes[0] <= most for product in products) < 240


def test_only_a_slow_contender_far_behind_is_cut_short(monkeypatch):
    seconds = {"fast": 0.25, "slow": 2, "hopeless": 64}
    made = []
    clock = SimpleNamespace(sleep=lambda _: None, perf_counter=lambda: sum(seconds[name] for name in made))
    monkeypatch.setattr(host_timing, "time", clock)
    times = host_timing.microseconds({name: partial(made.append, name) for name in seconds}, rounds=5)
    assert times == {name: each * 1e6 for name, each in seconds.items()}
    assert Counter(made) == {"fast": 15, "slow": 5, "hopeless": 2}


@pytest.fixture
def dev_bench(script, monkeypatch, tmp_path):
    """`./dev bench`, with a copy of the page. Its child processes are calls."""

    def child(command):
        try:
            module.main(command[2:])
        except SystemExit:
            return SimpleNamespace(returncode=1)
        return SimpleNamespace(returncode=0)

    module = script("run")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(module, "PAGE", Path(shutil.copy(module.PAGE, tmp_path)))
    monkeypatch.setattr(module, "subprocess", SimpleNamespace(run=child))
    monkeypatch.setattr(module, "faulthandler", MagicMock())
    Path("list.csv").write_text("name,m,n,k,dtype\nwide/first,40,48,64\nnarrow/second,40,48,64,bf16\n")
    return module


def test_a_table_is_rewritten_in_place_and_again_from_its_saved_results(dev_bench):
    before = dev_bench.PAGE.read_text()
    dev_bench.main(["list.csv", "--table=cpu", "--draw=tiny*:1", "--rounds=1", "--save=saved"])
    after = dev_bench.PAGE.read_text()
    head, _, rest = after.partition("<!-- cpu -->")
    table, _, tail = rest.partition("<!-- end -->")
    assert before.startswith(head)
    assert before.endswith(tail)
    for expected in tw.Device("cpu").model, "| narrow | 1 |", "| tiny-batches | 1 |", "(cpu.png)":
        assert expected in table
    assert list(report.load(Path("saved"))[1][1].peers) == ["torch", "torch in f32"]

    dev_bench.PAGE.write_text(before)
    Path("cpu.png").unlink()
    dev_bench.main(["--from=saved"])
    assert dev_bench.PAGE.read_text() == after
    assert Path("cpu.png").read_bytes().startswith(b"\x89PNG")


def test_a_row_that_ends_its_process_costs_only_itself(dev_bench, monkeypatch, capsys):
    def fatal(call, **keywords):
        if call["a"].itemsize == 4:
            raise SystemExit
        return run(call, **keywords)

    monkeypatch.setattr(race, "run", fatal)
    before = dev_bench.PAGE.read_text()
    with pytest.raises(tw.Error, match="1 rows failed"):
        dev_bench.main(["list.csv", "--table=gpu-listed", "--device=cpu", "--rounds=1"])
    output = capsys.readouterr().out
    assert "failed: wide, first 40x48x64: the process ended during this row" in output
    assert "| second 40x48x64 | narrow |" in output
    assert dev_bench.PAGE.read_text() == before


def test_every_table_has_its_place_and_its_list(dev_bench):
    for name, options in dev_bench.TABLES.items():
        assert f"<!-- {name} -->" in dev_bench.PAGE.read_text()
        assert "list" not in options or all("/" in each.name for each in read_products(options["list"]))


@pytest.mark.exhaustive
def test_the_overheads_replace_one_devices_row(dev_bench):
    before = dev_bench.PAGE.read_text().splitlines()
    dev_bench.main(["--table=overheads", "--device=cpu"])
    [changed] = set(dev_bench.PAGE.read_text().splitlines()) - set(before)
    assert changed.startswith("| `cpu`")
    assert len(dev_bench.PAGE.read_text().splitlines()) == len(before)
