"""Our verdict on random tensor maps, beside that of the driver called directly."""

import collections
import ctypes
import random

import tilewright as tw

# In the driver's order.
BITS = {"u8": 8, "u16": 16, "u32": 32, "i32": 32, "u64": 64, "i64": 64, "f16": 16, "f32": 32, "f64": 64}
BITS |= {"bf16": 16, "f32_ftz": 32, "tf32": 32, "tf32_ftz": 32, "u4_align8": 4, "u4_align16": 4}
BITS |= {"u6_align16": 6}
SWIZZLES = [(0, "16"), (32, "16"), (64, "16"), (128, "16"), (128, "32"), (128, "32_flip_8"), (128, "64")]


def draw(rng, base):
    """Each value is mostly a usual one, and now and then at or past a limit."""

    def pick(usual, rare):
        return rng.choice(rare if rng.random() < 0.04 else usual)

    is_tiled = rng.random() < 0.5
    rank = pick(range(1 if is_tiled else 3, 6), [1, 2, 6])
    element = pick(list(BITS)[:13], list(BITS)[13:])
    shape = [pick([1, 2, 7, 64, 128, 300], [0, 2**31 - 2, 2**31, 2**32, 2**32 + 1]) for _ in range(rank)]
    strides, span = [], shape[-1] * BITS[element] // 8
    for extent in reversed(shape[:-1]):
        fitting = min(-(-span // 32) * 32, 2**41)
        strides.insert(
            0, pick([fitting, fitting + 16, fitting + 64], [0, 16, fitting + 8, 2**40 - 16, 2**40])
        )
        span = strides[0] * extent
    swizzle, atom = pick(SWIZZLES[:4], SWIZZLES[4:])
    options = {
        "swizzle": swizzle,
        "swizzle_atom": atom,
        "interleave": rng.choice([0, 0, 0, 0, 16, 32]),
        "l2_promotion": rng.choice([0, 64, 128, 256]),
        "fill": rng.choice(["zero", "zero", "nan"]),
        "element_strides": [pick([1, 1, 2, 8], [0, 9]) for _ in shape],
        "allow_overlap": rng.random() < 0.5,
    }
    row = pick([4, 8, 16, 32, 64, 128], [0, 1, 12, 256, 257])
    if is_tiled:
        options["box"] = [*(pick([1, 2, 3, 8], [0, 256, 257]) for _ in strides), row]
    else:
        limit = {3: 32768, 4: 128}.get(rank, 16)
        for corner in "lower", "upper":
            options[corner] = [
                pick([-2, -1, 0, 1], [-limit - 1, -limit, limit - 1, limit]) for _ in shape[2:]
            ]
        options |= {"channels": row, "pixels": pick([1, 32, 100, 128], [0, 1024, 1025])}
    return (base + pick([0, 16, 32, 256], [1, 8]), element, shape, strides), options


def driver_accepts(driver, array, options):
    def innermost_first(kind, values):
        return (kind * 8)(*reversed(values))

    address, element, shape, strides = array
    if "box" in options:
        encode, own = driver.cuTensorMapEncodeTiled, [innermost_first(ctypes.c_uint32, options["box"])]
    else:
        corners = [innermost_first(ctypes.c_int, options[corner]) for corner in ("lower", "upper")]
        encode, own = driver.cuTensorMapEncodeIm2col, [*corners, options["channels"], options["pixels"]]
    room = ctypes.create_string_buffer(256)
    return not encode(
        ctypes.c_void_p(-(-ctypes.addressof(room) // 128) * 128),
        list(BITS).index(element),
        len(shape),
        ctypes.c_void_p(address),
        innermost_first(ctypes.c_uint64, shape),
        innermost_first(ctypes.c_uint64, strides),
        *own,
        innermost_first(ctypes.c_uint32, options["element_strides"]),
        options["interleave"] // 16,
        SWIZZLES.index((options["swizzle"], options["swizzle_atom"])),
        [0, 64, 128, 256].index(options["l2_promotion"]),
        int(options["fill"] == "nan"),
    )


def compare(count, base):
    """The cases of each (our verdict, the driver's). Device 0's context must be current."""
    driver, rng = ctypes.CDLL("libcuda.so.1"), random.Random(5)
    cases = collections.defaultdict(list)
    for _ in range(count):
        array, options = draw(rng, base)
        make = tw.TensorMap.tiled if "box" in options else tw.TensorMap.im2col
        message = ""
        try:
            make(tw.RawTensor(*array, device="cuda:0"), **options)
        except tw.TensorMapError as error:
            message = str(error)
        passed_rules = not message or "the driver refused" in message
        cases[passed_rules, driver_accepts(driver, array, options)].append((message, array, options))
    return cases
