"""The scripts in bench/, at tiny sizes. They check results themselves; nothing here looks at a time."""

import importlib
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tilewright._bench import host_timing


@pytest.fixture
def bench(monkeypatch):
    """Imports a script, which then times one short burst."""
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "bench")
    monkeypatch.setattr(host_timing, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(host_timing, "BURST_SECONDS", 0)
    return importlib.import_module


@pytest.mark.parametrize(("flags", "rows"), [([], 2), (["--gelu"], 4)])
def test_cpu_rows(bench, flags, rows, tmp_path, monkeypatch, capsys):
    table = tmp_path / "rows.tsv"
    table.write_text("name\tkind\tm\tn\tk\tlayout\ntiny\tcpu\t80\t96\t64\ttn\n")
    monkeypatch.setattr(sys, "argv", ["run.py", "--list", str(table), "--device", "cpu", *flags])
    bench("run").main()
    assert capsys.readouterr().out.count("| tiny | cpu ") == rows


@pytest.mark.parametrize("kind", ["cpu", "gelu"])
def test_torch_also_races_bf16_by_way_of_f32(bench, kind):
    row = bench("workloads").Row("", kind, 80, 96, 64, "tn")
    f32, bf16 = bench("cpu_rows").measure(row, ["cpu"], rounds=1)
    assert "torch in f32" not in f32.peers
    assert list(bf16.peers) == ["torch", "torch in f32"]


def test_only_a_slow_contender_far_behind_is_cut_short(monkeypatch):
    seconds = {"fast": 0.25, "slow": 2, "hopeless": 64}
    made = []
    clock = SimpleNamespace(sleep=lambda _: None, perf_counter=lambda: sum(seconds[name] for name in made))
    monkeypatch.setattr(host_timing, "time", clock)
    times = host_timing.microseconds({name: partial(made.append, name) for name in seconds}, rounds=5)
    assert times == {name: each * 1e6 for name, each in seconds.items()}
    assert Counter(made) == {"fast": 15, "slow": 5, "hopeless": 2}


def test_more_work_keeps_a_rows_character(bench):
    for m, n, k in (256, 256, 256), (128, 50257, 768), (1, 4096, 4096):
        row = bench("workloads").Row("", "cpu", m, n, k, "tn")
        grown = bench("scaling").with_more_work(row, 10)
        assert 10 <= grown.flops / row.flops < 11
        assert (grown.m == 1, grown.n % 16) == (m == 1, n % 16)


def tiny_forms(forms):
    return [forms.Grouped("g", 3, 200, 64, 128), *(forms.Convolution("c", 64, 5, s, 2) for s in (1, 2))]


def test_forms_agree_with_their_references(bench):
    forms = bench("forms")
    for row in tiny_forms(forms):
        inputs = row.inputs("cpu")
        exact = row.exact(inputs)
        forms.check_result(row.name, forms.ours(row), inputs, exact)
        with pytest.raises(ArithmeticError, match="relative error"):
            forms.check_result(row.name, lambda x: x["out"], inputs, exact)
        with pytest.raises(ArithmeticError, match="relative error"):
            forms.check_result(row.name, forms.ours(row, alpha=1.02), inputs, exact)


@pytest.mark.gpu
def test_forms_on_a_gpu(bench):
    forms = bench("forms")
    for row in tiny_forms(forms):
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            assert list(forms.measure(row, None).peers) == [row.peer_name]
            assert forms.sweep_row(row, None, 2)["best_config"]
