#pragma once

#include "backend/cuda/gpu.h"

namespace tilefold::cuda {

/// Builds a unit with the host's compiler, and runs it at once on the calling thread. What a GPU would not forgive, or
/// might get wrong, throws a DeviceFault.
Gpu& model();

}  // namespace tilefold::cuda
