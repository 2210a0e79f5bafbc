// Reads and logs the inputs and attributes of EuclideanNorm. Emitted by Tilefold.

#pragma once

#include "../op_kernel/arch35/tilefold/framework.h"
#include "euclidean_norm_tiling.h"

namespace NsEuclideanNorm {

/// Gives false if the axes are not known yet.
template <class Context>
bool ReadArguments(Context* context, kit::Call& call, Arguments& args) {
  kit::ReadInput(context, 0, /*isOptional=*/false, call, args.inputs[0]);
  call.keepDims = false;
  bool noopWithEmptyAxes = false;
  kit::ReadAttribute<bool>(context, 0, "keep_dims", call.keepDims);
  kit::ReadAttribute<bool>(context, 1, "noop_with_empty_axes", noopWithEmptyAxes);
  return kit::ReadAxesInput(context, 1, call, args.inputs[0], noopWithEmptyAxes);
}

}  // namespace NsEuclideanNorm
