"""A wheel built from the sdist, in a fresh environment. `./dev package` runs this."""

import json
import os
import re
import socket
import sys

import pytest
from commands import ROOT, output


@pytest.fixture(scope="module")
def venv(bare_environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, ROOT)
    output(sys.executable, "-m", "venv", folder / "venv")
    pip = [folder / "venv/bin/python", "-m", "pip"]
    jobs = {"CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0)))}
    [sdist] = folder.glob("*.tar.gz")
    quicker = "--config-settings=cmake.define.CMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG"
    output(*pip, "wheel", "--no-deps", quicker, sdist, cwd=folder, env=bare_environment | jobs)
    [wheel] = folder.glob("*.whl")
    output(*pip, "install", "--no-compile", f"{wheel}[redis]", cwd=folder, env=bare_environment)
    return folder / "venv"


def test_the_readmes_example_runs(venv, stranger):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert stranger(venv / "bin/python", "-c", f"{example}\nprint(y.shape, y.min(), y.max())") == (
        "(512, 3072) 769.0 769.0\n"
    )


def test_the_command_runs(venv, stranger):
    assert "cpu" in stranger(venv / "bin/tilewright", "devices")


def test_it_links_only_to_the_systems_own_libraries(venv):
    [module] = venv.glob("lib/*/site-packages/tilewright/_core*.so")
    dynamic = output("readelf", "--dynamic", module)
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([\w+]+)", dynamic))
    assert {"c"} <= needed <= {"c", "m", "dl", "pthread", "ld", "gcc_s", "stdc++", "crypto"}
    assert "PATH" not in dynamic


def test_it_holds_the_whole_package_and_nothing_else(venv, stranger):
    program = """
import importlib.metadata, json
package = importlib.metadata.distribution("tilewright")
print(json.dumps([list(map(str, package.files)), package.metadata.get_all("Provides-Extra")]))
"""
    files, extras = json.loads(stranger(venv / "bin/python", "-c", program))
    assert sorted(extras) == ["cuda", "plot", "redis", "torch"]
    sources = [path for path in ROOT.glob("python/tilewright/**/*") if path.is_file()]
    plain = {name for name in files if not re.search(r"dist-info/|bin/tilewright$|/_core\..*so$", name)}
    assert plain == {str(path.relative_to(ROOT / "python")) for path in sources if path.suffix != ".pyc"}


def test_a_type_checker_sees_the_stubs(venv, stranger):
    program = "import tilewright as tw; reveal_type(tw.Target('sm_90a').arch)"
    found = stranger(sys.executable, "-m", "mypy", "--python-executable", venv / "bin/python", "-c", program)
    assert re.search(r'Revealed type is "(builtins\.)?str"', found)


def test_the_redis_extra_brings_a_client(venv, stranger):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"redis://127.0.0.1:{closed.getsockname()[1]}"
        program = """
import tilewright as tw
tw.settings.remote_timeout_seconds = 60
tw.compile("int number;", "c++")
"""
        log = stranger(
            venv / "bin/python", "-c", program, TILEWRIGHT_REMOTE_CACHE=url, TILEWRIGHT_REMOTE_SECRET="s"
        )
    assert "Connection refused" in log
