// The Unified Buffer is divided into *planes*. A plane holds one value for each element of a tile, or for each output.

#pragma once

#include "boxes.h"

namespace tilefold::kit {

using Words = AscendC::LocalTensor<int32_t>;

/// Several planes with room for `count` values each. A copied array keeps its own element type, and any other value
/// takes a word. A plane is named by the bytes that one value takes in all the planes before it: a plane of halves and
/// two of floats are 0, 2 and 6.
struct Planes {
  template <class T>
  __aicore__ inline __ubuf__ T* At(uint32_t plane) const {
    return (__ubuf__ T*)((__ubuf__ uint8_t*)tensor.GetPhyAddr() + plane * count + skippedBytes);
  }
  template <class T>
  __aicore__ inline AscendC::LocalTensor<T> Tensor(uint32_t plane) const {
    return tensor[plane * count + skippedBytes].template ReinterpretCast<T>();
  }
  /// These two are for planes that all hold words, and number them from 0.
  __aicore__ inline Words operator[](uint32_t number) const { return Tensor<int32_t>(number * WORD_BYTES); }
  __aicore__ inline Planes After(uint32_t planes) const { return From(planes * count); }
  /// The same planes, from a later word on.
  __aicore__ inline Planes From(uint32_t word) const { return {tensor, count, skippedBytes + word * WORD_BYTES}; }

  AscendC::LocalTensor<uint8_t> tensor;
  uint32_t count = 0;
  uint32_t skippedBytes = 0;
};

/// Planes that only the vector unit uses, and that need no queue.
class Scratch : public Planes {
 public:
  /// `bytes` is for one value in all the planes, and `bufSize` for one whole plane of words.
  __aicore__ inline void Init(AscendC::TPipe& pipe, uint32_t bytes, int64_t bufSize) {
    count = static_cast<uint32_t>(bufSize / WORD_BYTES);
    if (bytes * count == 0) return;
    pipe.InitBuffer(buffer_, bytes * count);
    tensor = buffer_.Get<uint8_t>();
  }

 private:
  AscendC::TBuf<AscendC::TPosition::VECCALC> buffer_;
};

/// Planes that pass between a copy and the vector unit. The queue keeps the two pipes in step, and with two buffers
/// it lets one tile's copy run beside another's work.
template <AscendC::TPosition POSITION>
class Queued : public Planes {
 public:
  __aicore__ inline void Init(AscendC::TPipe& pipe, uint32_t bytes, int64_t bufSize, int32_t bufferNum) {
    count = static_cast<uint32_t>(bufSize / WORD_BYTES);
    isUsed_ = bytes * count > 0;
    if (isUsed_) pipe.InitBuffer(queue_, static_cast<uint8_t>(bufferNum), bytes * count);
  }

  __aicore__ inline void Alloc() {
    if (isUsed_) tensor = queue_.template AllocTensor<uint8_t>();
  }
  /// Passes the planes from the pipe that has filled them to the pipe that will read them.
  __aicore__ inline void HandOver() {
    if (!isUsed_) return;
    queue_.EnQue(tensor);
    tensor = queue_.template DeQue<uint8_t>();
  }
  __aicore__ inline void Free() {
    if (isUsed_) queue_.FreeTensor(tensor);
  }

 private:
  AscendC::TQue<POSITION, 1> queue_;
  bool isUsed_ = false;
};

}  // namespace tilefold::kit
