#pragma once

#include <optional>

#include "numpy_api.h"
#include "tilefold/array.h"

namespace tilefold::python {

/// From anything that `numpy.dtype` takes. Throws a TypeError that names a dtype we lack.
DType dtype_from(nb::handle dtype_like);
/// Nothing for a dtype that we lack.
std::optional<DType> known_dtype(PyArray_Descr* descr);
nb::object numpy_dtype(DType dtype);

inline PyArrayObject* as_ndarray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::tuple tuple_of(const Dims& dims);

/// An `ndarray` or a GpuArray.
bool is_array(nb::handle object);
/// Of either.
MutableView view_of(nb::handle array);

/// An uninitialised `ndarray` with this layout, which must be dense. `place` is its number among a call's results.
nb::object new_array(const Spec& spec, int64_t place);
/// An `ndarray` over the same memory, which shares its owner.
nb::object array_sharing(const Array& array);
void* data_of(nb::handle array);
nb::object new_scalar(DType dtype, void* value);

void bind_arrays(nb::module_& module);

}  // namespace tilefold::python
