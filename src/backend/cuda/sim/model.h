#pragma once

#include "backend/cuda/gpu.h"

namespace tilefold::cuda {

/// The model of a GPU. It builds kernels with the host's compiler, and runs each launch at once on the calling thread.
/// An access out of bounds, a race in shared memory or a missed barrier throws a DeviceFault.
Gpu& model();

}  // namespace tilefold::cuda
