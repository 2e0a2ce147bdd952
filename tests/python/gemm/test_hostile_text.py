"""No name, path or option becomes device code or a shell command."""

import re
import shutil

import numpy as np
import pytest
from machines import Machine
from toolchains import BUILDS, COMPILES, kernel, with_each

import tilewright as tw

# Whether a shell finds it bare or in either kind of quotes, it makes the file "ran" in the working folder.
COMMANDS = "$(touch ran) `touch ran` ;touch ran; '; touch ran; ' \"; touch ran; \""
CODE = 'x */ ); } #error "injected'
A = np.ones((4, 8), np.float32)


@pytest.fixture(autouse=True)
def nothing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (tmp_path / "ran").exists()


def folder_with_header(folder):
    folder.mkdir()
    (folder / "value.h").write_text("#define VALUE 3\n")
    return folder


@with_each(COMPILES)
def test_a_compiler_gets_paths_and_options_whole(language, target, tmp_path):
    folder = folder_with_header(tmp_path / COMMANDS)
    text = COMMANDS.replace('"', "")
    check = f'#include "value.h"\nstatic_assert(sizeof(TEXT) == {len(text) + 1});'
    source = kernel(language, "x[0] = VALUE;", check)
    assert tw.compile(source, language, target, [f'-DTEXT="{text}"'], [folder]).binary


@with_each([way for way in BUILDS if way[0] != "nvcc"])
def test_a_build_gets_paths_and_options_whole(language, target, tmp_path):
    folder = folder_with_header(tmp_path / COMMANDS)
    source = '#include "value.h"\nextern "C" int value() { return VALUE; }'
    assert tw.load_library(source, language, target, [f"-L{folder}"], [folder]).value() == 3


@pytest.mark.toolchain("nvcc")
@pytest.mark.parametrize(
    "arguments",
    [
        {"options": ["-DA=$(touch ran)"]},
        {"options": ["-D", "A=`touch ran`"]},
        {"options": ['-DA=\\"; touch ran; #']},
        {"options": ["-Xcompiler=-O2;touch ran;"]},
        {"options": ["-Xcompiler", "-DA;touch ran;"]},
        {"options": ["--linker-options", "/x;touch ran;"]},
        {"options": ["-lm&touch ran&"]},
        {"options": ["-include", '/"; touch ran; "']},
        {"options": ["-ccbin", "/usr/bin/g++;touch ran;"]},
        {"include_dirs": ["$(touch ran)"]},
    ],
    ids=str,
)
def test_nvcc_is_refused_what_its_shell_would_act_on(arguments):
    with pytest.raises(tw.OptionError, match="to a shell"):
        tw.build("int number;", "cuda", target="sm_80", **arguments)


@pytest.mark.toolchain("nvcc")
def test_nvcc_takes_what_it_quotes(tmp_path):
    folder = folder_with_header(tmp_path / "(a copy); touch ran")
    source = '#include "value.h"\nextern "C" int value() { return TWICE(VALUE) + sizeof(TEXT); }'
    options = ["-DTWICE(x)=(x << 1)", '-DTEXT=";touch ran;"', f"-L{folder}"]
    assert tw.load_library(source, "cuda", "sm_80", options, [folder]).value() == 6 + 12


@pytest.mark.toolchain("nvcc")
def test_nvcc_is_refused_such_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder_with_header(tmp_path / "x;touch ran;")))
    with pytest.raises(tw.OptionError, match="to a shell"):
        tw.build("int number;", "cuda", target="sm_80")


def test_the_librarys_own_files_may_lie_anywhere(tmp_path):
    folder = folder_with_header(tmp_path / COMMANDS)
    (folder / "c++").symlink_to(shutil.which("c++"))
    (folder / "list.csv").write_text(f"name,m,n,k\n{CODE},4,4,8\n")
    paths = {"TMPDIR": folder, "TILEWRIGHT_CXX": folder / "c++", "TILEWRIGHT_RECORD": folder / "record"}
    machine = Machine(folder / "cache", **{name: str(path) for name, path in paths.items()})
    machine.tilewright("warm", folder / "list.csv", "--device", "cpu")
    [entry] = machine.entries()
    assert b"injected" not in entry.read_bytes()
    assert b"touch" not in entry.read_bytes().partition(b"\ncompiler ")[0]  # Its flags and source.
    assert machine.run("assert (tw.gemm(np.ones((4, 8), 'f4'), np.ones((8, 4), 'f4')) == 8).all()")[
        "disk_hits"
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"epilogue": f"acc {CODE}"},
        {"epilogue": f"cast(acc, '{CODE}')"},
        {"args": {CODE: 1.0}},
        {"args": {"s": CODE}},
        {"out_dtype": CODE},
        {"family": CODE},
        {"language": CODE},
        {"config": {CODE: 1}},
        {"config": {"tile_m": CODE}},
        {"target": f"gfx90a:xnack+:{CODE}"},
    ],
    ids=str,
)
def test_a_product_refuses_code_in_its_options(options):
    with pytest.raises(tw.Error):
        tw.plan(A, A.T, **options)


@with_each(COMPILES[:2])
@pytest.mark.parametrize("constants", [{f"steps={CODE}": 1}, {"steps": CODE}], ids=str)
def test_a_compile_refuses_code_in_its_constants(language, target, constants):
    source = kernel(
        language, "x[0] = steps();", "#include <tilewright/device.hpp>\nTW_CONSTANT(int, steps, 8);"
    )
    with pytest.raises((tw.OptionError, tw.DTypeError)):
        tw.compile(source, language, target, constants=constants)


def test_an_epilogues_comments_are_dropped_and_its_names_prefixed():
    epilogue = f"asm = acc + __LINE__  # {CODE}\nproduct = asm * asm\nproduct + TW_INLINE"
    options = {"epilogue": epilogue, "args": {"__LINE__": 2.0, "TW_INLINE": 1.0}}
    source = tw.plan(A, A.T, **options).source
    assert not re.search(r"injected|\basm\b|\b__LINE__", source)
    assert (tw.gemm(A, A.T, **options) == 101).all()
