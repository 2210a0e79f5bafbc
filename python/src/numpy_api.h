#pragma once

#include <nanobind/nanobind.h>

// NumPy's table of functions is one for the whole extension. module.cpp defines it.
#define PY_ARRAY_UNIQUE_SYMBOL tilefold_numpy_api
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#ifndef TILEFOLD_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace tilefold::python {

namespace nb = nanobind;

/// Takes over a new reference from the C API, which gives null when it has raised an exception.
template <class Object>
nb::object owned(Object* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(reinterpret_cast<PyObject*>(result));
}

}  // namespace tilefold::python
