"""`tilewright bench`. It checks results itself, so a row that is printed was right; no time is looked at."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from machines import Machine, shown_on_a_terminal

import tilewright as tw
from tilewright._bench import chart, host_timing, race, report
from tilewright._bench.inputs import random_call
from tilewright._bench.products import arrays_of, built_in_products, read_products, run
from tilewright._bench.report import Result
from tilewright._cli import main

PLAIN = "name,m,n,k\nsmall,40,48,64\n"
EVERY_FUNCTION = (
    "x = leaky_relu(acc) + gelu_tanh(acc) + silu(acc) + sigmoid(acc) + tanh(acc) + hardswish(acc);"
    "y = exp(minimum(acc, 1)) + log(abs(acc) + 1) + sqrt(relu(acc)) + rsqrt(maximum(acc, 1));"
    "where(0 < acc < 1, x, y) + clamp(acc, max=s) + cast(acc, 'e4m3')"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(host_timing, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(host_timing, "BURST_SECONDS", 0)
    Path("plain.csv").write_text(PLAIN)


def table(output):
    """Each row's name, group and peers."""
    rows = [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("| ")][1:]
    return [(row[0], row[1], [peer.split()[0] for peer in row[4].split(", ")]) for row in rows]


def bench(capsys, text, *options):
    Path("list.csv").write_text(text, newline="")
    assert main(["bench", "list.csv", "--rounds", "1", "--device", "cpu", *options]) == 0
    return table(capsys.readouterr().out)


def without(*modules):
    """A command line in which these cannot be imported."""
    start = f"import sys; sys.modules.update(dict.fromkeys({modules})); from tilewright._cli import main"
    return [sys.executable, "-c", f"{start}; sys.exit(main())", "bench", "--rounds=1", "--device=cpu"]


def test_each_device(device, capsys):
    text = "name,m,n,k,dtype,layout,epilogue,args\nup,40,48,64,f32,tn,relu(acc + bias),bias=n\n"
    peers = ["torch"] if device.startswith("cuda") else ["NumPy", "torch"]
    assert bench(capsys, text, "--device", device) == [("up 40x48x64", "f32 fused", peers)]


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "cells",
    [
        {"dtype": "f64", "layout": "nt", "c": "mxn", "alpha": "2", "beta": "0.5"},
        {"dtype": "bf16", "layout": "tn", "epilogue": "gelu(acc0) * acc1"},
        {"dtype": "f32", "epilogue": EVERY_FUNCTION, "args": "s=0.5"},
        {
            "dtype": "f16",
            "epilogue": "y = acc * on; t = amax(y, -1); y, t, sum(y * y)",
            "args": "on=mx1:bool",
        },
        {"dtype": "e4m3", "layout": "tn", "scale_a": "mx1", "scale_b": "1xn"},
        {"dtype": "i8", "layout": "tn"},
        {"dtype": "f32", "epilogue": "cast(acc * lambda, 'i8') + 1", "args": "lambda=8", "out_dtype": "i8"},
        {"dtype": "bf16", "layout": "tn", "groups": "3", "epilogue": "acc + bias", "args": "bias=gxn"},
    ],
    ids=["c", "two-weights", "functions", "reductions", "fp8", "i8", "to-i8", "grouped"],
)
def test_torch_races_every_kind_of_row(where, cells, capsys):
    text = "\t".join(["m", "n", "k", *cells]) + "\n" + "\t".join(["40", "48", "64", *cells.values()])
    [(name, group, peers)] = bench(capsys, text, "--device", where)
    assert (name, group.split()[0]) == ("40x48x64", cells["dtype"])
    assert peers == (["NumPy", "torch"] if where == "cpu" and cells["dtype"] in ("f32", "f64") else ["torch"])


def test_a_spreadsheets_list_with_a_range(capsys):
    text = "\ufeffOur layers;;;\r\n\r\nName;M;N;K\r\nup (big);17..64;48;64.0\r\ndown;40;64;48\r\n"
    assert [row[0] for row in bench(capsys, text, "--only", "up*")] == [
        "up (big) 32x48x64",
        "up (big) 64x48x64",
    ]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_record_keeps_its_batches_slices_and_windows(tmp_path, capsys):
    program = """
ones = lambda *shape: np.ones(shape, "f4")
tw.gemm(ones(2, 1, 5, 20)[..., 1:17], ones(3, 16, 8))
tw.conv2d(ones(2, 3, 9, 8), ones(4, 3, 3, 2), (2, 1), (1, 0), (1, 2))
tw.conv2d(ones(1, 3, 9, 8), ones(4, 3, 2, 2), padding="same")
"""
    Machine(tw.settings.cache_dir, TILEWRIGHT_RECORD=str(tmp_path / "record")).run(program)
    sliced = random_call(read_products("record")[0])["a"]
    assert (sliced.strides[-2:], sliced.ctypes.data % 16) == ((80, 4), 4)
    assert bench(capsys, Path("record").read_text()) == [
        ("30x8x16", "f32", ["NumPy", "torch"]),
        ("60x4x18", "f32 conv", ["torch"]),
        ("72x4x12", "f32 conv", ["torch"]),
    ]


def test_the_built_in_lists():
    gpu = read_products(Path(race.__file__).with_name("gpu.csv"))
    for product in *built_in_products(tw.Device("cpu")), *gpu:
        assert product.name
        assert all(isinstance(spec, tw.Spec) for spec in arrays_of(product.call))


@pytest.mark.parametrize(
    ("row", "place", "fault", "message"),
    [
        ("200,100,8", np.s_[-1], np.nan, "has a relative error of nan"),
        ("200,100,8", np.s_[-1], 1e-3, "has a relative error"),
        ("3000,3000,8", np.s_[1024:1088, 128:192], 0.1, "has a relative error"),  # Every tile is sampled.
        ("200000,64,8,bf16", np.s_[-1, -1], 1, "is far off in 1 of"),  # It hardly adds to the norm.
    ],
)
def test_a_wrong_result_is_never_timed_and_the_run_goes_on(row, place, fault, message, monkeypatch, capsys):
    def spoiled(call, **keywords):
        [out] = run(call, **keywords)
        if len(out) > 40:
            out[place] += fault
        return [out]

    monkeypatch.setattr(race, "run", spoiled)
    Path("list.csv").write_text(f"name,m,n,k,dtype\nbad,{row}\ngood,40,48,64\n")
    assert main(["bench", "list.csv", "--device", "cpu", "--rounds", "1", "--save", "saved"]) == 1
    output, errors = capsys.readouterr()
    assert [row[0] for row in table(output)] == ["good 40x48x64"]
    assert f"list.csv, line 2 (bad): its result {message}" in errors
    bad, good = report.load(Path("saved"))[1].values()
    assert (message in bad.error, bad.microseconds, good.error, list(good.peers)) == (
        True,
        0,
        "",
        ["NumPy", "torch"],
    )


def test_drawn_shapes_follow_the_seed(capsys):
    def drawn(*options):
        assert main(["bench", "--device=cpu", "--rounds=1", *options]) == 0
        return table(capsys.readouterr().out)

    first = drawn("--draw=tiny*:2", "--seed=5", "--save=saved", "--plot=speed.svg")
    assert [row[1] for row in first] == ["tiny-batches"] * 2
    assert drawn("--draw=tiny*:1", "--seed=5") == first[:1] != drawn("--draw=tiny*:1", "--seed=6")
    assert json.loads(Path("saved").read_text().splitlines()[0])["seed"] == 5
    assert "tiny-batches" in Path("speed.svg").read_text()


def test_the_summary():
    results = [Result(f"row {time}", "kind", 1, time, {"a": 9, "b": 4}) for time in (1, 4, 16, 4)]
    results.append(Result("alone", "kind", 1, 1))
    assert report.summary(results) == "kind: geometric mean 1.000, least 0.250 (row 16), 1 of 4 under 0.95"


def test_with_numpy_alone_and_an_ascii_terminal(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    Path("list.csv").write_text("m,n,k,dtype,epilogue\n40,48,64\n40,48,64,bf16\n40,48,64,f32,erf(acc)\n")
    done = subprocess.run([*without("torch", "matplotlib"), "list.csv"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [row[2] for row in table(done.stdout)] == [["NumPy"], ["none"], ["none"]]
    assert done.stderr == "tilewright bench: 40x48x64: NumPy is left out: NumPy has no erf\n"


def test_a_chart_without_matplotlib_is_refused_before_any_timing():
    done = subprocess.run([*without("matplotlib"), "--plot", "speed.png"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "pip install 'tilewright[plot]'" in done.stderr


def test_progress_on_a_terminal():
    shown = shown_on_a_terminal([*without("torch"), "plain.csv"])
    assert b"timing small 40x48x64: 0/1" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_the_chart(capsys):
    bench(capsys, PLAIN.replace("small", "$\\small$"), "--plot", "speed.PNG")
    assert Path("speed.PNG").read_bytes().startswith(b"\x89PNG")
    results = [
        Result("a", "f32", 10**6, 2.0, {"NumPy": 8.0, "torch": 1.0}),
        Result("b", "i8", 10**6, 5.0, {}),
    ]
    [axes] = chart.bars(results, "").axes
    lengths = {bars.get_label(): [bar.get_width() for bar in bars] for bars in axes.containers}
    assert lengths == {"Tilewright": [0.5, 1], "torch": [1], "NumPy": [0.125]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.csv", "cannot read the list missing.csv"),
        ("bad.csv", "bad.csv, line 3: n is 'many'"),
        ("huge.csv", "huge.csv, line 3: checking it takes about"),
        ("plain.csv --device abacus", "abacus"),
        ("plain.csv --only big", "--only big matches no row; the names are small"),
        ("--device cpu --draw fp4", "--draw fp4 matches no kind; cpu has linear, "),
        ("plain.csv --save plain.csv", "plain.csv: File exists"),
        ("plain.csv --plot plain.csv", "expected a name that ends in"),
        ("plain.csv --plot nowhere/speed.png", "cannot write nowhere/speed.png"),
    ],
)
def test_a_mistake_is_found_before_any_timing(arguments, message, capsys):
    Path("bad.csv").write_text("m,n,k\n1,2,3\n1,many,3\n")
    Path("huge.csv").write_text("m,n,k\n1,2,3\n1,2000000000,2000000\n")
    assert main(["bench", *arguments.split()]) == 1
    output, errors = capsys.readouterr()
    assert output == ""
    assert message in errors
    assert Path("plain.csv").read_text() == PLAIN
