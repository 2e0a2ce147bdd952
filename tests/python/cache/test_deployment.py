"""A cache that is built on one machine and used on another."""

import json
import shutil
from pathlib import Path

import pytest
from machines import Machine, skip_unless_host_has

import tilewright as tw
from tilewright._cli import main

LIST = "m,n,k,layout,epilogue,args\n1..40,24,16,tn,relu(acc + b),b=n\n"
PROGRAM = """
for m in 1, 7, 40:
    x, w, b = (np.ones(shape, np.float32) for shape in ((m, 16), (24, 16), 24))
    assert (tw.gemm(x, w.T, epilogue="relu(acc + b)", args={"b": b}, device=sys.argv[1]) == 17).all()
"""


def with_bridge(machine):
    """Copies SYCL's bridge, which takes seconds to build, from this run's cache."""
    for entry in tw.cache.list():
        if "bridge" in entry["about"]:
            place = machine.cache / entry["path"].relative_to(tw.settings.cache_dir)
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(entry["path"], place)
    return machine


@pytest.fixture(scope="session")
def bundle(device, tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    (folder / "list.csv").write_text(LIST)
    builder = with_bridge(Machine(folder / "cache"))
    builder.tilewright("warm", folder / "list.csv", "--device", device)
    assert builder.tilewright("cache", "export", folder / "bundle").startswith(
        f"exported {len(builder.entries())} entr"
    )
    shutil.rmtree(builder.cache)
    return folder / "bundle"


def without_compilers(folder):
    absent = str(folder / "absent")
    return Machine(folder / "cache", PATH=absent, TILEWRIGHT_CXX=absent, TILEWRIGHT_DPCPP=absent)


def test_a_bundle_runs_where_there_is_no_compiler(device, bundle, tmp_path):
    server = without_compilers(tmp_path)
    server.tilewright("cache", "import", bundle)
    imported = server.entries()
    assert server.run(PROGRAM, device)["compiles"] == 0
    assert server.entries() == imported  # Nor did a driver build anything.
    assert all(entry["imported"] for entry in json.loads(server.tilewright("cache", "list", "--json")))


def test_a_miss_says_what_differed(device, bundle, tmp_path):
    server = Machine(tmp_path / "cache", TILEWRIGHT_NO_COMPILE="1")
    server.tilewright("cache", "import", bundle)
    (tmp_path / "list.csv").write_text(LIST)
    assert ": 0 compiled" in server.tilewright("warm", tmp_path / "list.csv", "--device", device)
    (tmp_path / "list.csv").write_text(LIST.replace("relu", "tanh"))
    message = server.tilewright("warm", tmp_path / "list.csv", "--device", device, status=1)
    assert "the source lines differ" in message
    assert "tanh" in message


@pytest.mark.parametrize(
    ("level", "aspect"),
    [
        ("x86-64-v1", "x86_64"),
        pytest.param("x86-64-v2", "sse4_2", marks=pytest.mark.exhaustive),
        pytest.param("x86-64-v3", "avx2", marks=pytest.mark.exhaustive),
        ("x86-64-v4", "avx512"),
    ],
)
def test_a_better_processor_runs_the_bundle_of_its_level(level, aspect, tmp_path):
    skip_unless_host_has(aspect)
    (tmp_path / "list.csv").write_text(LIST)
    builder, server = Machine(tmp_path / "build", TILEWRIGHT_CPU_LEVEL=level), without_compilers(tmp_path)
    builder.tilewright("warm", tmp_path / "list.csv", "--device", "cpu")
    builder.tilewright("cache", "export", tmp_path / "bundle")
    server.environment["TILEWRIGHT_CPU_LEVEL"] = level
    server.tilewright("cache", "import", tmp_path / "bundle")
    same_aspects = f"assert tw.Target('host').aspects == tw.Target('{level}').aspects"
    assert server.run(PROGRAM + same_aspects, "cpu")["compiles"] == 0


def test_an_unknown_level_is_named(tmp_path):
    skip_unless_host_has("x86_64")
    message = Machine(tmp_path, TILEWRIGHT_CPU_LEVEL="avx2").tilewright("devices", status=1)
    assert "TILEWRIGHT_CPU_LEVEL is 'avx2'" in message


def test_tuning_results_travel(tmp_path):
    (tmp_path / "list.csv").write_text("m,n,k\n8,24,16\n")
    builder, server = Machine(tmp_path / "build"), without_compilers(tmp_path)
    builder.tilewright("warm", tmp_path / "list.csv", "--device", "cpu", "--tune")
    builder.tilewright("cache", "export", tmp_path / "bundle")
    program = """
tw.cache.import_bundle(sys.argv[1])
a, b = np.ones((8, 16), np.float32), np.ones((16, 24), np.float32)
assert "the winner when tuned" in tw.plan(a, b).explain()
assert (tw.gemm(a, b, tune=True) == 16).all()
"""
    assert server.run(program, tmp_path / "bundle")["launches"] == 1


@pytest.mark.sycl
def test_the_sycl_runtimes_own_cache_changes_nothing(tmp_path):
    program = """
source = "#include <tilewright/sycl.hpp>\\nTW_SYCL_KERNEL void twice(float* x) { *x *= 2; }"
x = np.ones(1, np.float32)
tw.compile(source).kernel("twice", "sycl:cpu").launch(1, 1, x)
assert x[0] == 2
"""
    variables = {"SYCL_CACHE_PERSISTENT": "1", "SYCL_CACHE_DIR": str(tmp_path / "sycl")}
    machine = with_bridge(Machine(tmp_path / "cache", **variables))
    assert [machine.run(program)["compiles"] for _ in range(2)] == [1, 0]


def test_the_commands_that_show_and_tidy(tmp_path):
    machine = Machine(tmp_path / "cache")
    assert "0 entries" in machine.tilewright("cache", "stats")
    machine.run("for n in 1, 2, 3: tw.compile(f'int number = {n};', language='c++', target='host')")
    last = machine.tilewright("cache", "list").splitlines()[0]
    assert last.endswith("int number = 3;")
    assert "'int number = 3;' here" in machine.tilewright("cache", "why", last.split()[0])
    assert machine.tilewright("cache", "verify").startswith("no fault in 3 entries")
    machine.entries()[0].write_text("damaged")
    assert "1 entry is damaged" in machine.tilewright("cache", "verify", status=1)
    assert machine.tilewright("cache", "prune", "--max-size", "1G") == "removed 1 entry (7 B)\n"
    assert json.loads(machine.tilewright("cache", "stats", "--json"))["entries"] == 2
    assert "it is not a bundle" in machine.tilewright("cache", "import", __file__, status=1)
    assert machine.tilewright("cache", "clear").startswith("removed 2 entries")
    assert machine.entries() == []


def test_a_good_bundle_is_not_replaced_by_an_empty_or_partial_one(tmp_path, monkeypatch):
    bundle = tmp_path / "bundle"
    shutil.copy(Path(__file__).parents[2] / "stored/kernels.bundle", bundle)
    good = bundle.read_bytes()
    monkeypatch.setattr(tw.settings, "cache_dir", tmp_path / "cache")
    with pytest.raises(tw.CacheError, match=r"nothing to export: .* does not exist"):
        tw.cache.export_bundle(bundle)
    (tmp_path / "cache").mkdir(mode=0o755)
    assert main(["cache", "export", str(bundle)]) == 1
    tw.cache.import_bundle(bundle)
    tw.cache.list()[0]["path"].write_text("damaged")
    with pytest.raises(tw.CacheError, match=r"the old file is kept, because .* is damaged"):
        tw.cache.export_bundle(bundle)
    assert bundle.read_bytes() == good
    assert tw.cache.export_bundle(tmp_path / "new")["entries"] == 1
    assert {path.name for path in tmp_path.iterdir()} == {"bundle", "cache", "new"}
