// The Unified Buffer is divided into *planes*. A plane holds one 32-bit word per element of a tile, or per output.

#pragma once

#include "copies.h"

namespace tilefold::kit {

/// Several planes of one size. A copied array keeps its own element type, so a 64-bit array takes two planes.
struct Planes {
  template <class T>
  __aicore__ inline __ubuf__ T* At(uint32_t plane) const {
    return (__ubuf__ T*)((__ubuf__ uint32_t*)tensor.GetPhyAddr() + plane * words + skipped);
  }
  template <class T>
  __aicore__ inline AscendC::LocalTensor<T> Tensor(uint32_t plane) const {
    return tensor[plane * words + skipped].template ReinterpretCast<T>();
  }
  /// The same planes, from a later word on.
  __aicore__ inline Planes From(uint32_t word) const { return {tensor, words, skipped + word}; }

  AscendC::LocalTensor<uint32_t> tensor;
  uint32_t words = 0;
  uint32_t skipped = 0;
};

/// Planes that only vector functions use. Those run in order, so they need no queue.
class Scratch : public Planes {
 public:
  __aicore__ inline void Init(AscendC::TPipe& pipe, uint32_t count, int64_t planeBytes) {
    words = static_cast<uint32_t>(planeBytes / sizeof(uint32_t));
    if (count * words == 0) return;
    pipe.InitBuffer(buffer_, count * words * sizeof(uint32_t));
    tensor = buffer_.Get<uint32_t>();
  }

 private:
  AscendC::TBuf<AscendC::TPosition::VECCALC> buffer_;
};

/// Planes that pass between a copy and vector functions. The queue keeps the two pipes in step, and with two buffers
/// it lets one tile's copy run beside another's work.
template <AscendC::TPosition POSITION>
class Queued : public Planes {
 public:
  __aicore__ inline void Init(AscendC::TPipe& pipe, uint32_t count, int64_t planeBytes, int32_t bufferNum) {
    words = static_cast<uint32_t>(planeBytes / sizeof(uint32_t));
    isUsed_ = count * words > 0;
    if (isUsed_) pipe.InitBuffer(queue_, static_cast<uint8_t>(bufferNum), count * words * sizeof(uint32_t));
  }

  __aicore__ inline void Alloc() {
    if (isUsed_) tensor = queue_.template AllocTensor<uint32_t>();
  }
  /// Passes the planes from the pipe that has filled them to the pipe that will read them.
  __aicore__ inline void HandOver() {
    if (!isUsed_) return;
    queue_.EnQue(tensor);
    tensor = queue_.template DeQue<uint32_t>();
  }
  __aicore__ inline void Free() {
    if (isUsed_) queue_.FreeTensor(tensor);
  }

 private:
  AscendC::TQue<POSITION, 1> queue_;
  bool isUsed_ = false;
};

/// A region to fill: words `from` to `to` of each of `rows` rows.
struct Gap {
  uint32_t rows;
  uint32_t pitch;
  uint32_t from;
  uint32_t to;
};

__aicore__ inline void Fill(__ubuf__ uint32_t* plane, uint32_t word, Gap gap) {
  if (gap.from >= gap.to) return;
  const uint32_t start = gap.from / BLOCK_WORDS * BLOCK_WORDS;
  asc_vf_call<FillVf>(plane + start, word, static_cast<uint16_t>(gap.rows), gap.pitch, gap.from - start,
                      gap.to - start);
}

}  // namespace tilefold::kit
