"""Runs the examples of the README and docs/, and follows their links.

A page's Python blocks run in order and share their names, starting with `np` and `tw`. Its shell blocks run
if they use the `tilewright` command, and not `./dev`. A block that needs more than a processor and a C++
compiler says so in its first line, with a comment from NEEDS.
"""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from toolchains import kernel

import tilewright as tw

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS = {
    "": [],
    "an NVIDIA GPU": [pytest.mark.gpu],
    "DPC++": [pytest.mark.sycl],
    "DPC++ and dpctl": [
        pytest.mark.sycl,
        pytest.mark.skipif(not importlib.util.find_spec("dpctl"), reason="dpctl is not installed"),
    ],
    "DPC++ and ROCm": [pytest.mark.toolchain("dpcpp-amd")],
    "nvcc": [pytest.mark.toolchain("nvcc")],
}


def blocks(page, language):
    """Each block's need, and its text after enough blank lines that errors give the page's line numbers."""
    text = page.read_text()
    for block in re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        need = re.match(r"# Needs (.*)\.\n", block[1])
        yield need[1] if need else "", "\n" * text.count("\n", 0, block.start(1)) + block[1]


def case(page, need, *values):
    return pytest.param(*values, id=f"{page.stem} {need}".strip(), marks=NEEDS[need])


def python_cases():
    for page in PAGES:
        for need in dict.fromkeys(need for need, _ in blocks(page, "python")):
            yield case(page, need, page, [code for own, code in blocks(page, "python") if own in ("", need)])


def shell_cases():
    for page in PAGES:
        for need, script in blocks(page, "sh"):
            if re.search("^tilewright ", script, re.MULTILINE) and "./dev" not in script:
                yield case(page, need, script)


@pytest.mark.toolchain("nvrtc")
@pytest.mark.parametrize(("page", "codes"), list(python_cases()))
def test_python(page, codes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "tw": tw}
    for code in codes:
        exec(compile(code, page, "exec"), names)


@pytest.mark.toolchain("nvrtc")
@pytest.mark.parametrize("script", list(shell_cases()))
def test_shell(script, tmp_path):
    """The files are those that a reader would bring."""
    for name, shape in ("X", (5, 8)), ("W", (8, 12)), ("bias", (12,)):
        np.save(tmp_path / name, np.ones(shape, np.float32))
    files = {
        "shapes.csv": "m,n,k,dtype\n16,64,64,f16\n",
        "serve.py": "import tilewright as tw\n"
        "tw.plan(tw.Spec((16, 64), 'f16'), tw.Spec((64, 64), 'f16'), target='sm_90a').compile()\n",
        "scale.cu": kernel("cuda", "*x *= 2;"),
        "scale.cpp": kernel("sycl", "*x *= STEPS;"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    subprocess.run(["sh", "-ex", "-c", script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings]
