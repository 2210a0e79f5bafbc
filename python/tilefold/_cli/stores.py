"""Reads and writes NetCDF, Zarr and HDF5. xarray decodes fill values and scale factors, and Dask reads the chunks."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import tilefold as fold
from tilefold._cli.archive import Archive, Member, Unusable, library_for, usable
from tilefold._cli.dimensions import Coordinate, Dimension, Dimensions

# A larger array stays on the disk, and is read in chunks of about the second size.
MAX_LOADED_BYTES = 256 << 20
_CHUNK_BYTES = 32 << 20
# Times stay numbers with their units, so that a result's coordinates are written as they were read.
_DECODING = {"decode_times": False, "decode_timedelta": False}
_LISTED = ("units", "long_name", "_FillValue", "missing_value", "scale_factor", "add_offset")
_UNWRITTEN = "unwritten"  # In a variable's encoding: an integer that is missing if it occurs.

Labelled = Mapping[str, tuple[Any, Dimensions]]


@fold.fuse
def _has(data: Any, value: int) -> Any:
    return (data == value).any()


@fold.fuse
def _with_nan_for(data: Any, value: int) -> Any:
    return np.where(data == value, np.nan, data)


def _member(label: str, variable: Any, dimensions: Dimensions | None, stored_chunks: Any = None) -> Member:
    """`variable` is xarray's, decoded and not yet read."""

    def read() -> Any:
        data, unwritten = read_as_stored(), variable.encoding.get(_UNWRITTEN)
        return _with_nan_for(data, unwritten) if unwritten is not None and bool(_has(data, unwritten)) else data

    def read_as_stored() -> Any:
        if usable(variable, label).nbytes <= MAX_LOADED_BYTES:
            return np.asarray(variable.values)
        from dask.array.core import normalize_chunks

        chunks = normalize_chunks("auto", variable.shape, _CHUNK_BYTES, variable.dtype, stored_chunks)
        return variable.chunk(dict(zip(variable.dims, chunks, strict=True))).data

    def describe() -> dict[str, Any]:
        attributes = variable.encoding | variable.attrs
        notes = {
            key: np.asarray(attributes[key]).squeeze().astype(str).tolist() for key in _LISTED if key in attributes
        }
        chunks = {"chunks": list(stored_chunks)} if stored_chunks else {}
        return {"dtype": variable.dtype.name, "shape": variable.shape} | chunks | notes

    return Member(read, describe, dimensions)


def _members_of(path: Path, group: str, dataset: Any) -> dict[str, Member]:
    coordinates = {
        name: Coordinate(dataset[name].values, dataset[name].attrs) for name in dataset.dims if name in dataset.coords
    }
    members = {}
    for name, variable in dataset.variables.items():
        key = f"{group}/{name}".lstrip("/")
        dimensions = tuple(Dimension(dim, coordinates.get(dim)) for dim in variable.dims)
        chunks = variable.encoding.get("chunksizes") or variable.encoding.get("chunks")
        members[key] = _member(
            f"{path}:{key}", variable, dimensions if len({*variable.dims}) == variable.ndim else None, chunks
        )
    return members


def _plain_member(extra: str, label: str, stored: Any, dimensions: Dimensions) -> Member:
    """For an array of h5py or zarr."""
    xarray = library_for(extra, "xarray")
    from xarray.core.indexing import LazilyIndexedArray

    class Stored(xarray.backends.BackendArray):  # type: ignore[misc, name-defined]
        shape, dtype = stored.shape, stored.dtype

        def __getitem__(self, key: Any) -> Any:
            indexing = xarray.core.indexing
            return indexing.explicit_indexing_adapter(
                key, self.shape, indexing.IndexingSupport.BASIC, stored.__getitem__
            )

    attributes = {key: stored.attrs[key] for key in (*_LISTED, "_Unsigned") if key in stored.attrs}
    encoded = xarray.Variable([f"axis {i}" for i in range(len(stored.shape))], LazilyIndexedArray(Stored()), attributes)
    variable = xarray.decode_cf(xarray.Dataset({"array": encoded}), **_DECODING)["array"].variable
    has_names = len({name for name, _ in dimensions if name}) == len(stored.shape)
    return _member(label, variable, dimensions if has_names else None, stored.chunks)


def _decoded(xarray: Any, dataset: Any, default_fills: Mapping[str, Any]) -> Any:
    """NetCDF has a fill value for what was never written even if a variable names none, which xarray does not apply."""
    for name in dataset.variables.keys() - dataset.dims:
        variable = dataset.variables[name]
        fill = default_fills.get(variable.dtype.str[1:])
        if fill is None or variable.attrs.keys() & {"_FillValue", "missing_value", "_Unsigned"}:
            continue
        if variable.dtype.kind == "f":
            variable.attrs["_FillValue"] = variable.dtype.type(fill)
        elif variable.dtype.kind == "i" and variable.dtype.itemsize > 1:
            # Integers that are not packed stay integers, unless one is missing.
            is_packed = variable.attrs.keys() & {"scale_factor", "add_offset"}
            (variable.attrs if is_packed else variable.encoding)["_FillValue" if is_packed else _UNWRITTEN] = fill
    return xarray.decode_cf(dataset, **_DECODING)


@contextmanager
def open_netcdf(path: Path) -> Iterator[Archive]:
    netcdf, xarray, _ = (library_for("netcdf", module) for module in ("netCDF4", "xarray", "dask.array"))
    groups = xarray.open_groups(path, engine="netcdf4", cache=False, mask_and_scale=False, **_DECODING)
    try:
        members: dict[str, Member] = {}
        for group, dataset in groups.items():
            members |= _members_of(path, group, _decoded(xarray, dataset, netcdf.default_fillvals))
        yield Archive(members)
    finally:
        # xarray opens the file again for whatever is still to be read.
        for dataset in groups.values():
            dataset.close()


@contextmanager
def open_zarr(path: Path) -> Iterator[Archive]:
    zarr, xarray, _ = (library_for("zarr", module) for module in ("zarr", "xarray", "dask.array"))
    root = zarr.open(path, mode="r")
    nodes = {path.stem: root} if isinstance(root, zarr.Array) else dict(sorted(root.members(max_depth=None)))
    by_group: dict[str, dict[str, Any]] = {}
    for key, node in nodes.items():
        if isinstance(node, zarr.Array):
            by_group.setdefault(key.rpartition("/")[0], {})[key] = node
    members: dict[str, Member] = {}
    for group, arrays in by_group.items():
        names = {
            key: x.attrs.get("_ARRAY_DIMENSIONS", getattr(x.metadata, "dimension_names", None))
            for key, x in arrays.items()
        }
        if isinstance(root, zarr.Group) and all(names[key] or not x.shape for key, x in arrays.items()):
            members |= _members_of(
                path, group, xarray.open_zarr(path, group or None, chunks=None, consolidated=False, **_DECODING)
            )
        else:
            members |= {
                key: _plain_member("zarr", f"{path}:{key}", x, tuple(map(Dimension, names[key] or ())))
                for key, x in arrays.items()
            }
    yield Archive(members)


def _hdf5_dimension(dim: Any) -> Dimension:
    if not len(dim):
        return Dimension(dim.label)
    scale = dim[0]
    # NetCDF marks a scale that only gives the dimension its name.
    has_values = not scale.attrs.get("NAME", b"").startswith(b"This is a netCDF dimension but not")
    stored = {key: scale.attrs[key] for key in ("units", "calendar") if key in scale.attrs}
    attributes = {key: value.decode() if isinstance(value, bytes) else value for key, value in stored.items()}
    coordinate = (
        Coordinate((scale.asstr() if scale.dtype.kind in "OS" else scale)[()], attributes) if has_values else None
    )
    return Dimension(dim.label or scale.name.rpartition("/")[2], coordinate)


@contextmanager
def open_hdf5(path: Path) -> Iterator[Archive]:
    h5py, _ = (library_for("hdf5", module) for module in ("h5py", "dask.array"))
    members: dict[str, Member] = {}

    def visit(key: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            members[key] = _plain_member("hdf5", f"{path}:{key}", node, tuple(map(_hdf5_dimension, node.dims)))

    # The file stays open for as long as one of its arrays is in use.
    h5py.File(path, "r").visititems(visit)
    yield Archive(members)


def _with_coordinates(results: Labelled) -> Iterator[tuple[str, Any, list[str], dict[str, Any]]]:
    """The name, the values, the dimensions' names and the attributes of each variable to write."""
    coordinates = {name: own for _, dimensions in results.values() for name, own in dimensions if own is not None}
    for name, (values, attributes) in coordinates.items():
        # The bounds that it refers to are not written.
        yield name, values, [name], {key: value for key, value in attributes.items() if key != "bounds"}
    for name, (array, dimensions) in results.items():
        yield name, array, [dimension.name for dimension in dimensions], {}


def _copy(array: Any, stored: Any, dtype: Any = None) -> None:
    """In slabs, since a library may copy whatever it is given."""
    if array.ndim == 0:
        stored[...] = array.astype(dtype or array.dtype)
        return
    step = max(_CHUNK_BYTES // max(array.itemsize * math.prod(array.shape[1:]), 1), 1)
    for start in range(0, len(array), step):
        slab = array[start : start + step]
        stored[start : start + len(slab)] = slab.astype(dtype or array.dtype, copy=False)


def save_netcdf(results: Labelled, path: Path) -> None:
    with library_for("netcdf", "netCDF4").Dataset(path, "w") as file:
        for name, array, dims, attributes in _with_coordinates(results):
            for dim, length in zip(dims, array.shape, strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, length)
            # NetCDF has neither halves nor bools. xarray reads bools back by the attribute.
            dtype = {"b": np.int8, "U": object}.get(
                array.dtype.kind, np.float32 if array.dtype == np.float16 else array.dtype
            )
            variable = file.createVariable(name, str if array.dtype.kind in "OU" else dtype, dims, fill_value=False)
            variable.setncatts(attributes | ({"dtype": "bool"} if array.dtype == bool else {}))
            _copy(array, variable, dtype)


def save_zarr(results: Labelled, path: Path) -> None:
    zarr = library_for("zarr", "zarr")
    group = zarr.open_group(path, mode="w-")
    for name, array, dims, attributes in _with_coordinates(results):
        plain = {key: np.asarray(value).tolist() for key, value in attributes.items()}
        dtype = str if array.dtype.kind in "OU" else array.dtype
        _copy(array, group.create_array(name, shape=array.shape, dtype=dtype, dimension_names=dims, attributes=plain))
    zarr.consolidate_metadata(path)


def save_hdf5(results: Labelled, path: Path) -> None:
    with library_for("hdf5", "h5py").File(path, "w") as file:
        for name, array, dims, attributes in _with_coordinates(results):
            if "/" in name:
                raise Unusable(f"the name {name!r} has a slash, which HDF5 would take for a group")
            dataset = file.create_dataset(name, data=array.astype(object) if array.dtype.kind == "U" else array)
            dataset.attrs.update(attributes)
            for dim, label in zip(dataset.dims, dims, strict=True):
                dim.label = label
                if label == name:
                    dataset.make_scale(name)
                elif label in file:
                    dim.attach_scale(file[label])
