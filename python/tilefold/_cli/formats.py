"""The formats of files, by their suffixes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from tilefold._cli import array_files, stores, tables
from tilefold._cli.archive import Archive, reading
from tilefold._cli.csv_text import Hints


class Format(NamedTuple):
    open: Callable[[Path], AbstractContextManager[Archive]]
    # For a format that stores the names of dimensions or of columns. `needs` is its extra and its library.
    save: Callable[[stores.Labelled, Path], None] | None = None
    needs: tuple[str, str] | None = None
    is_table: bool = False


_NETCDF = Format(stores.open_netcdf, stores.save_netcdf, ("netcdf", "netCDF4"))
_HDF5 = Format(stores.open_hdf5, stores.save_hdf5, ("hdf5", "h5py"))
FORMATS = {
    ".npy": Format(array_files.open_npy),
    ".npz": Format(array_files.open_npz),
    ".safetensors": Format(array_files.open_safetensors, needs=("safetensors", "safetensors")),
    ".zarr": Format(stores.open_zarr, stores.save_zarr, ("zarr", "zarr")),
    ".nc": _NETCDF,
    ".nc4": _NETCDF,
    ".h5": _HDF5,
    ".hdf5": _HDF5,
    ".parquet": Format(tables.open_parquet, tables.save_parquet, ("parquet", "pyarrow.parquet"), is_table=True),
    ".csv": Format(tables.open_csv, tables.save_csv, is_table=True),
}
SUFFIXES = ", ".join(FORMATS)


@contextmanager
def open_archive(path: Path, hints: Hints | None = None) -> Iterator[Archive]:
    """`hints` are for a CSV file."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path} must end in one of {SUFFIXES}")
    with reading(path), tables.open_csv(path, hints) if suffix == ".csv" else FORMATS[suffix].open(path) as archive:
        yield archive
