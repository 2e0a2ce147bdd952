"""tw.build and tw.load_library."""

import ctypes
import gc
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from toolchains import BUILDS, end_without, with_each

import tilewright as tw

SOURCES = Path(__file__).parents[1] / "sources"
COUNTER = 'extern "C" int next() { static int count; return ++count; }'


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tw.settings, "cache_dir", tmp_path / "cache")
    return tmp_path / "cache"


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


def output_of_python(script, *arguments):
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@with_each(BUILDS)
def test_an_object_links_into_an_executable(language, target):
    part = tw.build("int seven() { return 7; }", language, "object", target)
    program = tw.build(
        "int seven(); int main() { return seven(); }", language, "executable", target, [str(part)]
    )
    assert subprocess.run([program], env={}).returncode == 7


@with_each(BUILDS)
def test_the_common_settings_reach_every_build(language, target, monkeypatch):
    for name, value in [("optimization_level", 1), ("debug_info", True), ("fast_math", True)]:
        monkeypatch.setattr(tw.settings, name, value)
    with pytest.raises(tw.CompileError) as caught:
        tw.build("#error", language, target=target)
    flags = set(caught.value.command.split())
    assert {"-O1", "-g"} <= flags
    assert {"--use_fast_math", "-fassociative-math"} & flags
    with tw.load_library(COUNTER, language, target) as library:
        assert library.next() == 1
        assert sys.float_info.min / 2 > 0  # Subnormal numbers are not flushed.


@with_each(BUILDS)
def test_a_build_knows_the_headers_that_only_its_compiler_sees(language, target, tmp_path):
    header = tmp_path / "value.h"
    source = f"#define TEXT(x) #x\n#define PATH(x) TEXT(x)\n#include PATH({header})"
    paths = set()
    for value in 1, 2, 1:
        header.write_text(f"int value = {value};")
        paths.add(tw.build(source, language, "object", target))
    assert len(paths) == 2
    assert all(path.is_relative_to(tw.settings.cache_dir) for path in paths)


def test_the_path_is_the_same_in_another_process_that_cannot_compile():
    script = (
        "import sys, tilewright as tw; tw.settings.no_compile = True; print(tw.build(sys.argv[1], 'c++'))"
    )
    path = tw.build(COUNTER, "c++")
    assert path.is_relative_to(tw.settings.cache_dir)
    assert output_of_python(script, COUNTER) == str(path)


def test_a_changed_header_gives_another_library_beside_the_first(tmp_path):
    def load(value):
        (tmp_path / "value.h").write_text(str(value))
        source = 'extern "C" int value() { return\n#include "value.h"\n; }'
        return tw.load_library(source, "c++", include_dirs=[tmp_path])

    one, two, again = map(load, [1, 2, 1])
    assert (one.value(), two.value()) == (1, 2)
    assert one.path == again.path != two.path


def test_a_damaged_or_missing_file_is_restored_with_no_compile(own_cache):
    path = tw.build(COUNTER, "c++")
    whole, compiles = path.read_bytes(), tw.stats()["compiles"]
    for harm in path.unlink, lambda: path.write_bytes(whole[::-1]), lambda: path.chmod(0o777):
        harm()
        assert tw.build(COUNTER, "c++") == path
        assert path.read_bytes() == whole
        assert not path.stat().st_mode & 0o022
    assert tw.stats()["compiles"] == compiles


def test_files_count_toward_the_limit_and_leave_with_their_entries(own_cache, monkeypatch):
    monkeypatch.setattr(tw.settings, "cache_max_size", 100_000)
    paths = [tw.build(COUNTER, "c++", options=[f"-DBUILD={number}"]) for number in range(6)]
    assert paths[-1].exists()
    assert not paths[0].exists()
    assert sum(path.stat().st_size for path in own_cache.glob("entries/*/*/*")) <= 100_000
    tw.cache.clear()
    assert not list(own_cache.glob("entries/*/*/*"))


def test_a_cache_with_no_room_still_gives_a_library(own_cache, monkeypatch):
    monkeypatch.setattr(tw.settings, "cache_max_size", 100)
    with tw.load_library(COUNTER, "c++") as library:
        assert library.next() == 1
        assert not library.path.is_relative_to(own_cache)


def test_a_library_travels_in_a_bundle(own_cache, tmp_path, monkeypatch):
    tw.build(COUNTER, "c++")
    tw.cache.export_bundle(tmp_path / "bundle")
    tw.cache.clear()
    monkeypatch.setattr(tw.settings.cpu, "compiler", tmp_path / "absent")
    for _ in range(2):
        tw.cache.import_bundle(tmp_path / "bundle")
        assert tw.load_library(COUNTER, "c++").next() == 1


def test_closing_unloads_may_be_repeated_and_stops_calls():
    with tw.load_library(COUNTER, "c++") as library:
        function = library.next
        assert [function(), library["next"]()] == [1, 2]
        assert is_mapped(library.path)
    assert library.closed
    assert not is_mapped(library.path)
    library.close()
    for use in function, lambda: library.next:
        with pytest.raises(tw.Error, match="closed"):
            use()


def test_a_function_keeps_its_library_and_its_types():
    library = tw.load_library('extern "C" double half(double x) { return x / 2; }', "c++")
    library.half.argtypes, library.half.restype = [ctypes.c_double], ctypes.c_double
    assert not hasattr(library, "malloc")
    path, half = library.path, library.half
    del library
    gc.collect()
    assert half(3) == 1.5
    del half
    assert not is_mapped(path)


def test_closing_during_a_call_waits_for_its_end():
    library = tw.load_library('extern "C" int call(void (*back)()) { back(); return 5; }', "c++")

    def close_from_another_thread():
        thread = threading.Thread(target=library.close)
        thread.start()
        thread.join()

    assert library.call(ctypes.CFUNCTYPE(None)(close_from_another_thread)) == 5
    assert not is_mapped(library.path)


def test_openmp_outlives_its_library():
    source = """extern "C" int count() {
      int n = 0;
      #pragma omp parallel num_threads(2) reduction(+ : n)
      ++n;
      return n;
    }"""
    script = """if True:
        import sys, tilewright as tw
        for _ in range(20):
            with tw.load_library(sys.argv[1], "c++", options=["-fopenmp"]) as library:
                print(library.count())"""
    assert output_of_python(script, source).split() == ["2"] * 20


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"kind": "dll"}, tw.OptionError, "kind is 'dll'"),
        ({"language": "hip"}, tw.OptionError, "language is 'hip'"),
        ({"options": "-O2"}, tw.OptionError, "options"),
        ({"language": "sycl", "target": "gfx942"}, tw.TargetError, "with its host code"),
        ({"source": "TW_REQUIRE(wgmma);"}, tw.TargetError, "wgmma"),
        ({"source": "int f(); int main() { return f(); }", "kind": "executable"}, tw.CompileError, r"f\(\)"),
    ],
)
def test_refusals(arguments, error, text):
    with pytest.raises(error, match=text):
        tw.build(**{"source": "", "language": "c++"} | arguments)


def test_an_undefined_symbol_is_named():
    with pytest.raises(tw.CompileError, match="nowhere"):
        tw.load_library("int nowhere(); int f() { return nowhere(); }", "c++")


def test_the_cutlass_folder_is_one_setting(tmp_path, monkeypatch):
    source = '#include <cutlass/cutlass.h>\nextern "C" int mark() { return MARK; }'
    monkeypatch.setattr(tw.settings, "cutlass_dir", tmp_path)
    with pytest.raises(tw.OptionError, match="TILEWRIGHT_CUTLASS_DIR"):
        tw.build(source, "c++")
    (tmp_path / "include/cutlass").mkdir(parents=True)
    for mark in 1, 2:
        (tmp_path / "include/cutlass/cutlass.h").write_text(f"#define MARK {mark}")
        assert tw.load_library(source, "c++").mark() == mark


@pytest.mark.sycl
def test_a_sycl_library_runs_on_the_cpu_device():
    source = """
    #include <sycl/sycl.hpp>
    extern "C" void square(float* x, int count) {
      sycl::queue queue{sycl::cpu_selector_v};
      sycl::buffer buffer{x, sycl::range<1>(count)};
      queue.submit([&](sycl::handler& handler) {
        sycl::accessor values{buffer, handler};
        handler.parallel_for(buffer.get_range(), [=](sycl::id<1> i) { values[i] *= values[i]; });
      });
    }"""
    # In a process that has no other use for libsycl, and that must end well.
    script = """if True:
        import sys, numpy as np, tilewright as tw
        x = np.arange(4, dtype=np.float32)
        for _ in range(2):
            with tw.load_library(sys.argv[1], target="spir64") as library:
                library.square(x.ctypes, x.size)
        print(x.tolist())"""
    assert output_of_python(script, source) == "[0.0, 1.0, 16.0, 81.0]"


@pytest.mark.parametrize(
    ("file", "language", "target", "device_code"),
    [
        pytest.param("cutlass_gemm.cu", "cuda", "sm_80", b".nv_fatbin", marks=pytest.mark.toolchain("nvcc")),
        pytest.param(
            "sycl_tla_gemm.sycl",
            "sycl",
            "pvc",
            b"dpas",
            marks=[pytest.mark.toolchain("dpcpp"), pytest.mark.exhaustive],
        ),
    ],
)
def test_a_gemm_from_a_vendors_templates(file, language, target, device_code):
    source = (SOURCES / file).read_text()
    try:
        library = tw.load_library(source, language, target)
    except tw.CompileError as error:
        if "TILEWRIGHT_CUTLASS_DIR" not in str(error):
            raise
        end_without(str(error).splitlines()[-1])
    with library:
        assert (library.accepts(256, 256, 256), library.accepts(256, 256, 255)) == (1, 0)
        assert callable(library.multiply)
        assert device_code in library.path.read_bytes()
    compiles = tw.stats()["compiles"]
    assert tw.build(source, language, target=target) == library.path
    assert tw.stats()["compiles"] == compiles
