"""Products that between them reach every path of the NVIDIA families. No size is a multiple of a tile's."""

from products import Convolution, Grouped, Product

ALIGNED = {"line_multiple": 16}
LAYOUTS = ("rc", "rr", "cr", "cc")

TENSOR_CORE_PRODUCTS = [
    # Several tiles for each block; then few enough, and K long enough, to split.
    Product(1900, 3400, 1000, "bf16", **ALIGNED),
    *(Product(333, 520, 1100, "bf16", layouts, **ALIGNED) for layouts in LAYOUTS),
    *(Product(m, 1000, 1100, "bf16", **ALIGNED) for m in (1, 29, 50, 101)),
    Product(13, 1000, 1100, "f16", "cr", **ALIGNED),
    Product(1500, 2777, 700, "f16", epilogue="gelu", **ALIGNED),
    Product(1500, 2776, 900, "bf16", epilogue="residual", **ALIGNED),
    Product(1500, 2776, 40, "bf16", epilogue="residual", **ALIGNED),
    Product(1100, 2200, 900, "bf16", epilogue="swiglu", **ALIGNED),
    Product(13, 1000, 1100, "bf16", "rr", "swiglu", **ALIGNED),
    Product(200, 328, 600, "bf16", epilogue="mixed", batch=(3,), **ALIGNED),
    Product(7, 328, 600, "f16", epilogue="mixed", batch=(3,), **ALIGNED),
    Product(1500, 2776, 1700, "e4m3", **ALIGNED),
    Product(13, 1000, 2100, "e4m3", epilogue="gelu", b_dtype="e5m2", **ALIGNED),
    Product(333, 520, 2100, "i8", epilogue="residual", **ALIGNED),
    Product(333, 521, 500, "f32", options={"tf32": True}, **ALIGNED),
]

# K is long enough for stream-K to cut the last wave: into many slices, or with tails after whole tiles.
LONG_PRODUCTS = [
    Product(333, 520, 9000, "bf16", epilogue="residual", **ALIGNED),
    Product(1900, 3400, 4100, "bf16", **ALIGNED),
    Product(1100, 1001, 4100, "f16", epilogue="gelu", **ALIGNED),
    Product(150, 1000, 6100, "bf16", "rr", "swiglu", **ALIGNED),
    Product(29, 1000, 9000, "bf16", epilogue="reduced", batch=(2,), **ALIGNED),
    Product(333, 520, 16100, "e4m3", **ALIGNED),
    Product(333, 520, 16100, "i8", **ALIGNED),
    Grouped(1900, 520, 6100, "bf16", epilogue="reduced", sizes=(0, 530, 1, 0, 257, 1030), **ALIGNED),
    # So long that the tensor cores' sums are promoted.
    Product(70, 72, 140_000, "f16", "cr", **ALIGNED),
]

UNEVEN = (0, 530, 1, 0, 257, 47, 1030, 16, 0)
REDUCED_AND_GROUPED_PRODUCTS = [
    Product(1100, 2200, 300, "bf16", epilogue="reduced", **ALIGNED),
    Product(13, 1000, 1100, "f16", epilogue="reduced", batch=(2,), **ALIGNED),
    Product(333, 520, 600, "bf16", epilogue="gelu", options={"batch_invariant": True}, **ALIGNED),
    Grouped(1900, 2776, 900, "bf16", epilogue="gelu", sizes=UNEVEN, **ALIGNED),
    Grouped(1881, 520, 300, "f16", "rr", "swiglu", sizes=UNEVEN, **ALIGNED),
    Grouped(1900, 520, 300, "e4m3", epilogue="reduced", sizes=UNEVEN, **ALIGNED),
    Grouped(20, 520, 300, "bf16", epilogue="mixed", sizes=(0, 0, 1, 0, 0) * 20, **ALIGNED),
]

CONVOLUTIONS = [
    Convolution(3, 136, 520, "bf16", window={"padding": 1}),
    Convolution(9, 264, 136, "f16", epilogue="gelu", image=(45, 47), window={"padding": 1}),
    Convolution(
        3, 72, 328, "bf16", epilogue="mixed", window={"stride": (2, 1), "padding": (3, 1), "dilation": 2}
    ),
    Convolution(3, 72, 48, "e4m3", epilogue="pooled", image=(20, 21), taps=(1, 2)),
]

# Repacked first: NCHW, with and without 16-byte lines in the output; stems; patches; odd channels.
REPACKED_CONVOLUTIONS = [
    Convolution(5, 136, 72, "bf16", "cr", "mixed", image=(12, 14), window={"padding": 1}),
    Convolution(40, 200, 72, "f16", "cr", "gelu", image=(27, 27), taps=(1, 1)),
    Convolution(3, 64, 3, "bf16", "cr", image=(61, 64), taps=(7, 7), window={"stride": 2, "padding": 3}),
    Convolution(3, 40, 3, "f16", epilogue="pooled", image=(33, 35), window={"stride": (1, 2), "dilation": 2}),
    Convolution(3, 72, 3, "bf16", "cr", image=(57, 70), taps=(14, 14), window={"stride": 14}),
    Convolution(3, 72, 35, "f32", window={"padding": (2, 0)}, options={"tf32": True}),
    # Unfolded, these take over 64 MB, and so run in parts.
    Convolution(35, 8, 3, "bf16", "cr", "mixed", image=(200, 215), taps=(4, 7), window={"stride": (8, 1)}),
    Convolution(35, 8, 3, "f16", image=(200, 215), taps=(4, 7), window={"stride": (8, 1)}),
]

# TMA cannot address these.
UNALIGNED_PRODUCTS = [
    *(Product(333, 521, 63, "bf16", layouts) for layouts in LAYOUTS),
    Product(333, 520, 514, "f16", epilogue="mixed", batch=(2, 3), offset=2),
    Product(13, 1001, 1101, "bf16", epilogue="swiglu", offset=1),
    Product(333, 521, 1101, "i8"),
    Product(133, 221, 301, "e4m3", "cr", batch=(3,)),
    Grouped(1900, 520, 300, "bf16", "cr", sizes=UNEVEN, **ALIGNED),
    Product(333, 521, 301, "f32", "rr", options={"tf32": True}),
]

# On Hopper, f32 takes the f64 instruction too.
DOUBLES = [
    *(Product(333, 520, 300, "f64", layouts, **ALIGNED) for layouts in LAYOUTS),
    Product(133, 221, 3063, "f64", "cr", "reduced"),
    *(Product(333, 520, 300, "f32", layouts, **ALIGNED) for layouts in LAYOUTS),
    Product(5, 521, 3001, "f32", epilogue="swiglu"),
]

SCALAR_PRODUCTS = [
    Product(133, 221, 9000, "f32", "cr", "reduced"),
    Grouped(300, 221, 5000, "f32", sizes=(0, 130, 1, 160)),
    *(Product(333, 520, 300, "f32", layouts, **ALIGNED) for layouts in LAYOUTS),
    Product(5, 521, 301, "f32", epilogue="swiglu"),
    Product(133, 221, 63, "f64", "cr", "mixed", batch=(2,)),
    Product(133, 221, 63, "e5m2", "rr", "gelu"),
    Product(133, 221, 63, "i8", "cc"),
    Grouped(1900, 221, 63, "f32", "cr", sizes=UNEVEN, **ALIGNED),
]

CASES = [
    *(("sm90", product) for product in TENSOR_CORE_PRODUCTS + LONG_PRODUCTS + REPACKED_CONVOLUTIONS),
    *(("sm90", product) for product in UNALIGNED_PRODUCTS if len(product.batch) < 2),
    *(("sm80", product) for product in TENSOR_CORE_PRODUCTS + LONG_PRODUCTS + UNALIGNED_PRODUCTS + DOUBLES),
    *(("simt", product) for product in SCALAR_PRODUCTS),
    *((family, product) for family in ("sm90", "sm80") for product in REDUCED_AND_GROUPED_PRODUCTS),
    *((family, product) for family in ("sm90", "simt") for product in CONVOLUTIONS),
]

# For the sanitizer and the simulator, which are slow: each schedule once.
# Some need more tiles than the GPU has multiprocessors.
MANY_TILES = {"m": 1100, "n": 1032, "k": 200, "dtype": "bf16", **ALIGNED}
SMALL_REPACKED_CASES = [
    ("sm90", Product(50, 33, 63, "f16", "cr", "swiglu"), {}),
    ("sm90", REPACKED_CONVOLUTIONS[2], {}),
]
SMALL_CASES = [
    (
        "sm90",
        Product(**MANY_TILES, epilogue="residual"),
        {"tile_m": 128, "tile_n": 64, "deferred": 1, "cluster_m": 2},
    ),
    (
        "sm90",
        Product(**MANY_TILES, epilogue="gelu"),
        {"tile_m": 64, "tile_n": 64, "pingpong": 1, "cluster_n": 2},
    ),
    ("sm90", Product(150, 133, 200, "f16", "cr", "mixed", **ALIGNED), {"cluster_m": 2, "cluster_n": 2}),
    ("sm90", Product(150, 136, 600, "e4m3", **ALIGNED), {"tile_m": 128, "split_k": 2}),
    ("sm90", Product(13, 136, 600, "bf16", epilogue="swiglu", **ALIGNED), {"transposed": 1, "split_k": 3}),
    ("sm90", Product(150, 136, 4100, "bf16", **ALIGNED), {"elastic": 1, "stream_k": 1, "tile_n": 128}),
    ("sm90", Product(**MANY_TILES), {"elastic": 1, "tile_m": 64, "deferred": 1, "cluster_n": 2}),
    *SMALL_REPACKED_CASES,
    ("sm80", Product(50, 36, 4100, "f64", **ALIGNED), {"stream_k": 1}),
    ("sm80", Product(50, 70, 100, "f32", "rr", "swiglu", **ALIGNED), {}),
    ("sm80", Product(150, 136, 200, "bf16", epilogue="residual", **ALIGNED), {}),
    ("sm80", Product(50, 33, 63, "f16", "cr", "mixed"), {}),
    ("simt", Product(150, 133, 63, "f32", "rr", "gelu"), {}),
    *(
        (family, Grouped(300, 136, 200, "bf16", epilogue="reduced", sizes=(0, 130, 1, 160), **ALIGNED), {})
        for family in ("sm90", "sm80", "simt")
    ),
    *((family, Convolution(3, 72, 72, "f16", window={"padding": 1}), {}) for family in ("sm90", "simt")),
]


def registers_wanted(config):
    share = config["tile_m"] * config["tile_n"] * (1 + config["pingpong"]) / config["consumers"]
    return share * (2 + config["deferred"])


def sample_of(configs, count, generator):
    """The first, `count` at random, and then as many as it takes to have each value of each switch."""
    first, *others = configs
    generator.shuffle(others)
    sample = [first, *others[:count]]
    switches = ("consumers", "pingpong", "transposed", "elastic", "stream_k", "deferred")
    for config in others:
        if any(all(each.get(name) != config.get(name) for each in sample) for name in switches):
            sample.append(config)
    return sample
