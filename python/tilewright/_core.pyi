from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol, SupportsFloat, TypeAlias, TypedDict, Unpack, final, type_check_only

__version__: str

_Array: TypeAlias = Any  # NumPy, torch, or anything with DLPack.
_DType: TypeAlias = Any  # "bf16", or an array library's own object.
_Path: TypeAlias = str | PathLike[str]
_Device: TypeAlias = str | Device | _SyclQueue

@type_check_only
class _SyclQueue(Protocol):
    def addressof_ref(self) -> int: ...

@final
class Target:
    def __init__(self, name: str | Target, *, compute_units: int | None = None) -> None: ...
    @property
    def arch(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def aliases(self) -> list[str]: ...
    @property
    def may_have_other_aspects(self) -> bool: ...
    @property
    def vendor(self) -> str: ...
    @property
    def aspects(self) -> list[str]: ...
    @property
    def sub_group_sizes(self) -> list[int]: ...
    @property
    def local_memory_bytes(self) -> int: ...
    @property
    def max_work_group_size(self) -> int: ...
    @property
    def compute_units(self) -> int: ...
    def has(self, aspect: str) -> bool: ...

def parse_targets(options: str) -> list[Target]: ...
def known_targets() -> list[Target]: ...
def divide_options(words: Sequence[str], /) -> tuple[list[str], list[str], list[str]]: ...

@final
class Device:
    def __init__(self, name: _Device) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def backend(self) -> Literal["cpu", "sycl", "cuda", "hip"]: ...
    @property
    def index(self) -> int: ...
    @property
    def model(self) -> str: ...
    @property
    def target(self) -> Target: ...
    def synchronize(self, stream: Any = None) -> None: ...

def devices() -> list[Device]: ...
def unavailable_backends() -> dict[str, str]: ...

@final
class Toolchain:
    @property
    def name(self) -> str: ...
    @property
    def language(self) -> str: ...
    @property
    def found(self) -> bool: ...
    @property
    def path(self) -> Path | None: ...
    @property
    def version(self) -> str: ...
    @property
    def how_to_get(self) -> str: ...

def toolchains() -> list[Toolchain]: ...

@final
class address:
    def __init__(self, x: Any) -> None: ...

@final
class Kernel:
    @property
    def device(self) -> Device: ...
    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *args: Any,
        local_bytes: int = 0,
        cluster: int | Sequence[int] | None = None,
        stream: Any = None,
    ) -> None: ...

@final
class Program:
    @property
    def key(self) -> str: ...
    @property
    def common_key(self) -> str: ...
    @property
    def binary(self) -> bytes: ...
    @property
    def log(self) -> str: ...
    @property
    def target(self) -> Target: ...
    @property
    def parts(self) -> list[Program]: ...
    def part_for(self, device: _Device) -> Program: ...
    def kernel(self, name: str, device: _Device | None = None) -> Kernel: ...
    def variable(self, name: str, device: _Device | None = None) -> Variable: ...
    def serialize(self) -> bytes: ...
    def save(self, path: _Path) -> None: ...

def compile(
    source: str | bytes,
    language: str = "sycl",
    target: str | Target | Sequence[str | Target] | None = None,
    options: Sequence[str] = (),
    include_dirs: Sequence[_Path] = (),
    constants: Mapping[str, SupportsFloat] | None = None,
    *,
    requires: Sequence[str] = (),
) -> Program: ...
def load(source: _Path | bytes | bytearray | memoryview) -> Program: ...
def programs(common_key: str, device: _Device) -> list[Program]: ...

@final
class Variable:
    @property
    def name(self) -> str: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> Device: ...
    def write(self, value: Any, stream: Any = None) -> None: ...
    def read(self, dtype: Any, stream: Any = None) -> Any: ...

def variable(common_key: str, name: str, device: _Device) -> Variable: ...
def build(
    source: str,
    language: str = "sycl",
    kind: Literal["object", "shared", "executable"] = "shared",
    target: str | Target | None = None,
    options: Sequence[str] = (),
    include_dirs: Sequence[_Path] = (),
) -> Path: ...

@final
class LoadedLibrary:
    def __init__(
        self,
        source: str,
        language: str,
        target: str | Target | None,
        options: Sequence[str],
        include_dirs: Sequence[_Path],
    ) -> None: ...
    @property
    def path(self) -> Path: ...
    def find(self, name: str) -> int: ...

def stats() -> dict[str, int]: ...

@final
class Spec:
    def __init__(
        self,
        shape: Sequence[int],
        dtype: _DType,
        layout: Literal["row", "col"] | None = None,
        strides: Sequence[int] | None = None,
        alignment: int = 16,
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def alignment(self) -> int: ...
    @property
    def T(self) -> Spec: ...

@final
class RawTensor:
    def __init__(
        self,
        address: int,
        element: str,
        shape: Sequence[int],
        stride_bytes: Sequence[int],
        device: _Device | None = None,
    ) -> None: ...

@type_check_only
class _MapOptions(TypedDict, total=False):
    swizzle: int
    swizzle_atom: Literal["16", "32", "32_flip_8", "64"]
    interleave: int
    element_strides: Sequence[int] | None
    l2_promotion: int
    fill: Literal["zero", "nan"]
    tf32: bool
    allow_overlap: bool

@final
class TensorMap:
    @staticmethod
    def tiled(array: _Array, box: Sequence[int], **options: Unpack[_MapOptions]) -> TensorMap: ...
    @staticmethod
    def im2col(
        array: _Array,
        lower: Sequence[int],
        upper: Sequence[int],
        channels: int,
        pixels: int,
        **options: Unpack[_MapOptions],
    ) -> TensorMap: ...
    @property
    def array(self) -> _Array: ...
    @property
    def device(self) -> Device | None: ...
    def __bytes__(self) -> bytes: ...

class Plan:
    @property
    def target(self) -> Target: ...
    @property
    def family(self) -> str: ...
    @property
    def config(self) -> dict[str, int]: ...
    @property
    def configs(self) -> list[dict[str, int]]: ...
    @property
    def source(self) -> str: ...
    @property
    def _output_types(self) -> list[str]: ...
    def explain(self) -> str: ...
    def compile(self) -> Program: ...
    def __call__(
        self,
        a: _Array,
        b: _Array,
        c: _Array = None,
        args: dict[str, Any] | None = None,
        out: _Array = None,
        stream: Any = None,
        *,
        scale_a: Any = None,
        scale_b: Any = None,
    ) -> Any: ...

@final
class GroupedPlan(Plan):
    def __call__(  # type: ignore[override]
        self,
        a: _Array,
        weights: _Array,
        offsets: _Array,
        c: _Array = None,
        args: dict[str, Any] | None = None,
        out: _Array = None,
        stream: Any = None,
        *,
        scale_a: Any = None,
        scale_b: Any = None,
    ) -> Any: ...

@final
class per_group:
    def __init__(self, array: _Array) -> None: ...
    @property
    def array(self) -> _Array: ...

@type_check_only
class _Options(TypedDict, total=False):
    c: _Array
    alpha: float
    beta: float | None
    epilogue: str | Callable[..., Any] | None
    args: dict[str, Any] | None
    scale_a: Any
    scale_b: Any
    out: _Array
    out_dtype: _DType
    device: _Device | None
    stream: Any
    tf32: bool
    batch_invariant: bool
    tune: bool
    family: str | None
    config: dict[str, int] | None
    language: str | None

# What each keyword of a product's description takes: "value" (a number or an array), "values" (one, or one
# for each weight), "named values" (a dict of them) or "flag" (anything else that can change the kernel).
KEYWORDS: dict[str, str]

# `gemm`, `grouped_gemm` and `conv2d` as they are when nothing in torch is watching.
unwatched: Any

def gemm(a: _Array, b: _Array, **options: Unpack[_Options]) -> Any: ...
def plan(
    a: _Array, b: _Array, *, target: str | Target | None = None, **options: Unpack[_Options]
) -> Plan: ...
def grouped_gemm(a: _Array, weights: _Array, offsets: _Array, **options: Unpack[_Options]) -> Any: ...
def plan_grouped(
    a: _Array,
    weights: _Array,
    offsets: _Array,
    *,
    target: str | Target | None = None,
    **options: Unpack[_Options],
) -> GroupedPlan: ...
def conv2d(
    x: _Array,
    w: _Array,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    **options: Unpack[_Options],
) -> Any: ...
def plan_conv2d(
    x: _Array,
    w: _Array,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    *,
    target: str | Target | None = None,
    **options: Unpack[_Options],
) -> Plan: ...

@type_check_only
class _WarmReport(TypedDict):
    targets: list[str]
    products: int
    kernels: int
    compiled: int
    tuned: int

def warm(
    list: _Path,
    *,
    target: str | Target | None = None,
    device: _Device | None = None,
    tune: bool = False,
    jobs: int = 0,
) -> _WarmReport: ...
def set_callbacks(
    *,
    error_classes: dict[str, type[Exception]],
    describe: Callable[[Any], str],
    dtype_name: Callable[[Any], str | None],
    library_of: Callable[[type], object],
    queue_address: Callable[[Any], int | None],
    show_progress: Callable[[str, int, int], None],
    stream_handle: Callable[[Any], object],
    torch_device_name: Callable[[Any], str],
    trace: Callable[[Callable[..., Any], int, dict[str, Any]], str],
    usual_queue: Callable[[Any], object],
    with_channels_before_pixels: Callable[[Any], object],
) -> None: ...
def read_list(list: _Path, /) -> list[tuple[str, dict[str, Any]]]: ...

@type_check_only
class _Usage(TypedDict):
    entries: int
    bytes: int

@type_check_only
class _BundleReport(_Usage):
    outdated: int

@type_check_only
class _CacheStats(_Usage):
    folder: Path
    max_bytes: int
    imported_entries: int
    imported_bytes: int

@type_check_only
class _EntryInfo(TypedDict):
    key: str
    kind: str
    target: str
    about: str
    path: Path
    bytes: int
    used: datetime
    imported: bool
    outdated: bool

def cache_stats() -> _CacheStats: ...
def cache_list() -> list[_EntryInfo]: ...
def cache_why(key: str) -> str: ...
def cache_verify() -> list[Path]: ...
def cache_prune(max_size: int | str | None = None) -> _Usage: ...
def cache_clear() -> _Usage: ...
def export_bundle(file: _Path) -> _BundleReport: ...
def import_bundle(file: _Path) -> _BundleReport: ...

@final
class CpuSettings:
    threads: int
    @property
    def compiler(self) -> Path | None: ...
    @compiler.setter
    def compiler(self, value: _Path | None) -> None: ...

@final
class SyclSettings:
    @property
    def compiler(self) -> Path | None: ...
    @compiler.setter
    def compiler(self, value: _Path | None) -> None: ...

@final
class CudaSettings:
    @property
    def home(self) -> Path | None: ...
    @home.setter
    def home(self, value: _Path | None) -> None: ...

@final
class HipSettings:
    @property
    def home(self) -> Path | None: ...
    @home.setter
    def home(self, value: _Path | None) -> None: ...

@final
class Settings:
    cache_shared: bool
    no_compile: bool
    log: Literal["off", "warning", "info"]
    optimization_level: int
    debug_info: bool
    fast_math: bool
    compile_timeout_seconds: float
    remote_cache: str | None
    remote_secret: str | None
    remote_timeout_seconds: float
    @property
    def cache_dir(self) -> Path | None: ...
    @cache_dir.setter
    def cache_dir(self, value: _Path | None) -> None: ...
    @property
    def record(self) -> Path | None: ...
    @record.setter
    def record(self, value: _Path | None) -> None: ...
    @property
    def cache_max_size(self) -> int: ...
    @cache_max_size.setter
    def cache_max_size(self, value: int | str) -> None: ...
    @property
    def memory_cache_size(self) -> int: ...
    @memory_cache_size.setter
    def memory_cache_size(self, value: int | str) -> None: ...
    @property
    def cpu(self) -> CpuSettings: ...
    @property
    def sycl(self) -> SyclSettings: ...
    @property
    def cuda(self) -> CudaSettings: ...
    @property
    def hip(self) -> HipSettings: ...
    @property
    def cutlass_dir(self) -> Path | None: ...
    @cutlass_dir.setter
    def cutlass_dir(self, value: _Path | None) -> None: ...

settings: Settings

def epilogue_graph(
    text: str, dtype: Any, weights: int, args: dict[str, Any], scaled: bool = False
) -> tuple[list[tuple[str, tuple[int, ...], bool, Any]], list[tuple[int, str, str | None, tuple[int, ...]]]]:
    """The checked graph of an epilogue: its nodes, operands first and none unused, and its outputs.

    `dtype` is the type of `a`. `args` maps each name to an array's type, or to `int` or `float` for a number.
    `scaled` says that a scale, or a float alpha, beta or c, makes the `acc` of an i8 product a float.

    A node is `(operation, operands, is_integer, value)`, where `operands` are positions in the list:

    - "acc", "argument" and "literal" have no operands. `value` is the weight's index, a name or a number.
    - "cast" has one, and `value` names the type.
    - The others are "+", "-", "*", "divide", "negate", "<", "<=", ">", ">=", "==", "!=" and the language's
      functions, with every operand given: `clamp` has become "maximum" and "minimum".

    Integers are exact in 64 bits, and a comparison is the integer 1 or 0.

    An output is `(node, default type, reduction, axes)`. It is the node's value, broadcast to the product's
    shape and then, if `reduction` names a function, reduced over `axes` as written, or over all if
    there are none.
    """
