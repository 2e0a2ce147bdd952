"""Reading the lists and records that `warm` and `bench` take."""

import threading

import numpy as np
import pytest

import tilewright as tw
from tilewright._core import read_list


def shapes(path):
    return [call["out"][0].shape for _, call in read_list(path)]


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setattr(tw.settings, "record", tmp_path / "record")
    return tmp_path / "record"


def plan(n):
    tw.plan(tw.Spec((8, 8), "f32"), tw.Spec((8, n), "f32"))


def test_many_threads_record_one_line(record):
    ones = np.ones((64, 64), "f4")
    for index in range(300):
        thread = threading.Thread(target=tw.gemm, args=(ones[: 33 + index % 32], ones))
        thread.start()
        thread.join()
    assert record.read_text().count("\n") == 1


def test_a_record_that_was_moved_away_starts_again(record):
    plan(3)
    record.unlink()
    plan(3)
    assert shapes(record) == [(8, 3)]


def test_a_torn_line_is_skipped_wherever_it_ends(record, capfd):
    plan(1)
    whole = record.read_bytes()
    for length in range(1, len(whole) - 1, 7):
        record.write_bytes(whole + whole[:length])
        assert shapes(record) == [(8, 1)]
        assert "line 2: skipping a product whose line ends early" in capfd.readouterr().err
    plan(2)
    assert shapes(record) == [(8, 1), (8, 2)]
    record.write_bytes(whole[:100] + record.read_bytes() + bytes(50))
    assert shapes(record) == [(8, 1), (8, 2)]


@pytest.mark.parametrize(
    ("cell", "size"),
    [
        *((f"4{mark}096", 4096) for mark in [",", ".", "'", " ", "\u00a0", "\u2009", "\u202f", "\u2019"]),
        ("32,000", 32000),
        ("1.024.000", 1024000),
        ("4,096.00", 4096),
        ("4.096,0", 4096),
        ("4096.000", 4096),
        *((cell, None) for cell in ["32.000", "4,09", "40 96", "4096,000", "1,024.096", "0.096", "4,096.5"]),
    ],
)
def test_sizes_as_spreadsheets_save_them(tmp_path, cell, size):
    (table := tmp_path / "list.csv").write_text(f'm,n,k\n8,"{cell}",8\n')
    if size is None:
        with pytest.raises(tw.OptionError, match="line 2: n is"):
            read_list(table)
    else:
        assert shapes(table) == [(8, size)]


def test_a_list_that_is_too_large_is_refused(tmp_path):
    with (table := tmp_path / "list.csv").open("w") as file:
        file.truncate(3 << 30)
    with pytest.raises(tw.OptionError, match="expected a table of at most 4 MiB"):
        tw.warm(table)
    table.write_text("m,n,k," + ",".join(f"c{index}" for index in range(100_000)) + "\n1,2,3\n")
    with pytest.raises(tw.OptionError, match="100003 columns; expected at most 16384"):
        tw.warm(table)
