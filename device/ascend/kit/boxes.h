// The sizes of the vector unit, and the shapes of what is copied to and from the Unified Buffer.

#pragma once

#include "kernel_operator.h"

namespace tilefold::kit {

using AscendC::CMPMODE;
using AscendC::HardEvent;
using AscendC::RoundMode;

/// `GetVecLen()` cannot give this: an .asc file is also compiled for the host, where that is 0.
constexpr uint32_t VECTOR_BYTES = 256;
/// Every value takes one 32-bit lane, a *word*.
constexpr uint32_t WORD_BYTES = sizeof(uint32_t);
constexpr uint32_t LANES = VECTOR_BYTES / WORD_BYTES;
constexpr uint32_t BLOCK_BYTES = 32;
constexpr uint32_t BLOCK_WORDS = BLOCK_BYTES / WORD_BYTES;

template <class T>
__aicore__ inline T MinOf(T a, T b) {
  return a < b ? a : b;
}

template <class T>
__aicore__ inline T MaxOf(T a, T b) {
  return a < b ? b : a;
}

template <class T>
__aicore__ inline T CeilDiv(T count, T step) {
  return (count + step - 1) / step;
}

template <class T>
__aicore__ inline T CeilAlign(T count, T step) {
  return CeilDiv(count, step) * step;
}

/// One axis of a copy, in elements.
struct Run {
  uint32_t count = 1;
  int64_t gmStride = 0;
  uint32_t ubStride = 0;
};

struct Offsets {
  int64_t gm = 0;
  uint32_t ub = 0;
};

/// The part of an array that a tile holds, innermost axis first. Each row starts on a block of the Unified Buffer.
struct Box {
  /// The axes of the longest pattern, and one for the groups.
  static constexpr int32_t MAX_RANK = 10;

  __aicore__ inline void Add(Run run) {
    if (rank > 0) {
      Run& inner = runs[rank - 1];
      const bool isDense = run.gmStride == inner.count * inner.gmStride && run.ubStride == inner.count * inner.ubStride;
      const bool continues = isDense && (rank > 1 || inner.gmStride == 1);
      if (continues) inner.count *= run.count;
      if (continues || run.count == 1) return;
    }
    runs[rank++] = run;
  }

  /// Count gives the number of points in the axes from `first` outwards, and Locate the offsets of one of them.
  __aicore__ inline uint32_t Count(int32_t first) const {
    uint32_t count = 1;
    for (int32_t axis = first; axis < rank; ++axis) count *= runs[axis].count;
    return count;
  }
  __aicore__ inline Offsets Locate(int32_t first, uint32_t point) const {
    Offsets at = {offset, 0};
    for (int32_t axis = first; axis < rank; ++axis) {
      at.gm += point % runs[axis].count * runs[axis].gmStride;
      at.ub += point % runs[axis].count * runs[axis].ubStride;
      point /= runs[axis].count;
    }
    return at;
  }

  int64_t offset = 0;
  int32_t rank = 0;
  Run runs[MAX_RANK];
};

/// The largest count within DataCopyPad's limit of 4095 that leaves the next copy aligned.
constexpr uint32_t MAX_BURSTS = 4064;

/// Rows of words in a plane.
struct Block {
  uint16_t rows;
  uint32_t pitch;
  uint32_t width;
};

template <HardEvent EVENT>
__aicore__ inline void Await(AscendC::TPipe& pipe) {
  const auto id = static_cast<event_t>(pipe.FetchEventID(EVENT));
  AscendC::SetFlag<EVENT>(id);
  AscendC::WaitFlag<EVENT>(id);
}

}  // namespace tilefold::kit
