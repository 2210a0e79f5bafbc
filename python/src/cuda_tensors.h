// PyTorch's CUDA tensors, read and allocated with few calls into Python. Small kernels take a GPU a few microseconds,
// so the host's time for a call decides how fast a model runs.

#pragma once

#include <optional>

#include "gpu_arrays.h"

namespace tilefold::python {

/// Views the *plain* CUDA tensors among one call's arguments: those that have memory of their own, and that no
/// autograd, transform or tracer is watching. For any other, the Python code decides what to do, and says what is
/// wrong.
class PlainTensors {
 public:
  /// A GpuArray, or null.
  nb::object view(nb::handle value);
  /// The Library of _deferred/libraries.py for such tensors.
  static nb::handle deferred_library();

 private:
  Device device_;
  std::optional<bool> is_unwatched_;
};

/// Whether the thread is outside all fused and traced functions.
bool may_run_at_once();

void bind_cuda_tensors(nb::module_& module);

}  // namespace tilefold::python
