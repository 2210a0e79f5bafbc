// Vector calls on a rectangle of words.
//
// A call makes up to 255 *repeats* of 64 lanes, and takes each operand up to 255 blocks further for each repeat. So a
// rectangle is cut into *strips* of 64 columns, and a call goes either down one strip or along one row. Every function
// of this chip's kit ends with a barrier, and expects one before it.

#pragma once

#include "planes.h"

namespace tilefold::kit {

using Floats = AscendC::LocalTensor<float>;

constexpr uint32_t MAX_REPEATS = 255;
constexpr uint32_t MAX_STEP = 255 * BLOCK_WORDS;

__aicore__ inline void Barrier() { AscendC::PipeBarrier<PIPE_V>(); }

template <class T, class U>
__aicore__ inline AscendC::LocalTensor<T> As(const AscendC::LocalTensor<U>& tensor) {
  return tensor.template ReinterpretCast<T>();
}

/// The columns from `skipped` up to `width`. An operand starts on a block, so a mask leaves out the first few.
struct Rectangle {
  uint32_t rows;
  uint32_t width;
  uint32_t skipped = 0;
};

/// One operand of a call on a rectangle. The steps are in words, and are whole blocks.
template <class T>
struct Strided {
  AscendC::LocalTensor<T> tensor;
  uint32_t rowStep;  ///< 0 gives every row the same values.
  uint32_t stripStep = LANES;
  uint8_t blockStride = 1;  ///< 0 repeats the first block all along a strip.
};

/// Goes through the calls that cover a rectangle, with as few as its operands' longest steps allow.
class Cover {
 public:
  __aicore__ inline Cover(Rectangle area, uint32_t rowStep, uint32_t stripStep)
      : area_(area), canGoDown_(rowStep <= MAX_STEP), canGoAlong_(stripStep <= MAX_STEP), row_(area.rows) {}

  __aicore__ inline bool Next() {
    if (goesDown_) {
      row_ = (row_ + repeats) % area_.rows;
      if (row_ == 0) ++strip_;
    } else {
      strip_ += repeats;
      if (strip_ == end_ && ++row_ < area_.rows) strip_ = begin_;
    }
    if (strip_ == end_ && !BeginStrips()) return false;
    const uint32_t along = canGoAlong_ ? end_ - strip_ : 1;
    repeats = static_cast<uint8_t>(MinOf(goesDown_ ? area_.rows - row_ : along, MAX_REPEATS));
    return true;
  }

  template <class T>
  __aicore__ inline AscendC::LocalTensor<T> Start(const Strided<T>& operand) const {
    return operand.tensor[row_ * operand.rowStep + strip_ * operand.stripStep];
  }
  template <class T>
  __aicore__ inline uint8_t Stride(const Strided<T>& operand) const {
    return static_cast<uint8_t>(repeats == 1 ? 0 : (goesDown_ ? operand.rowStep : operand.stripStep) / BLOCK_WORDS);
  }

  uint64_t mask[2] = {};
  uint8_t repeats = 0;

 private:
  /// Takes the next strips that have one mask: a ragged one, or all the whole ones.
  __aicore__ inline bool BeginStrips() {
    if (area_.rows == 0 || end_ * LANES >= area_.width) return false;
    begin_ = end_;
    const uint32_t lanes = MinOf(area_.width - begin_ * LANES, LANES);
    const uint32_t skipped = begin_ == 0 ? area_.skipped : 0;
    mask[0] = ~uint64_t{0} >> (LANES - lanes) >> skipped << skipped;
    end_ = lanes - skipped < LANES ? begin_ + 1 : area_.width / LANES;
    goesDown_ = canGoDown_ && (end_ - begin_ <= area_.rows || !canGoAlong_);
    row_ = 0;
    return true;
  }

  Rectangle area_;
  bool canGoDown_;
  bool canGoAlong_;
  bool goesDown_ = false;
  uint32_t row_;
  uint32_t strip_ = 0;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
};

// The calls on two tensors, as types.

struct Plus {
  static constexpr AscendC::ReduceType REDUCTION = AscendC::ReduceType::SUM;
  template <class... Arguments>
  static __aicore__ inline void Call(Arguments&&... arguments) {
    AscendC::Add(arguments...);
  }
};

struct Minus {
  template <class... Arguments>
  static __aicore__ inline void Call(Arguments&&... arguments) {
    AscendC::Sub(arguments...);
  }
};

struct Times {
  template <class... Arguments>
  static __aicore__ inline void Call(Arguments&&... arguments) {
    AscendC::Mul(arguments...);
  }
};

struct Over {
  template <class... Arguments>
  static __aicore__ inline void Call(Arguments&&... arguments) {
    AscendC::Div(arguments...);
  }
};

struct Larger {
  static constexpr AscendC::ReduceType REDUCTION = AscendC::ReduceType::MAX;
  template <class... Arguments>
  static __aicore__ inline void Call(Arguments&&... arguments) {
    AscendC::Max(arguments...);
  }
};

struct Smaller {
  static constexpr AscendC::ReduceType REDUCTION = AscendC::ReduceType::MIN;
  template <class... Arguments>
  static __aicore__ inline void Call(Arguments&&... arguments) {
    AscendC::Min(arguments...);
  }
};

template <class Op, class T>
__aicore__ inline void Apply(Rectangle area, const Strided<T>& dst, const Strided<T>& a, const Strided<T>& b) {
  Cover cover(area, MaxOf(dst.rowStep, MaxOf(a.rowStep, b.rowStep)),
              MaxOf(dst.stripStep, MaxOf(a.stripStep, b.stripStep)));
  while (cover.Next()) {
    const AscendC::BinaryRepeatParams strides(1, a.blockStride, b.blockStride, cover.Stride(dst), cover.Stride(a),
                                              cover.Stride(b));
    Op::Call(cover.Start(dst), cover.Start(a), cover.Start(b), cover.mask, cover.repeats, strides);
  }
  Barrier();
}

/// Adding the integer 0 keeps every bit.
__aicore__ inline void Move(Rectangle area, const Strided<int32_t>& dst, const Strided<int32_t>& src) {
  for (Cover cover(area, MaxOf(dst.rowStep, src.rowStep), MaxOf(dst.stripStep, src.stripStep)); cover.Next();) {
    const AscendC::UnaryRepeatParams strides(1, src.blockStride, cover.Stride(dst), cover.Stride(src));
    AscendC::Adds(cover.Start(dst), cover.Start(src), int32_t{0}, cover.mask, cover.repeats, strides);
  }
  Barrier();
}

/// Sets the columns from `first` up to `end` of each row.
__aicore__ inline void FillColumns(const Words& plane, uint32_t word, uint32_t rows, uint32_t pitch, uint32_t first,
                                   uint32_t end) {
  if (first >= end) return;
  const uint32_t start = first / BLOCK_WORDS * BLOCK_WORDS;
  const Strided<int32_t> dst = {plane[start], pitch};
  for (Cover cover({rows, end - start, first - start}, pitch, LANES); cover.Next();)
    AscendC::Duplicate(cover.Start(dst), static_cast<int32_t>(word), cover.mask, cover.repeats, 1, cover.Stride(dst));
  Barrier();
}

}  // namespace tilefold::kit
