#pragma once

#include <memory>

#include "numpy_api.h"
#include "tilefold/view.h"

namespace tilefold::python {

/// An array in a GPU's memory, in the place of the NumPy view that an array on the host gets.
struct GpuArray {
  MutableView view;
  std::shared_ptr<void> owner;
  /// The module that imported it, which makes and exports its results. See _gpu.py.
  nb::object library;
  nb::object source;  ///< That library's own array.
};

/// Null for any other object.
const GpuArray* as_gpu_array(nb::handle object);

void bind_gpu_arrays(nb::module_& module);

}  // namespace tilefold::python
