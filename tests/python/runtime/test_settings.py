"""A value outside a setting's range is refused, and changes nothing."""

import math

import pytest

import tilewright as tw


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cpu.threads", [-1, 100_000, 2**40]),
        ("optimization_level", [-1, 4]),
        ("compile_timeout_seconds", [0, -1, math.nan]),
        ("remote_timeout_seconds", [0, math.nan, math.inf]),
        ("cache_max_size", [-1, "1e30", "nan", 2**70]),
        ("memory_cache_size", [-1, "5X"]),
        ("cache_dir", ["", None, "a\0b"]),
        ("log", ["loud"]),
    ],
)
def test_a_value_out_of_range(name, values):
    section, _, field = name.rpartition(".")
    before = repr(tw.settings)
    for value in values:
        with pytest.raises(tw.OptionError):
            setattr(getattr(tw.settings, section) if section else tw.settings, field, value)
    assert repr(tw.settings) == before
