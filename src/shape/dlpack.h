#pragma once

#include <dlpack/dlpack.h>

#include <memory>

#include "tilefold/view.h"

namespace tilefold {

/// The tensor keeps `owner` alive until its deleter is called. The view's strides must be whole elements.
DLManagedTensor* to_dlpack(const MutableView& view, std::shared_ptr<void> owner);

}  // namespace tilefold
