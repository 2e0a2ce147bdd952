"""What release 0.1.0 stored, in tests/stored, is read whole."""

import ctypes
import hashlib
import re
from pathlib import Path

import numpy as np
import pytest
from machines import skip_unless_host_has

import tilewright as tw

STORED = Path(__file__).parents[2] / "stored"
OPTIONS = ["-s", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro"]  # They keep the binaries small.


def compile_answer(expression, before="", **keywords):
    source = f'{before}extern "C" int answer() {{ return {expression}; }}\n'
    return tw.compile(source, "c++", "x86-64-v1", options=OPTIONS, **keywords)


def answer_of(program, folder):
    path = folder / f"{program.key}.so"
    path.write_bytes(program.binary)
    return ctypes.CDLL(path).answer()


def fields_of(entry):
    rest, fields = entry.split(b"\n", 2)[2], {}
    while rest:
        head, _, rest = rest.partition(b"\n")
        label, size = head.decode().split()
        fields[label], rest = rest[: int(size)], rest[int(size) + 1 :]
    return fields


def body_of(fields):
    return b"".join(b"%s %d\n%s\n" % (label.encode(), len(value), value) for label, value in fields.items())


def put_in_cache(entry, name):
    key = fields_of(entry)["key"].decode()
    path = tw.settings.cache_dir / "entries" / key[:2] / key / f"{name}.entry"
    path.parent.mkdir(mode=0o755, parents=True)
    path.write_bytes(entry)
    path.chmod(0o644)


@pytest.fixture
def empty_machine(tmp_path, monkeypatch):
    """It has an empty cache and no compiler."""
    skip_unless_host_has("x86_64")
    monkeypatch.setattr(tw.settings, "cache_dir", tmp_path)
    monkeypatch.setattr(tw.settings.cpu, "compiler", tmp_path / "absent")


def test_a_cache_entry(empty_machine, tmp_path):
    entry = (STORED / "kernel.entry").read_bytes()
    put_in_cache(entry, "806bf92b4ccbf47d-d20498211fc9d23e")
    assert tw.cache.verify() == []
    [listed] = tw.cache.list()
    assert (listed["kind"], listed["target"], listed["outdated"]) == ("host", "cpu", False)
    program = compile_answer(1)
    assert (program.key, program.binary) == (listed["key"], fields_of(entry)["binary"])
    assert answer_of(program, tmp_path) == 1


def test_a_bundle(empty_machine, tmp_path):
    assert tw.cache.import_bundle(STORED / "kernels.bundle") == {"entries": 2, "bytes": 5425, "outdated": 0}
    (tmp_path / "answer.h").write_text("#define ANSWER 3\n")
    assert answer_of(compile_answer(2), tmp_path) == 2
    assert (
        answer_of(compile_answer("ANSWER", '#include "answer.h"\n', include_dirs=[tmp_path]), tmp_path) == 3
    )
    tw.cache.export_bundle(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (STORED / "kernels.bundle").read_bytes()


def test_a_program_file(empty_machine, tmp_path):
    program = tw.load(STORED / "kernel.program")
    assert [part.target for part in program.parts] == [tw.Target("x86-64-v1"), tw.Target("x86-64-v3")]
    assert answer_of(program.part_for("cpu"), tmp_path) == 4
    assert program.serialize() == (STORED / "kernel.program").read_bytes()


def test_a_remote_value(empty_machine, server, tmp_path, monkeypatch):
    name = "tilewright:1:5eac61a6ac0bd50e4e7c7d39ab124bb6e9f99b9dd37bd4d82d96645323f91768"
    server.set(name, (STORED / "kernel.remote").read_bytes())
    monkeypatch.setattr(tw.settings, "remote_secret", "fixture")
    monkeypatch.setattr(tw.settings, "remote_timeout_seconds", 60)
    monkeypatch.setattr(tw.settings, "remote_cache", server.url)
    assert answer_of(compile_answer(5), tmp_path) == 5


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def fused_layer(function):
    epilogue = {"epilogue": "relu(acc + bias) * s", "args": {"bias": ones(24), "s": 0.5}}
    return function(ones(16, 32), ones(24, 32).T, c=ones(16, 24), beta=0.5, **epilogue)


def test_a_tuning_result(empty_machine):
    """It is filed under this processor's model, and its winner is given sizes that are legal here."""
    untuned = fused_layer(tw.plan)
    assert "tuned" not in untuned.explain()
    winner = untuned.configs[-1]
    fields = fields_of((STORED / "tuning.entry").read_bytes())
    fields["identity"] = tw.Device("cpu").model.encode() + b"\n" + fields["identity"].partition(b"\n")[2]
    fields["bytes"] = re.sub(
        rb"(panel_vectors|vector_bytes)=\d+",
        lambda found: b"%s=%d" % (found[1], winner[found[1].decode()]),
        fields["bytes"],
    )
    inputs = {label: fields[label] for label in ("format", "record", "identity")}
    fields["key"] = hashlib.sha256(body_of(inputs)).hexdigest().encode()
    body = body_of(fields)
    put_in_cache(b"tilewright-entry 1\n%s\n%s" % (hashlib.sha256(body).hexdigest().encode(), body), "record")

    tuned = fused_layer(tw.plan)
    assert "the winner when tuned" in tuned.explain()
    assert tuned.config == winner


def test_a_record(monkeypatch):
    report = tw.warm(STORED / "products.jsonl", device="cpu")
    assert (report["products"], report["kernels"]) == (5, 5)
    monkeypatch.setattr(tw.settings, "no_compile", True)
    a8, b8 = ones(16, 32, dtype="i1"), ones(32, 24, dtype="i1")
    offsets, bias = np.array([6, 16], "i4"), {"bias": tw.per_group(ones(2, 24))}
    assert (fused_layer(tw.gemm) == 16.75).all()
    assert (tw.gemm(a8, b8, scale_a=ones(16, 1), scale_b=ones(24)) == 32).all()
    assert (tw.gemm(a8, b8) == 32).all()
    assert (
        tw.grouped_gemm(ones(16, 32), ones(2, 32, 24), offsets, epilogue="acc + bias", args=bias) == 33
    ).all()
    assert (tw.conv2d(ones(1, 4, 4, 4), ones(8, 4, 3, 3), padding=1)[..., 1:3, 1:3] == 36).all()
