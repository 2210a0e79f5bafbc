"""A softmax of one's own, with a body for each processor, between the two products of attention."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tilefold as fold

HERE = Path(__file__).parent


@functools.cache
def c_library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "softmax.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", HERE / "softmax.c", "-o", built, "-lm"], check=True)
        return ctypes.CDLL(str(built))


def softmax_along(axis: int, body: Any = None, **options: Any) -> fold.CustomOp:
    """The body on the host is the one in C, unless another is given."""
    if body is None:
        body = getattr(c_library(), f"softmax_along_{axis}")
        options["in_dtypes"] = np.float32
    constant = f"constexpr int AXIS = {axis};\n"
    return fold.custom_op(
        "...ij,->...ij",
        reduction="ij"[axis],
        name="softmax",
        cuda=constant + (HERE / "softmax.cuh").read_text(),
        ascend=constant + (HERE / "softmax.asc").read_text(),
        **options,
    )(body)


def main() -> None:
    softmax = softmax_along(1)

    @fold.fuse
    def attention(q: Any, k: Any, v: Any) -> Any:
        return softmax(q @ k.swapaxes(-1, -2), q.shape[-1] ** -0.5) @ v

    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 96, 64), np.float32)
    print(fold.explain(attention, q, k, v))
    right = fold.softmax(q.astype(np.float64) @ k.swapaxes(-1, -2) / 8) @ v
    for backend in ("cpu", "cuda-sim", "ascend-sim"):
        with fold.options(backend=backend):
            print(f"{backend}: largest error {np.abs(attention(q, k, v) - right).max():.1e}")


if __name__ == "__main__":
    main()
