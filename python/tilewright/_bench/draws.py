"""Products of each kind, drawn from a seed, so that no kernel or cost model can be fitted to a fixed list."""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any, NamedTuple

from .._core import Spec
from .products import Call, Product

# A weight's name, N and K.
Weight = tuple[str, int, int]
# Returns the name of what it drew, and the call.
Kind = Callable[[Random], tuple[str, Call]]


class Transformer(NamedTuple):
    hidden: int
    feed_forward: int
    heads: int
    key_heads: int
    head_size: int


class Experts(NamedTuple):
    hidden: int
    feed_forward: int
    experts: int
    per_token: int


DECODERS = {
    "qwen2-0.5b": Transformer(896, 4864, 14, 2, 64),
    "qwen3-0.6b": Transformer(1024, 3072, 16, 8, 128),
    "qwen3-1.7b": Transformer(2048, 6144, 16, 8, 128),
    "gemma2-2b": Transformer(2304, 9216, 8, 4, 256),
    "qwen3-4b": Transformer(2560, 9728, 32, 8, 128),
    "llama3.2-3b": Transformer(3072, 8192, 24, 8, 128),
    "phi3-mini": Transformer(3072, 8192, 32, 32, 96),
    "qwen2.5-7b": Transformer(3584, 18944, 28, 4, 128),
    "llama2-7b": Transformer(4096, 11008, 32, 32, 128),
    "llama3-8b": Transformer(4096, 14336, 32, 8, 128),
    "llama2-13b": Transformer(5120, 13824, 40, 40, 128),
    "qwen2.5-32b": Transformer(5120, 27648, 40, 8, 128),
    "llama3-70b": Transformer(8192, 28672, 64, 8, 128),
}
ENCODERS = {
    "bert-base": Transformer(768, 3072, 12, 12, 64),
    "bert-large": Transformer(1024, 4096, 16, 16, 64),
    "vit-huge": Transformer(1280, 5120, 16, 16, 80),
}
MIXTURES = {
    "mixtral-8x7b": Experts(4096, 14336, 8, 2),
    "qwen1.5-moe": Experts(2048, 1408, 60, 4),
    "qwen3-30b": Experts(2048, 768, 128, 8),
    "gpt-oss-120b": Experts(2880, 2880, 128, 4),
}
# ResNet-50's stages: the channels of the 3x3 layers, and the side of their output.
RESNET = [(64, 56), (128, 28), (256, 14), (512, 7)]
# Vision transformers' first layers: the channels out, the side of a patch, and that of the image.
PATCHES = {"vit-base": (768, 16, 224), "vit-large": (1024, 16, 384), "clip-large": (1024, 14, 224)}


def _weights(models: dict[str, Transformer], *layers: str, widest: float = math.inf) -> list[Weight]:
    weights = []
    for name, (hidden, feed_forward, heads, key_heads, head_size) in models.items():
        sizes = {
            "qkv": ((heads + 2 * key_heads) * head_size, hidden),
            "out": (hidden, heads * head_size),
            "up": (feed_forward, hidden),
            "down": (hidden, feed_forward),
        }
        if hidden <= widest:
            weights += [(f"{name} {layer}", *sizes[layer]) for layer in layers or sizes]
    return weights


def _log_uniform(random: Random, least: int, most: int) -> int:
    return round(least * math.pow(most / least, random.random()))


def _call(a: Spec, b: Spec, out: Spec, **keywords: Any) -> Call:
    return {"a": a, "b": [b], "out": [out], "alpha": 1, "args": {}, "tf32": False} | keywords


def _matmul(m: int, n: int, k: int, dtype: str, layout: str = "tn", **keywords: Any) -> Call:
    """`layout` is as in a list."""
    a = Spec((m, k), dtype, "col" if layout[1] == "t" else "row")
    b = Spec((k, n), dtype, "col" if layout[0] == "t" else "row")
    return _call(a, b, Spec((m, n), {"e4m3": "bf16", "i8": "i32"}.get(dtype, dtype)), **keywords)


def _fused(m: int, n: int, k: int, dtype: str, epilogue: str) -> Call:
    call = _matmul(m, n, k, dtype, epilogue=epilogue)
    arrays = {"bias": Spec((n,), dtype), "residual": Spec((m, n), dtype)}
    call["args"] = {name: spec for name, spec in arrays.items() if name in epilogue}
    call["b"] *= 2 if "acc1" in epilogue else 1
    return call


def _scaled(m: int, n: int, k: int, dtype: str) -> Call:
    return _matmul(m, n, k, dtype, scale_a=Spec((m, 1), "f32"), scale_b=[Spec((1, n), "f32")])


def _input_gradient(tokens: int, n: int, k: int, dtype: str) -> Call:
    return _matmul(tokens, k, n, dtype, "nn")


def _weight_gradient(tokens: int, n: int, k: int, dtype: str) -> Call:
    return _matmul(n, k, tokens, dtype, "nt")


def _layers(
    weights: list[Weight], tokens: tuple[int, int], dtype: str, make: Callable[..., Call] = _matmul
) -> Kind:
    def draw(random: Random) -> tuple[str, Call]:
        name, n, k = random.choice(weights)
        return name, make(_log_uniform(random, *tokens), n, k, dtype)

    return draw


def _any_layout(weights: list[Weight], most_tokens: int, dtype: str, tf32: bool = False) -> Kind:
    def draw(random: Random) -> tuple[str, Call]:
        (name, n, k), layout = random.choice(weights), random.choice(["nn", "tn", "nt", "tt"])
        return f"{name} {layout}", _matmul(
            _log_uniform(random, 1, most_tokens), n, k, dtype, layout, tf32=tf32
        )

    return draw


def _unaligned(random: Random) -> tuple[str, Call]:
    name, n, k = random.choice(_weights(DECODERS | ENCODERS, widest=4096))
    m, extra = _log_uniform(random, 64, 8192), random.randint(1, 7)
    ways = {
        "odd K": _matmul(m, n, k + extra, "bf16"),
        "odd N": _matmul(m, n + extra, k, "bf16", "nn"),
        "odd stride": _matmul(m, n, k, "bf16") | {"a": Spec((m, k), "bf16", strides=(k + extra, 1))},
    }
    way = random.choice(list(ways))
    return f"{name} {way}", ways[way]


def _grouped(random: Random) -> tuple[str, Call]:
    name, layer = random.choice(list(MIXTURES)), random.choice(["up", "down"])
    hidden, feed_forward, count, per_token = MIXTURES[name]
    n, k = (feed_forward, hidden) if layer == "up" else (hidden, feed_forward)
    call = _matmul(_log_uniform(random, 16, 8192) * per_token, n, k, "bf16", offsets=Spec((count,), "i32"))
    return f"{name} {layer}", call | {"b": [Spec((count, k, n), "bf16", strides=(n * k, 1, k))]}


def _sizes(m: tuple[int, int], n: tuple[int, int], k: tuple[int, int], random: Random) -> tuple[str, Call]:
    return "", _matmul(
        _log_uniform(random, *m), _log_uniform(random, *n), _log_uniform(random, *k), "f32", "nn"
    )


def _matrix_times_vector(random: Random) -> tuple[str, Call]:
    name, n, k = random.choice(_weights(DECODERS | ENCODERS, widest=2560))
    return name, _call(Spec((n, k), "f32"), Spec((k,), "f32"), Spec((n,), "f32"))


def _tiny_batches(random: Random) -> tuple[str, Call]:
    side = random.choice([4, 8, 8, 16])
    matrices = Spec((_log_uniform(random, 1000, 20000), side, side), "f32")
    return f"{side}x{side}", _call(matrices, matrices, matrices)


class Layer(NamedTuple):
    """A convolution with a square filter, on square images."""

    name: str
    channels_in: int
    channels_out: int
    side_in: int
    taps: int
    stride: int
    padding: int


_RESNET_3X3 = [
    Layer(f"resnet-{channels} stride {stride}", channels, channels, side * stride, 3, stride, 1)
    for channels, side in RESNET
    for stride in ((1,) if channels == 64 else (1, 2))
]
_RESNET_1X1 = [
    Layer(f"resnet-{channels} {name}", channels * wide_in, channels * wide_out, side, 1, 1, 0)
    for channels, side in RESNET
    for name, wide_in, wide_out in (("reduce", 4, 1), ("expand", 1, 4))
]
_STEMS = [Layer("resnet stem", 3, 64, 224, 7, 2, 3), Layer("mobilenet stem", 3, 32, 224, 3, 2, 1)]
_PATCHES = [Layer(name, 3, width, image, patch, patch, 0) for name, (width, patch, image) in PATCHES.items()]


def _convolutions(layers: list[Layer], images: tuple[int, int], dtype: str, *layouts: str) -> Kind:
    def draw(random: Random) -> tuple[str, Call]:
        name, channels_in, channels_out, side, taps, stride, padding = random.choice(layers)
        count, layout = _log_uniform(random, *images), random.choice(layouts or ["NCHW", "NHWC"])

        def array(first: int, channels: int, side: int) -> Spec:
            strides = (side * side * channels, 1, side * channels, channels) if layout == "NHWC" else None
            return Spec((first, channels, side, side), dtype, strides=strides)

        x, w = array(count, channels_in, side), array(channels_out, channels_in, taps)
        out = array(count, channels_out, (side + 2 * padding - taps) // stride + 1)
        return f"{name} {layout}", _call(
            x, w, out, stride=[stride] * 2, padding=[padding] * 2, dilation=[1, 1]
        )

    return draw


def _convolution_with_relu(random: Random) -> tuple[str, Call]:
    name, call = _convolutions(_RESNET_3X3, (8, 256), "f16", "NHWC")(random)
    bias = Spec((call["b"][0].shape[0], 1, 1), "f16")
    return name, call | {"epilogue": "relu(acc + bias)", "args": {"bias": bias}}


GELU, RESIDUAL, SWIGLU = "gelu_tanh(acc + bias)", "acc + residual", "silu(acc0) * acc1"
_ALL, _MEDIUM = _weights(DECODERS | ENCODERS), _weights(DECODERS | ENCODERS, widest=3072)
_SMALL = _weights(DECODERS | ENCODERS, widest=1024)
_PREFILL, _TRAINING = (64, 16384), (1024, 16384)

# Each kind, and how many of it are drawn unless the user says.
GPU_KINDS: dict[str, tuple[Kind, int]] = {
    "linear": (_layers(_ALL, _PREFILL, "bf16"), 150),
    "decode": (_layers(_weights(DECODERS), (1, 64), "bf16"), 40),
    "residual": (
        _layers(_weights(DECODERS, "out", "down"), _PREFILL, "bf16", partial(_fused, epilogue=RESIDUAL)),
        12,
    ),
    "gelu": (_layers(_weights(ENCODERS, "up"), _PREFILL, "bf16", partial(_fused, epilogue=GELU)), 12),
    "swiglu": (_layers(_weights(DECODERS, "up"), (1, 16384), "bf16", partial(_fused, epilogue=SWIGLU)), 12),
    "fp8": (_layers(_weights(DECODERS), (1, 16384), "e4m3", _scaled), 16),
    "grouped": (_grouped, 12),
    "gradient-input": (_layers(_ALL, _TRAINING, "bf16", _input_gradient), 16),
    "gradient-weight": (_layers(_weights(DECODERS), _TRAINING, "bf16", _weight_gradient), 12),
    "gradient-weight-bert": (_layers(_weights(ENCODERS), _TRAINING, "bf16", _weight_gradient), 12),
    "unaligned": (_unaligned, 16),
    "f32": (_any_layout(_MEDIUM, 8192, "f32"), 16),
    "tf32": (_any_layout(_MEDIUM, 8192, "f32", tf32=True), 16),
    "f64": (_any_layout(_MEDIUM, 8192, "f64"), 16),
    "conv-relu": (_convolution_with_relu, 8),
    "conv-nchw": (_convolutions(_RESNET_3X3, (8, 256), "bf16", "NCHW"), 8),
    "conv-1x1": (_convolutions(_RESNET_1X1, (8, 256), "bf16"), 8),
    "conv-stem": (_convolutions(_STEMS, (8, 256), "bf16"), 4),
    "conv-patches": (_convolutions(_PATCHES, (8, 256), "bf16"), 4),
}
CPU_KINDS: dict[str, tuple[Kind, int]] = {
    "linear": (_layers(_SMALL, (64, 2048), "f32"), 8),
    "decode": (_layers(_weights(DECODERS, widest=2560), (1, 64), "f32"), 6),
    "gelu": (_layers(_weights(ENCODERS, "up"), (64, 1024), "f32", partial(_fused, epilogue=GELU)), 3),
    "bf16": (_layers(_SMALL, (1, 512), "bf16"), 4),
    "i8": (_layers(_SMALL, (16, 256), "i8"), 4),
    "f64": (_any_layout(_SMALL, 1024, "f64"), 4),
    "gradient-weight": (
        _layers([("", 64, 64), ("", 256, 128), ("", 768, 768)], _TRAINING, "f32", _weight_gradient),
        4,
    ),
    "vector": (_matrix_times_vector, 4),
    "tiny-batches": (_tiny_batches, 4),
    "tall": (partial(_sizes, (10_000, 200_000), (4, 64), (32, 256)), 4),
    "short-k": (partial(_sizes, (512, 4096), (512, 4096), (4, 32)), 4),
    "conv-nhwc": (_convolutions(_RESNET_3X3, (1, 16), "f32", "NHWC"), 4),
    "conv-nchw": (_convolutions(_RESNET_3X3, (1, 16), "f32", "NCHW"), 4),
    "conv-stem": (_convolutions(_STEMS, (1, 16), "f32"), 3),
}


def drawn_products(name: str, kind: Kind, count: int, seed: int) -> list[Product]:
    """A kind has a generator of its own, so its first draws are the same whatever else is drawn."""
    random = Random(f"{name} {seed}")
    draws = (kind(random) for _ in range(count))
    return [
        Product(label, f"{name}, draw {number}", call, kind=name, is_drawn=True)
        for number, (label, call) in enumerate(draws, 1)
    ]
