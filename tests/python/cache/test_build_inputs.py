"""A hit is what a compile would give now, whichever file or variable has changed."""

import shutil
import subprocess
from pathlib import Path

import pytest
from toolchains import kernel

import tilewright as tw

CALLS_G = 'extern "C" int g();\nextern "C" int value() { return g(); }'
INCBIN = """asm(".section .rodata\\ntable: .incbin \\"table.bin\\"\\n.text");
extern "C" __attribute__((visibility("hidden"))) const char table[];
extern "C" int value() { return table[0]; }"""
RETURNS_V = 'extern "C" int value() { return V; }'

needs = pytest.mark.toolchain


@pytest.fixture(autouse=True)
def _own_folder_and_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tw.settings, "cache_dir", tmp_path / "cache")


@pytest.fixture(scope="module")
def objects():
    """The bytes of an object whose function `g` returns 1, and of one that returns 2."""
    return {
        n: tw.build(f'extern "C" int g() {{ return {n}; }}', "c++", "object").read_bytes() for n in (1, 2)
    }


def write(name, contents, mode=0o644):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    path.chmod(mode)


def archive(name, contents):
    write("member.o", contents)
    Path(name).parent.mkdir(exist_ok=True)
    subprocess.run(["ar", "rcs", name, "member.o"], check=True)


def value_and_compiles(source, options=(), language="c++", target=None):
    before = tw.stats()["compiles"]
    with tw.load_library(source, language, target, options) as library:
        return library.value(), tw.stats()["compiles"] - before


def assert_follows(change, source, options=(), *, kept=True, **where):
    """`change(n)` makes the source return n."""
    for n, compiles in (1, 1), (2, 1), (2, 0 if kept else 1):
        if compiles:
            change(n)
        assert value_and_compiles(source, options, **where) == (n, compiles)


@pytest.mark.parametrize("option", ["g.o", "-Wl,g.o", "@options", "-Wl,@options", "script.ld"])
def test_an_object_is_rebuilt(option, objects):
    write("options", "'g.o'")
    write("script.ld", "INPUT(g.o)")
    assert_follows(lambda n: write("g.o", objects[n]), CALLS_G, [option])


@pytest.mark.parametrize(
    ("language", "target"),
    [
        pytest.param("cuda", "sm_80", marks=[needs("nvcc"), pytest.mark.exhaustive]),
        pytest.param("sycl", "spir64", marks=[needs("dpcpp"), pytest.mark.exhaustive]),
        ("c++", "host"),
    ],
)
def test_an_archive_is_rebuilt(language, target, objects):
    options = ["-Lmy libraries" if language != "cuda" else "-Llib", "-lmine"]
    change = lambda n: archive(f"{options[0][2:]}/libmine.a", objects[n])  # noqa: E731
    assert_follows(change, CALLS_G, options, language=language, target=target)


def test_a_member_of_a_thin_archive_is_rebuilt(objects):
    write("parts/g.o", objects[1])
    subprocess.run(["ar", "rcsT", "libmine.a", "parts/g.o"], check=True)
    assert_follows(lambda n: write("parts/g.o", objects[n]), CALLS_G, ["-L.", "-lmine"])


@pytest.mark.parametrize("linker", ["gold", "lld", "mold"])
def test_other_linkers_list_their_inputs(linker, objects):
    if not shutil.which(f"ld.{linker}"):
        pytest.skip(f"no {linker}")
    assert_follows(
        lambda n: archive("lib/libmine.a", objects[n]), CALLS_G, ["-Llib", "-lmine", f"-fuse-ld={linker}"]
    )


@pytest.mark.parametrize("by", ["options", "variable"])
def test_a_new_library_shadows_an_old_one(by, objects, tmp_path, monkeypatch):
    folders = [tmp_path / "first", tmp_path / "second"]
    if by == "variable":
        monkeypatch.setenv("LIBRARY_PATH", ":".join(map(str, folders)))
    options = [f"-L{folder}" for folder in folders if by == "options"] + ["-lmine"]
    assert_follows(lambda n: archive(folders[2 - n] / "libmine.a", objects[n]), CALLS_G, options)


def test_a_variable_leads_to_another_library(objects, tmp_path, monkeypatch):
    for n in 1, 2:
        archive(f"{n}/libmine.a", objects[n])
    assert_follows(lambda n: monkeypatch.setenv("LIBRARY_PATH", f"{tmp_path}/{n}"), CALLS_G, ["-lmine"])


def test_a_relative_name_is_another_file_in_another_folder(objects, tmp_path, monkeypatch):
    for n in 1, 2:
        archive(f"{n}/libmine.a", objects[n])
    assert_follows(lambda n: monkeypatch.chdir(tmp_path / str(n)), CALLS_G, ["-L.", "-lmine"])


def test_a_program_in_memory_is_checked_too(objects):
    binaries = []
    for n in 1, 2, 2:
        archive("libmine.a", objects[n])
        binaries.append(tw.compile(CALLS_G, "c++", options=["-L.", "-lmine"]).binary)
    assert binaries[0] != binaries[1] == binaries[2]


def test_a_bundle_serves_without_the_object_but_not_beside_another(objects, monkeypatch):
    write("g.o", objects[1])
    assert value_and_compiles(CALLS_G, ["g.o"]) == (1, 1)
    tw.cache.export_bundle("bundle")
    tw.cache.clear()
    tw.cache.import_bundle("bundle")
    monkeypatch.setattr(tw.settings, "no_compile", True)
    Path("g.o").unlink()
    assert value_and_compiles(CALLS_G, ["g.o"]) == (1, 0)
    write("g.o", objects[2])
    with pytest.raises(tw.CacheError, match=r"the input \./g\.o has changed"):
        value_and_compiles(CALLS_G, ["g.o"])


@pytest.mark.parametrize("folder", [".", "data"])
def test_the_assembler_includes_a_file(folder):
    assert_follows(lambda n: write(f"{folder}/table.bin", bytes([n])), INCBIN, ["-Idata"])


def test_the_middle_of_a_large_file_changes():
    source = INCBIN.replace("table[0]", "table[200000]")
    assert_follows(lambda n: write("table.bin", bytes(200000) + bytes([n]) + bytes(200000)), source)


def test_a_new_file_shadows_one_that_the_assembler_included():
    assert_follows(
        lambda n: write("data/table.bin" if n == 1 else "table.bin", bytes([n])), INCBIN, ["-Idata"]
    )


def test_what_no_tool_lists_is_not_kept(monkeypatch):
    write("g.cpp", '#include "v.h"\nextern "C" int g() { return V; }')
    assert_follows(lambda n: write("v.h", f"#define V {n}"), CALLS_G, ["g.cpp"], kept=False)
    assert value_and_compiles(RETURNS_V, ["-DV=sizeof(__TIME__)"]) == (9, 1)
    if shutil.which("clang++"):
        monkeypatch.setattr(tw.settings.cpu, "compiler", "clang++")
        assert_follows(lambda n: write("table.bin", bytes([n])), INCBIN, kept=False)
    assert tw.cache.list() == []


@pytest.mark.parametrize(
    ("option", "file", "text"),
    [
        (["@outer"], "inner", '-D"V={}"'),
        (["-include", "v.h"], "v.h", "#define V {}"),
        (["-imacros", "v.h"], "v.h", "#define V {}"),
        (["-specs=specs"], "specs", "*cpp:\n+ -DV={}\n"),
    ],
    ids=["options", "include", "imacros", "specs"],
)
def test_a_file_that_an_option_names(option, file, text):
    write("outer", "-O1 @inner")
    assert_follows(lambda n: write(file, text.format(n)), RETURNS_V, option)


def test_a_file_of_options_that_names_itself():
    write("options", "@options")
    with pytest.raises(tw.OptionError, match="name itself"):
        tw.compile("", "c++", options=["@options"])


def test_a_new_header_shadows_one_in_a_forwarded_folder():
    options = ["-Wp,-I2", "-Wp,-I1"]
    assert_follows(lambda n: write(f"{n}/v.h", f"#define V {n}"), f"#include <v.h>\n{RETURNS_V}", options)


@pytest.mark.parametrize(
    ("options", "name", "expected"),
    [
        ("-I1 -iquote 2", '"v.h"', 2),
        ("-iquote 2 -I1", "<v.h>", 1),
        ("-idirafter 1 -isystem 2", "<v.h>", 2),
        ("-isystem 1 -I2", "<v.h>", 2),
    ],
)
@pytest.mark.parametrize(
    ("language", "target"),
    [
        ("c++", "host"),
        pytest.param("cuda", "sm_80", marks=needs("nvrtc")),
        pytest.param("hip", "gfx942", marks=[needs("hiprtc"), pytest.mark.exhaustive]),
        pytest.param("sycl", "spir64", marks=[needs("dpcpp"), pytest.mark.exhaustive]),
    ],
)
def test_folders_are_searched_as_gcc_does(options, name, expected, language, target):
    for n in 1, 2:
        write(f"{n}/v.h", f"#define V {n}")
    source = kernel(language, f"static_assert(V == {expected});", before=f"#include {name}")
    assert tw.compile(source, language, target, options.split()).binary


@needs("nvcc")
def test_nvcc_passes_a_quoted_folder_on():
    for n, folder in (1, "other"), (2, "a b,c"):
        write(f"{folder}/v.h", f"#define V {n}")
    source = '#include "v.h"\nstatic_assert(V == 2);'
    assert tw.build(source, "cuda", "object", "sm_80", ["-Iother", "-iquote", "a b,c"]).exists()


def test_the_same_folders_with_another_meaning_are_a_miss(monkeypatch):
    for n in 1, 2:
        write(f"{n}/v.h", f"#define V {n}")
    source = f"#include <v.h>\n{RETURNS_V}"
    assert value_and_compiles(source, ["-I1", "-I2"]) == (1, 1)
    assert value_and_compiles(source, ["-iquote", "1", "-I2"]) == (2, 1)
    monkeypatch.setenv("CPATH", "2")
    assert value_and_compiles(source, ["-isystem", "1"])[0] == 2


def test_a_folders_name_counts_if_it_is_in_the_binary():
    for folder in "first", "second":
        write(f"{folder}/v.h", "char name[] = __FILE__;")
        assert f"{folder}/v.h".encode() in tw.compile("#include <v.h>", "c++", include_dirs=[folder]).binary


def test_a_last_folder_does_not_shadow_the_compilers_own():
    write("last/stddef.h", "#error")
    assert value_and_compiles(f"#include <stddef.h>\n{RETURNS_V}", ["-idirafter", "last", "-DV=1"]) == (1, 1)


@pytest.mark.parametrize(
    ("command", "changing"),
    [
        ("{here}/inner", "inner"),
        ('"$(dirname "$0")/inner"', "inner"),
        ("c++ $(cat {here}/flags)", "flags"),
        ("c++ ${{MY_FLAGS}}", "MY_FLAGS"),
    ],
)
def test_what_is_behind_a_wrapper(command, changing, tmp_path, monkeypatch):
    def change(n):
        if changing == "MY_FLAGS":
            return monkeypatch.setenv(changing, f"-DV={n}")
        return write(
            changing, f'#!/bin/sh\nexec c++ -DV={n} "$@"' if changing == "inner" else f"-DV={n}", 0o755
        )

    write("outer", f'#!/bin/sh\necho >> {tmp_path}/log\nexec {command.format(here=tmp_path)} "$@"', 0o755)
    monkeypatch.setattr(tw.settings.cpu, "compiler", tmp_path / "outer")
    assert_follows(change, RETURNS_V)


@pytest.mark.parametrize(
    ("language", "target", "variable"),
    [
        pytest.param("cuda", "sm_80", "NVRTC_APPEND_FLAGS", marks=needs("nvrtc")),
        pytest.param("hip", "gfx942", "HIPRTC_COMPILE_OPTIONS_APPEND", marks=needs("hiprtc")),
        pytest.param("sycl", "spir64", "__INTEL_POST_CFLAGS", marks=needs("dpcpp")),
    ],
)
def test_options_that_a_compiler_takes_from_the_environment(language, target, variable, monkeypatch):
    before = tw.stats()["compiles"]
    for n in 1, 2, 2:
        monkeypatch.setenv(variable, f"-DMINE={n}")
        tw.compile(kernel(language, "*x = 1;"), language, target)
    assert tw.stats()["compiles"] == before + 2
