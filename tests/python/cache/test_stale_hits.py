"""What changes while a process runs is not hidden by its caches."""

import numpy as np
import pytest
from machines import Machine

import tilewright as tw


def test_a_header_that_a_macro_names_by_its_whole_path(tmp_path):
    header = tmp_path / "config.h"
    for word in "before", "afterwards":
        header.write_text(f'char word[] = "{word}";')
        program = tw.compile("#include CONFIG", "c++", options=[f'-DCONFIG="{header}"'])
        assert word.encode() in program.binary


def test_a_setting_that_chooses_another_compiler(tmp_path, monkeypatch):
    for word in "before", "afterwards":
        compiler = tmp_path / word
        compiler.write_text(f"""#!/bin/sh\nexec c++ '-DWORD="{word}"' "$@"\n""")
        compiler.chmod(0o700)
        monkeypatch.setattr(tw.settings.cpu, "compiler", compiler)
        assert word.encode() in tw.compile("char word[] = WORD;", "c++").binary


@pytest.mark.toolchain("nvcc")
def test_flags_that_nvcc_takes_from_the_environment(monkeypatch):
    for word in "before", "afterwards":
        monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-DWORD=word_{word}")
        built = tw.build("int WORD = 1;", "cuda", kind="object", target="sm_80")
        assert f"word_{word}".encode() in built.read_bytes()


@pytest.mark.toolchain("nvrtc")
@pytest.mark.parametrize(
    ("include", "is_kept"),
    [
        ("#include HEADER(config)", True),
        ("#define which config\n#include HEADER(which)", False),
        ("#include HEADER(../folder/config)", False),
        ("#define QUOTE(name) #name\n#include QUOTE(folder/config)", False),
    ],
)
def test_a_header_whose_name_a_macro_builds_for_nvrtc(tmp_path, include, is_kept):
    (tmp_path / "folder").mkdir()
    source = f"#define HEADER(f) <folder/f>\n{include}"
    script = f"built = tw.compile({source!r}, 'cuda', 'sm_80', include_dirs=[{str(tmp_path)!r}])\n"
    compiles = []
    for word in "before", "afterwards", "afterwards":
        (tmp_path / "folder/config").write_text(f'extern "C" __global__ void {word}() {{}}')
        compiles.append(
            Machine(tmp_path / "cache").run(f"{script}assert b'{word}' in built.binary")["compiles"]
        )
    assert compiles == [1, 1, 0 if is_kept else 1]


@pytest.mark.parametrize(
    ("language", "target", "forwarder"),
    [
        ("c++", "host", "-Xpreprocessor"),
        pytest.param("cuda", "sm_80", "-Xcompiler", marks=pytest.mark.toolchain("nvcc")),
    ],
)
def test_a_folder_that_an_option_forwards(tmp_path, language, target, forwarder):
    source, options = "#include <config.h>\nint WORD = ONE;", [forwarder, f"-I{tmp_path}", "-DONE=1"]
    for word in "before", "afterwards":
        (tmp_path / "config.h").write_text(f"#define WORD word_{word}")
        built = tw.build(source, language, kind="object", target=target, options=options)
        assert f"word_{word}".encode() in built.read_bytes()


def test_a_product_that_has_run_takes_the_compiler_set_afterwards(tmp_path, monkeypatch):
    x = np.ones((4, 4), np.float32)
    plan = tw.plan(x, x)
    failing = tmp_path / "failing"
    failing.write_text("#!/bin/sh\necho error: the other compiler; exit 1\n")
    failing.chmod(0o700)
    for multiply in tw.gemm, plan:
        assert (multiply(x, x) == 4).all()
        with monkeypatch.context() as patch:
            patch.setattr(tw.settings.cpu, "compiler", failing)
            with pytest.raises(tw.CompileError, match="the other compiler"):
                multiply(x, x)
        disk_hits = tw.stats()["disk_hits"]
        assert (multiply(x, x) == 4).all()
        assert tw.stats()["disk_hits"] == disk_hits
