from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

# Results are of the kind of array that came in, which may be any library's.
_Array: TypeAlias = Any
_DType: TypeAlias = Any
_Axis: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None

__version__: str

@final
class Spec:
    def __init__(self, shape: Sequence[SupportsIndex], dtype: _DType) -> None: ...
    @staticmethod
    def of(array: NDArray[Any]) -> Spec: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...

@final
class Platform:
    name: str
    cores: int
    local_bytes: int
    block_bytes: int
    cache_line_bytes: int
    vector_bytes: int
    tree_bytes: int
    min_core_bytes: int
    is_cpu: bool
    is_gpu: bool
    max_bursts: int
    sub_blocks: int
    max_chain: int
    spare_buffers: int
    vector_ops: list[str]
    def __init__(
        self,
        *,
        cores: int,
        local_bytes: int,
        block_bytes: int,
        cache_line_bytes: int,
        vector_bytes: int,
        tree_bytes: int = 0,
        min_core_bytes: int = 0,
        is_cpu: bool = False,
        is_gpu: bool = False,
        max_chain: int = 7,
        spare_buffers: int = 3,
        vector_ops: Sequence[str] = (),
        max_bursts: int = 0,
        sub_blocks: int = 1,
        name: str = "custom",
    ) -> None: ...
    @staticmethod
    def names() -> list[str]: ...
    @staticmethod
    def named(name: str) -> Platform: ...

@final
class SweepPlan:
    name: str
    shape: list[int]
    reduced: list[int]
    chains: list[list[str]]
    peak_buffers: int

@final
class CutPlan:
    value: str
    bytes: int
    reason: str

@final
class KernelPlan:
    name: str
    platform: str
    template: str
    pattern: str
    is_group: bool
    is_empty_tensor: bool
    axis_shape: list[int]
    axis_stride: list[int]
    tiling_data: list[tuple[str, int]]
    order: str
    local_bytes: int
    workspace_bytes: int
    bytes_read: int
    bytes_written: int
    ir: str
    source: str
    result: Spec
    form: str
    loop_forms: list[str]
    sweeps: list[SweepPlan]
    cuts: list[CutPlan]
    block_length: int | None
    sub_blocks: int | None
    fallback_reason: str
    local_capacity: int
    local_uses: list[tuple[str, int]]
    reasons: list[str]
    core_tiles: list[int]
    is_tuned: bool
    is_scan: bool

@final
class TuneTrial:
    problem: str
    candidates: list[list[int]]
    seconds: list[float]
    winner: int

@final
class TuneReport:
    trials: list[TuneTrial]
    untuned_seconds: float
    tuned_seconds: float
    file: str

@final
class EmitArgs:
    class Form(Enum):
        direct = 0
        operator = 1

    class Axes(Enum):
        fixed = 0
        attribute = 1
        input = 2

    target: str
    directory: Path
    name: str
    form: Form
    axes: Axes
    noop_with_empty_axes: bool
    result_names: list[str]
    optional: dict[str, float]
    overwrite: bool

class DeviceError(RuntimeError): ...
class DeviceFault(RuntimeError): ...

@final
class GpuArray:
    library: Any
    source: Any
    shape: tuple[int, ...]
    ndim: int
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    def __init__(self, capsule: Any, stream: int, is_stream_ordered: bool, library: Any, source: Any) -> None: ...
    def __dlpack__(self, stream: int | None = None, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def allocate(self, spec: Spec, /) -> GpuArray: ...
    def sliced(self, axis: int, first: int, count: int) -> GpuArray: ...
    def transposed(self, axes: Sequence[int]) -> GpuArray: ...

def compile_for_gpu(source: str, architecture: int, /) -> str: ...
def finish_gpu_releases() -> None: ...
def borrow_team(parallel: int, thread_number: int, /) -> None: ...

@final
class CoreCounters:
    bytes_read: int
    bytes_written: int
    copies: int
    bursts: int
    vector_functions: int
    vector_operations: int
    local_bytes: int

@final
class LaunchReport:
    kernel: str
    cores: list[CoreCounters]

@final
class Simulation:
    launches: list[LaunchReport]
    warnings: list[str]
    status: int
    input_bytes_read: list[int]
    tiling_data: list[dict[str, int]]

@final
class Progress:
    fraction: float
    def watch(self, work: Callable[[], Any], /) -> Any: ...

@final
class Tensor:
    dtype: np.dtype[Any]
    rank: int
    is_weak: bool
    is_known: bool
    @staticmethod
    def constant(number: Any, /) -> Tensor: ...
    @staticmethod
    def scalar(number: Any, /) -> Tensor: ...
    @staticmethod
    def input(name: str, array: NDArray[Any] | GpuArray | Spec, /) -> Tensor: ...
    @staticmethod
    def elementwise(name: str, operands: list[Tensor], /) -> Tensor: ...
    @staticmethod
    def reduction(name: str, options: dict[str, Any], **tensors: Tensor) -> Tensor: ...
    @staticmethod
    def reduce(
        combine: Callable[[list[Tensor], list[Tensor]], list[Tensor]],
        x: list[Tensor],
        identity: list[Tensor],
        axis: _Axis,
        keepdims: bool,
        is_commutative: bool,
    ) -> list[Tensor]: ...
    @staticmethod
    def scan(
        combine: Callable[[list[Tensor], list[Tensor]], list[Tensor]], x: list[Tensor], axis: int, reverse: bool
    ) -> list[Tensor]: ...
    def cumulative(
        self, name: str, axis: int | None, dtype: _DType | None, *masks_initial_and_flags: Tensor | bool | None
    ) -> list[Tensor]: ...
    def linear_recurrence(self, b: Tensor, axis: int, initial: Tensor | None, reverse: bool) -> Tensor: ...
    def value(self) -> int | float: ...
    def extent(self, axis: int, /) -> Tensor: ...
    def astype(self, dtype: _DType, /) -> Tensor: ...
    def unrounded_as(self, dtype: _DType, /) -> Tensor: ...
    def arange(self) -> Tensor: ...
    def transpose(self, axes: _Axis, /) -> Tensor: ...
    def expand_dims(self, axis: _Axis, /) -> Tensor: ...
    def squeeze(self, axis: _Axis) -> Tensor: ...
    def reshape(self, shape: list[Tensor], /) -> Tensor: ...
    def broadcast_to(self, shape: list[Tensor], /) -> Tensor: ...
    def slice(self, axis: int, start: Tensor | None, stop: Tensor | None, step: Tensor) -> Tensor: ...
    def pick(self, axis: int, index: Tensor, /) -> Tensor: ...
    def where(self, a: Tensor, b: Tensor, /) -> Tensor: ...
    def clip(self, least: Tensor | None, most: Tensor | None) -> Tensor: ...
    def matmul(self, other: Tensor, /) -> Tensor: ...
    def softmax(self, axis: _Axis, where: Tensor | None) -> Tensor: ...
    def log_softmax(self, axis: _Axis, where: Tensor | None) -> Tensor: ...
    def layer_norm(self, axis: _Axis, weight: Tensor | None, bias: Tensor | None, eps: Tensor) -> Tensor: ...
    def rms_norm(self, axis: _Axis, weight: Tensor | None, bias: Tensor | None, eps: Tensor) -> Tensor: ...

@final
class Formula:
    operations: list[Any]

class CustomDefinition:
    @staticmethod
    def define(
        signature: str | None, options: dict[str, Any], address: int | None, key: int | None
    ) -> CustomDefinition: ...
    @property
    def result_count(self) -> int: ...
    def apply(self, inputs: list[Tensor], /) -> list[Tensor]: ...

@final
class Subgraph:
    def __init__(self, code: bytes, /) -> None: ...
    @property
    def code(self) -> bytes: ...
    def __call__(self, inputs: Sequence[NDArray[Any]], /) -> list[NDArray[Any]]: ...

@final
class BoundFormula:
    def __init__(self, formula: Formula, values: tuple[Any, ...], /) -> None: ...
    def nodes(self) -> list[dict[str, Any]]: ...
    def outputs(self) -> list[int]: ...
    def requirements(self) -> list[int]: ...
    def subgraph(
        self, inputs: list[int], continued: list[int], roots: list[int], checks: list[int], scaled: list[int], /
    ) -> Subgraph: ...
    def combiner(self, sweep: int, /) -> Subgraph: ...

@final
class PartialState:
    @property
    def arguments(self) -> list[Spec]: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes) -> PartialState: ...

@final
class SplitFormula:
    def __init__(self, bound: BoundFormula, others: Sequence[Any], axis: int, /) -> None: ...
    def partial(self, pieces: Sequence[NDArray[Any]], /) -> PartialState: ...
    def merge(self, earlier: PartialState, later: PartialState, /) -> PartialState: ...
    def finish(self, state: PartialState, /) -> list[NDArray[Any]]: ...

def examples_for(name: str, pieces: Sequence[Spec], axis: int, /) -> list[Spec]: ...
def relocated(
    positions: NDArray[Any], piece: Sequence[int], origin: Sequence[int], whole: Sequence[int], /
) -> NDArray[Any]: ...

MOST_VARIANTS: int

def record(name: str, body: Callable[[], list[Tensor]], /) -> Formula: ...
def moving(
    summary: str,
    x: Tensor,
    window: Tensor,
    min_count: Tensor | None,
    axis: Any,
    ddof: Tensor | None,
    center: bool,
    where: Tensor | None,
) -> Tensor: ...
def move_reduce(
    combine: Callable[[list[Tensor], list[Tensor]], list[Tensor]],
    x: list[Tensor],
    identity: list[Tensor],
    window: Tensor,
    axis: Any,
    center: bool,
) -> list[Tensor]: ...
def move_exp_mean(x: Tensor, alpha: Tensor, axis: Any, min_weight: Tensor | None) -> Tensor: ...
def fill_gaps(x: Tensor, limit: Tensor | None, axis: Any, reverse: bool) -> Tensor: ...
def fill_masked(
    x: Tensor, is_gap: Tensor, limit: Tensor | None, axis: Any, reverse: bool, must_fill_all: bool
) -> list[Tensor]: ...
def grouped(
    summary: str, x: Tensor, labels: Tensor, num_groups: Any, axis: Any, ddof: Tensor | None, where: Tensor | None
) -> Tensor: ...
def array_from_capsule(capsule: object, /) -> NDArray[Any]: ...
def is_plain_data(value: object, /) -> bool: ...
def has_elementwise(name: str, /) -> bool: ...
def signature_of(values: tuple[Any, ...], /) -> bytes: ...
def run_fused(variants: dict[bytes, Any], values: tuple[Any, ...], outs: tuple[Any, ...], /) -> Any: ...
def run_into_drafts(formula: Formula, values: tuple[Any, ...], outs: tuple[Any, ...], /) -> None: ...
def emit_fused(
    instances: list[tuple[Formula, tuple[Any, ...]]], arrays: list[str], numbers: list[str], args: EmitArgs, /
) -> list[Path]: ...
def simulate(project: Path, arguments: list[str], platform: Platform, /) -> Simulation: ...
def last_simulation() -> Simulation | None: ...
def plan_fused(formula: Formula, values: tuple[Any, ...], platform: Platform, /) -> list[KernelPlan]: ...

@final
class CacheInfo:
    compilations: int
    disk_hits: int
    plans: int
    directory: str
    tunings: int
    tuning_file: str

@final
class Options:
    def __init__(
        self, threads: int | None, backend: str | None, platform: Platform | None, block_length: int | None
    ) -> None: ...

def cache_info() -> CacheInfo: ...
def clear_tunings() -> None: ...
def tune_fused(
    formula: Formula, values: tuple[Any, ...], candidates: int, samples: int, show: Callable[[float], None], /
) -> TuneReport: ...
def clear_cache() -> None: ...
def set_options(options: Options) -> None: ...
def change_thread_options(changes: Options) -> Options: ...
def restore_thread_options(options: Options) -> None: ...
def run(name: str, arguments: dict[str, Any], unless: NDArray[np.bool_] | None) -> Any: ...
def sum(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
    initial: SupportsFloat | None = None,
) -> _Array: ...
def prod(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
    initial: SupportsFloat | None = None,
) -> _Array: ...
def mean(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
) -> _Array: ...
def var(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
    correction: float | None = None,
    ddof: float | None = None,
) -> _Array: ...
def std(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
    correction: float | None = None,
    ddof: float | None = None,
) -> _Array: ...
def min(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    initial: SupportsFloat | None = None,
) -> _Array: ...
def max(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    initial: SupportsFloat | None = None,
) -> _Array: ...
def argmin(
    x: _Array, axis: _Axis = None, *, keepdims: bool = False, where: _Array | None = None, out: _Array | None = None
) -> _Array: ...
def argmax(
    x: _Array, axis: _Axis = None, *, keepdims: bool = False, where: _Array | None = None, out: _Array | None = None
) -> _Array: ...
def nansum(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
    initial: SupportsFloat | None = None,
    min_count: int | None = None,
) -> _Array: ...
def nanprod(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
    initial: SupportsFloat | None = None,
    min_count: int | None = None,
) -> _Array: ...
def nanmean(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
) -> _Array: ...
def nanvar(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
    correction: float | None = None,
    ddof: float | None = None,
) -> _Array: ...
def nanstd(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    dtype: _DType | None = None,
    correction: float | None = None,
    ddof: float | None = None,
) -> _Array: ...
def nanmin(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    initial: SupportsFloat | None = None,
) -> _Array: ...
def nanmax(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    initial: SupportsFloat | None = None,
) -> _Array: ...
def nanargmin(
    x: _Array, axis: _Axis = None, *, keepdims: bool = False, where: _Array | None = None, out: _Array | None = None
) -> _Array: ...
def nanargmax(
    x: _Array, axis: _Axis = None, *, keepdims: bool = False, where: _Array | None = None, out: _Array | None = None
) -> _Array: ...
def any(
    x: _Array, axis: _Axis = None, *, keepdims: bool = False, where: _Array | None = None, out: _Array | None = None
) -> _Array: ...
def all(
    x: _Array, axis: _Axis = None, *, keepdims: bool = False, where: _Array | None = None, out: _Array | None = None
) -> _Array: ...
def count_nonzero(
    x: _Array, axis: _Axis = None, *, keepdims: bool = False, where: _Array | None = None, out: _Array | None = None
) -> _Array: ...
def logsumexp(
    x: _Array, axis: _Axis = None, *, keepdims: bool = False, where: _Array | None = None, out: _Array | None = None
) -> _Array: ...
def vector_norm(
    x: _Array,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: _Array | None = None,
    out: _Array | None = None,
    ord: float = 2,
) -> _Array: ...
