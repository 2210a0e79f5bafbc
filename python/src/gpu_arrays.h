#pragma once

#include <memory>
#include <vector>

#include "numpy_api.h"
#include "tilefold/array.h"

namespace tilefold::python {

/// An array in a GPU's memory, in the place of the NumPy view that an array on the host gets.
struct GpuArray {
  MutableView view;
  std::shared_ptr<void> owner;
  /// What makes and exports results of its kind: a Library of _arrays/gpu.py.
  nb::object library;
  nb::object source;  ///< That library's own array.
  bool is_read_only = false;
};

/// `stream` is a library's number for it, and `pool` a LentPool or None.
Device device_of_stream(int32_t ordinal, intptr_t stream, nb::handle pool);

/// Null for any other object.
const GpuArray* as_gpu_array(nb::handle object);

/// Keeps copies on a GPU of the host arrays that stand for constants in a call there.
class Uploads {
 public:
  /// Makes the view one of such a copy, unless it is on a GPU already or the call is not.
  void bring(View& view, const Device& device);

 private:
  std::vector<Array> copies_;
};

void bind_gpu_arrays(nb::module_& module);

}  // namespace tilefold::python
