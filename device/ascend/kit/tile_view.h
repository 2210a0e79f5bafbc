// What the body of a custom operation is given.

#pragma once

#include "boxes.h"

namespace tilefold::kit {

/// A body's part of one array, in the Unified Buffer. It is row-major, and each row starts on a block.
template <class T, int32_t RANK>
struct TileView {
  __ubuf__ T* data;
  uint32_t shape[RANK > 0 ? RANK : 1];
  uint32_t strides[RANK > 0 ? RANK : 1];  ///< In elements. The last is 1.
  AscendC::LocalTensor<T> tensor;         ///< The same memory as `data`.
};

}  // namespace tilefold::kit
