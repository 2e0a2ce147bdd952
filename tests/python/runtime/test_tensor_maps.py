import re

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw


def raw(element="f16", shape=(4, 4, 128), strides=(4096, 1024), address=0):
    return tw.RawTensor(address, element, shape, strides)


def tiled(array, **options):
    return tw.TensorMap.tiled(array, **({"box": (1, 1, 16)} | options))


def im2col(array, **options):
    usual = {"lower": (0,), "upper": (0,), "channels": 16, "pixels": 8}
    return tw.TensorMap.im2col(array, **(usual | options))


def image(rank):
    return tw.Spec((2,) * (rank - 1) + (16,), "f16")


def refused(text):
    return pytest.raises(tw.TensorMapError, match=".*".join(map(re.escape, text.split("..."))))


WIDE = {"interleave": 32, "swizzle": 32}


@pytest.mark.parametrize("make", [tiled, im2col])
@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (raw(shape=(1,) * 6), {}, "rank 6...to 5"),
        (raw(address=8), {}, "only 8 bytes...multiple of 16"),
        (raw(address=16), WIDE, "only 16 bytes...32 with the 32-byte interleave"),
        (tw.Spec((4, 4, 16), "f16"), WIDE, "only 16 bytes"),
        (raw("u4_align16", address=16), {}, "only 16 bytes...32 for u4_align16"),
        (raw(shape=(4, 0, 8)), {}, "axis 1 has extent 0"),
        (raw(shape=(2**32 + 1, 4, 8)), {}, "4294967297...2^32"),
        (raw("u6_align16", (4, 4, 64)), {}, "extent 64...multiple of 128"),
        (raw("u4_align8", (4, 4, 63)), {}, "extent 63...multiple of 2"),
        (raw(strides=(4096,)), {}, "(4096,)...2 strides"),
        (raw(strides=(4096, 264)), {}, "264-byte stride...multiple of 16"),
        (raw(strides=(4096, 272)), WIDE, "272-byte stride...multiple of 32"),
        (raw("u6_align16", strides=(4096, 272)), {}, "272-byte stride...multiple of 32"),
        (raw(strides=(2**40, 256)), {}, "1099511627776-byte stride...2^40"),
        (raw(strides=(-16, 256)), {}, "-16-byte stride...from 0"),
        (raw(strides=(4096, 240)), {}, "240-byte stride...256 bytes"),
        (raw(strides=(1008, 256)), {}, "1008-byte stride...1024 bytes"),
        (raw("u6_align16", strides=(4096, 64)), {}, "64-byte stride...96 bytes"),
        (tw.Spec((4, 8, 8), "f16", "col"), {}, "stride of 8...contiguous"),
        (raw(), {"element_strides": (1, 1)}, "(1, 1)...3 axes"),
        (raw(), {"element_strides": (1, 0, 1)}, "element stride of 0...1 to 8"),
        (raw(), {"element_strides": (9, 1, 1)}, "element stride of 9...1 to 8"),
        (raw(), {"interleave": 8}, "interleave is 8...16 or 32"),
        (raw(), {"interleave": 32, "swizzle": 64}, "swizzle is 64...needs 32"),
        (raw("u6_align16"), {"interleave": 16}, "interleave is 16...u6_align16"),
        (raw(), {"swizzle": 16}, "swizzle is 16"),
        (raw("f32"), {"swizzle": 32}, "64 bytes...32-byte swizzle"),
        (raw(), {"swizzle": 64, "swizzle_atom": "32"}, "swizzle is 64...needs 128"),
        (raw(), {"swizzle_atom": "8"}, "swizzle_atom is...8"),
        (raw("u6_align16"), {"swizzle": 64}, "swizzle is 64...0 or 128"),
        (raw("u6_align16"), {"swizzle": 128, "swizzle_atom": "32_flip_8"}, "flip...16, 32 or 64"),
        (raw("u4_align16"), {"swizzle": 128, "swizzle_atom": "64"}, "64 bytes...16 or 32"),
        (raw("u4_align16"), {}, "16 elements...exactly 128"),
        (raw(), {"l2_promotion": 32}, "l2_promotion is 32"),
        (raw("i64"), {"fill": "nan"}, "i64...floating"),
        (raw("u4_align8"), {"fill": "nan"}, "u4_align8...floating"),
        (raw(), {"fill": "one"}, "fill is...one"),
    ],
)
def test_a_rule_of_both_kinds(make, array, options, message):
    with refused(message):
        make(array, **options)


@pytest.mark.parametrize(
    ("make", "array", "options", "message"),
    [
        (tiled, raw(shape=(), strides=()), {}, "rank 0...1 to 5"),
        (tiled, image(2), {"box": (1, 8), "interleave": 16}, "rank 2...interleave needs 3"),
        (tiled, raw(), {"box": (8,)}, "box has rank 1"),
        (tiled, raw(), {"box": (0, 1, 8)}, "extent 0...1 to 256"),
        (tiled, raw(), {"box": (1, 257, 8)}, "extent 257...1 to 256"),
        (tiled, raw(), {"box": (1, 1, 12)}, "24 bytes...multiple of 16"),
        (tiled, raw(), {"box": (1, 1, 4), "interleave": 16}, "8 bytes...multiple of 16"),
        (tiled, raw("u4_align8"), {"box": (1, 1, 33)}, "16.5 bytes...multiple of 16"),
        (im2col, image(2), {}, "rank 2...3 to 5"),
        (im2col, image(4), {}, "lower is (0,)...2 offsets"),
        (im2col, image(3), {"lower": (-32769,)}, "-32769...-32768 to 32767"),
        (im2col, image(4), {"lower": (0, 0), "upper": (0, 128)}, "upper is (0, 128)...-128 to 127"),
        (im2col, image(5), {"lower": (0, -17, 0)}, "-17...-16 to 15"),
        (im2col, image(4), {"lower": (0, 1), "upper": (0, -1)}, "axis 2...lower 1 and upper -1...empty"),
        (im2col, raw(shape=(4, 4, 2)), {"upper": (-2,), "interleave": 16}, "axis 2 has extent 2...empty"),
        (im2col, raw(shape=(1, 2**31, 8)), {}, "extent 2147483648...less than 2^31"),
        (im2col, raw(shape=(1, 2**31 - 1, 8)), {"lower": (-1,)}, "lower -1...less than 2^31"),
        (im2col, raw(), {"channels": 0}, "channels is 0"),
        (im2col, raw(), {"channels": 257}, "channels is 257...256"),
        (im2col, raw(), {"channels": 4}, "channels covers 8 bytes...multiple of 16"),
        (im2col, raw(), {"pixels": 0}, "pixels is 0"),
        (im2col, raw(), {"pixels": 1025}, "pixels is 1025...1024"),
    ],
)
def test_a_rule_of_one_kind(make, array, options, message):
    with refused(message):
        make(array, **options)


@pytest.mark.parametrize(
    ("make", "array", "options"),
    [
        (tiled, raw(shape=(2**32, 4, 8), strides=(2**40 - 16, 16)), {"element_strides": (8, 8, 8)}),
        (tiled, raw(strides=(0, 16)), {"allow_overlap": True}),
        (tiled, raw(), {"box": (1, 1, 248), "interleave": 16, "swizzle": 32}),
        (tiled, tw.Spec((1, 1, 8), "f16", alignment=32), WIDE),
        (tiled, raw("u6_align16"), {"box": (1, 1, 128), "swizzle": 128, "swizzle_atom": "64"}),
        (im2col, image(3), {"lower": (-32768,), "upper": (32767,), "channels": 256, "pixels": 1024}),
        (im2col, raw(shape=(1, 2**31 - 3, 8)), {"lower": (-1,), "upper": (1,)}),
        (im2col, raw(shape=(4, 1, 8)), {"upper": (-7,), "interleave": 16}),
        (im2col, image(4), {"lower": (-128, 1), "upper": (127, 0), "fill": "nan"}),
        (im2col, image(5), {"lower": (-16, 0, 0), "upper": (15, 0, -1)}),
    ],
)
def test_the_limits_are_accepted(make, array, options):
    made = make(array, **options)
    assert made.array is array
    assert made.device is None


def test_an_array_meets_the_rules_before_its_device_is_asked():
    with refused("126-byte stride"):
        tw.TensorMap.tiled(np.ones((8, 63), ml_dtypes.bfloat16), box=(8, 64))
    with refused("cpu...lacks the tensor_map aspect"):
        tw.TensorMap.tiled(np.ones((8, 64), ml_dtypes.bfloat16), box=(8, 64))


def test_unknown_names_are_refused():
    with refused("'f8'...u8, u16"):
        raw("f8")
    with pytest.raises(tw.OptionError, match="swizle"):
        tiled(raw(), swizle=32)


def test_a_map_of_no_memory_has_no_bytes():
    with refused("describes no memory"):
        bytes(tiled(raw()))
