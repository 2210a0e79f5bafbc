"""Writes EuclideanNorm as a registered Ascend operator, into the folder `operator` beside this file."""

from pathlib import Path
from typing import Any

import numpy as np

import tilefold as fold


def euclidean_norm(x: Any) -> Any:
    wide = x.astype(np.float32)
    return np.sqrt(np.sum(wide * wide, axis=-1)).astype(x.dtype)


def emit(directory: Path) -> list[Path]:
    return fold.emit(
        euclidean_norm,
        fold.spec((128, 1024), "float32"),
        directory=directory,
        dtypes=["float16", "bfloat16", "float32", "int32"],
        form="operator",
        axes="input",
        overwrite=True,
    )


if __name__ == "__main__":
    print(*emit(Path(__file__).parent / "operator"), sep="\n")
