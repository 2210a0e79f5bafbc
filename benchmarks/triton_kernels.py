"""Plain Triton kernels, in which one program holds one row. They are compiled to be counted, and need no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def softmax(x, y, length, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    columns = tl.arange(0, BLOCK)
    start = tl.program_id(0).to(tl.int64) * length
    row = tl.load(x + start + columns, columns < length, -float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(y + start + columns, weights / tl.sum(weights), columns < length)


@triton.jit
def layer_norm(x, weight, bias, y, length, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    columns = tl.arange(0, BLOCK)
    exists = columns < length
    start = tl.program_id(0).to(tl.int64) * length
    row = tl.load(x + start + columns, exists, 0).to(tl.float32)
    deviations = tl.where(exists, row - tl.sum(row) / length, 0)
    normalised = deviations * tl.rsqrt(tl.sum(deviations * deviations) / length + 1e-5)
    gain, shift = tl.load(weight + columns, exists).to(tl.float32), tl.load(bias + columns, exists).to(tl.float32)
    tl.store(y + start + columns, normalised * gain + shift, exists)


@triton.jit
def cumsum(x, y, length, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    columns = tl.arange(0, BLOCK)
    start = tl.program_id(0).to(tl.int64) * length
    row = tl.load(x + start + columns, columns < length, 0).to(tl.float32)
    tl.store(y + start + columns, tl.cumsum(row), columns < length)


def cubin_of(name: str, dtype: str, length: int, warps: int) -> bytes:
    """For an H100, and for addresses and a length that are multiples of 16, as Triton would find them."""
    kernel = globals()[name]
    pointer = {"float32": "*fp32", "bfloat16": "*bf16"}[dtype]
    signature = dict.fromkeys(kernel.arg_names, pointer) | {"length": "i32", "BLOCK": "constexpr"}
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(len(signature) - 1)}
    source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": triton.next_power_of_2(length)}, aligned)
    return triton.compile(
        source, target=GPUTarget("cuda", 90, 32), options={"num_warps": warps, "enable_fp_fusion": True}
    ).asm["cubin"]
