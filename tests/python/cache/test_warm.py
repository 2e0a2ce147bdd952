import json
import os
import pty
import signal
import time

import pytest
from machines import PRELUDE, Machine

import tilewright as tw


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Machine(tmp_path / "cache")


def saved(path, text):
    path.write_text(text)
    return path


def test_a_range_covers_every_call(machine, tmp_path):
    table = saved(tmp_path / "list.csv", "m,n,k,layout,epilogue,args\n1..9000,24,16,tn,relu(acc + b),b=n\n")
    assert "0 already cached" in machine.tilewright("warm", table, "--device", "cpu")
    assert ": 0 compiled" in machine.tilewright("warm", table, "--device", "cpu")
    program = """
for m in (1, 2, 16, 17, 100, 333, 1000, 5000, 9000):
    x, w, b = (np.ones(shape, np.float32) for shape in ((m, 16), (24, 16), 24))
    assert (tw.gemm(x, w.T, epilogue="relu(acc + b)", args={"b": b}) == 17).all()
"""
    assert machine.run(program)["compiles"] == 0


def test_a_list_may_have_groups(machine, tmp_path):
    header = "m,n,k,groups,epilogue,args,batch_invariant"
    table = saved(tmp_path / "list.csv", f"{header}\n1..100,24,16,3,acc * s + b,s=g b=gxn,yes\n")
    machine.tilewright("warm", table, "--device", "cpu")
    program = """
x, w, s, b = (np.ones(shape, np.float32) for shape in ((50, 16), (3, 16, 24), 3, (3, 24)))
keywords = {"epilogue": "acc * s + b", "args": {"s": tw.per_group(s), "b": tw.per_group(b)}}
assert (tw.grouped_gemm(x, w, np.array([1, 9, 50], "i4"), **keywords, batch_invariant=True) == 17).all()
"""
    assert machine.run(program)["compiles"] == 0


def test_a_record_of_every_form_is_tuned(machine, tmp_path):
    program = """
x, w = np.ones((20, 8), "f4"), np.ones((2, 8, 8), "f4")
keywords = {"epilogue": "amax(acc + b, -1)", "args": {"b": tw.per_group(w[:, 0])}, "tune": True}
assert (tw.grouped_gemm(x, w, np.array([3, 20], "i4"), **keywords) == 9).all()
assert tw.conv2d(w, w.reshape(2, 2, 4, 8), padding=(0, 1), tune=True).max() == 64
"""
    Machine(tmp_path / "run", TILEWRIGHT_RECORD="products.jsonl").run(program)
    machine.tilewright("warm", "products.jsonl")
    assert machine.run(program)["compiles"] == 0


def test_a_record_compiles_precisely_the_kernels_of_its_run(machine, tmp_path):
    program = """
x = np.ones((3, 5, 33), ml_dtypes.bfloat16)[:, :, 1:]
w = np.ones((8, 32), ml_dtypes.bfloat16).T
tw.gemm(x, (w, w), epilogue="acc0 * z + acc1 * s + b", args={"z": w[0], "s": float("inf"), "b": x[0, :, :1]})
i = np.ones((4, 4), np.int8)
tw.gemm(i, i, c=np.ones((4, 4), np.int32), beta=2, out=np.ones((4, 4), np.int32).T)
tw.plan(tw.Spec((9, 64), "e4m3"), tw.Spec((64, 64), "e4m3", layout="col"), scale_a=2.0,
        scale_b=tw.Spec((1, 64), "f32"), out_dtype="f16",
        target=tw.Target("sm_90a", compute_units=7)).compile()
"""
    run = Machine(tmp_path / "run", TILEWRIGHT_RECORD="products.jsonl")
    assert run.run(program)["compiles"] == 3
    machine.tilewright("warm", "products.jsonl")
    assert machine.keys() == run.keys()


def test_many_processes_append_to_one_record(machine, tmp_path):
    program = """
for n in range(1, 101):
    tw.plan(tw.Spec((int(sys.argv[1]), 8), "f32"), tw.Spec((8, n), "f32"))
"""
    machine.environment["TILEWRIGHT_RECORD"] = "products.jsonl"
    processes = [machine.start("-c", PRELUDE + program, m) for m in range(1, 5)]
    assert [process.communicate() for process in processes] == [("", "")] * 4
    shapes = [
        json.loads(line)["out"][0]["shape"] for line in (tmp_path / "products.jsonl").read_text().splitlines()
    ]
    assert sorted(shapes) == [[m, n] for m in range(1, 5) for n in range(1, 101)]


def test_a_record_that_cannot_be_written_is_one_warning(machine):
    machine.environment["TILEWRIGHT_RECORD"] = "no/such/folder"
    program = 'for n in 1, 2: tw.plan(tw.Spec((8, 8), "f32"), tw.Spec((8, n), "f32"))'
    process = machine.start("-c", PRELUDE + program)
    assert process.communicate()[1].count("TILEWRIGHT_RECORD misses products") == 1
    assert process.returncode == 0


def test_tuning_is_kept_and_shows_progress_on_a_terminal(machine, tmp_path):
    table = saved(tmp_path / "list.csv", "name,m,n,k,c\nsmall,40,64,32,mxn\n")
    terminal, its_end = pty.openpty()
    process = machine.start(
        "-m", "tilewright", "warm", table.name, "--device", "cpu", "--tune", stderr=its_end
    )
    assert process.communicate()[0].endswith("1 product tuned\n")
    shown = os.read(terminal, 65536).decode()
    os.close(terminal)
    os.close(its_end)
    assert "compiling: 0/1" in shown
    assert "tuning list.csv, line 2 (small), candidate 1 of" in shown
    assert machine.tilewright("warm", table, "--target", "host", "--tune").endswith("0 products tuned\n")
    program = """
a, b, c = (np.ones(shape, np.float32) for shape in ((50, 32), (32, 64), (50, 64)))
assert (tw.gemm(a, b, c=c, tune=True) == 33).all()
"""
    stats = machine.run(program)
    assert (stats["compiles"], stats["launches"]) == (0, 1)


def test_a_cache_that_cannot_keep_the_kernels_is_an_error(machine, tmp_path):
    machine.environment["TILEWRIGHT_CACHE_MAX_SIZE"] = "1k"
    table = saved(tmp_path / "list.csv", "m,n,k\n8,8,8\n")
    assert "did not keep 1 of the 1 kernels" in machine.tilewright(
        "warm", table, "--target", "sm_80", status=1
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "gfx90a", "tune": True}, tw.DeviceError, "none here is gfx90a"),
        ({"target": "sm_80", "device": "cpu"}, tw.OptionError, "target is sm_80, but the device cpu"),
        ({"jobs": -1}, tw.OptionError, "jobs is -1"),
    ],
)
def test_options_that_cannot_be_met(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        tw.warm(saved(tmp_path / "list.csv", "m,n,k\n8,8,8\n"), **options)


@pytest.mark.parametrize(
    "call",
    ["tw.warm('list.csv', device='cpu')", "tw.gemm(*np.ones((2, 8, 8), np.float32))"],
    ids=["warm", "gemm"],
)
def test_ctrl_c_interrupts_the_wait_for_another_process(machine, tmp_path, call):
    saved(tmp_path / "list.csv", "m,n,k\n8,8,8\n")
    stuck = saved(tmp_path / "cxx", "#!/bin/sh\necho x >> runs\nexec sleep 600\n")
    stuck.chmod(0o755)
    machine.environment["TILEWRIGHT_CXX"] = str(stuck)
    holder = machine.start("-c", PRELUDE + call, start_new_session=True)
    try:
        while not (tmp_path / "runs").exists():
            assert holder.poll() is None
            time.sleep(0.01)
        alarm = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); print(flush=True)\n"
        waiter = machine.start("-c", PRELUDE + alarm + call)
        waiter.stdout.readline()
        time.sleep(0.3)
        waiter.send_signal(signal.SIGINT)
        assert waiter.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        assert (tmp_path / "runs").read_text() == "x\n"
    finally:
        os.killpg(holder.pid, signal.SIGKILL)
        holder.communicate()
