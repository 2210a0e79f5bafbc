// Ascend C's calls on tensors in the Unified Buffer, each with the element types that the 910B takes.
//
// Most calls end either in a count of elements, or in a mask, a number of repeats and strides. Huawei's headers give
// the last two 8 bits, and so would cut a larger value silently. Here they are wide, so that the model can see it.

#pragma once

#include "ascend_sim/shell.h"

namespace AscendC {

enum class SELMODE : uint8_t { VSEL_TENSOR_SCALAR_MODE = 1, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_ONLY_VALUE = 2 };

struct UnaryRepeatParams {
  UnaryRepeatParams() = default;
  UnaryRepeatParams(int64_t dstBlk, int64_t srcBlk, int64_t dstRep, int64_t srcRep)
      : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep) {}

  int64_t dstBlkStride = 1, srcBlkStride = 1;
  int64_t dstRepStride = 8, srcRepStride = 8;
};

struct BinaryRepeatParams {
  BinaryRepeatParams() = default;
  BinaryRepeatParams(int64_t dstBlk, int64_t src0Blk, int64_t src1Blk, int64_t dstRep, int64_t src0Rep, int64_t src1Rep)
      : dstBlkStride(dstBlk),
        src0BlkStride(src0Blk),
        src1BlkStride(src1Blk),
        dstRepStride(dstRep),
        src0RepStride(src0Rep),
        src1RepStride(src1Rep) {}

  int64_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
  int64_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

struct BrcbRepeatParams {
  int64_t dstBlkStride = 1;
  int64_t dstRepStride = 8;
};

struct GatherMaskParams {
  uint8_t src0BlockStride = 1;
  uint16_t repeatTimes = 0;
  uint16_t src0RepeatStride = 8;
  uint8_t src1RepeatStride = 0;
};

namespace detail {

using ascend_sim::kIsOneOf;
using ascend_sim::Operation;
using ascend_sim::Repeats;

template <class T>
constexpr bool kIsHalfOrFloat = kIsOneOf<T, half, float>;
template <class T>
constexpr bool kIsArithmetic = kIsOneOf<T, half, float, int16_t, int32_t>;
template <class T>
constexpr bool kIsShort = kIsOneOf<T, int16_t, uint16_t>;
template <class T>
constexpr bool kIsShiftable = kIsShort<T> || kIsOneOf<T, int32_t, uint32_t>;
template <class T>
constexpr bool kIsMovable = sizeof(T) == 2 || sizeof(T) == 4;

template <class To, class From>
constexpr bool kCasts =
    (kIsOneOf<From, int8_t, uint8_t> && kIsOneOf<To, half>) || (kIsOneOf<From, int16_t> && kIsOneOf<To, half, float>) ||
    (kIsOneOf<From, half> && kIsOneOf<To, int8_t, uint8_t, int16_t, int32_t, float>) ||
    (kIsOneOf<From, bfloat16_t> && kIsOneOf<To, int32_t, float>) ||
    (kIsOneOf<From, int32_t> && kIsOneOf<To, int16_t, float, int64_t>) ||
    (kIsOneOf<From, float> && kIsOneOf<To, int16_t, half, bfloat16_t, int32_t, float, int64_t>) ||
    (kIsOneOf<From, int64_t> && kIsOneOf<To, int32_t, float>);

template <class To, class From>
constexpr bool TakesMode(RoundMode mode) {
  using ascend_sim::kIsFloat;
  if (mode != RoundMode::CAST_NONE) return kIsFloat<To> ? sizeof(To) <= sizeof(From) : kIsFloat<From>;
  if (kIsFloat<To>) return !kIsOneOf<From, int64_t> && (!kIsOneOf<From, float> || kIsOneOf<To, half>);
  return !kIsFloat<From> || sizeof(To) == 1;
}

inline Repeats Counted(int64_t count) { return {Repeats::Form::Count, count}; }
inline Repeats Masked(uint64_t lanes, int64_t times) {
  return {Repeats::Form::LeadingLanes, static_cast<int64_t>(lanes), times};
}
inline Repeats Masked(const uint64_t* bits, int64_t times) {
  return {Repeats::Form::MaskBits, 0, times, {bits[0], bits[1]}};
}

template <class T, class U>
ascend_sim::TensorCall Unary(const char* name, const LocalTensor<U>& dst, const LocalTensor<T>& src, Repeats repeats,
                             const UnaryRepeatParams& strides = {}, T scalar = {}) {
  return {name,
          ascend_sim::type_of<T>(),
          repeats,
          {BytesOf(dst), strides.dstBlkStride, strides.dstRepStride},
          {BytesOf(src), strides.srcBlkStride, strides.srcRepStride},
          {},
          ascend_sim::bits_of(scalar)};
}

template <class T, class U>
ascend_sim::TensorCall Binary(const char* name, const LocalTensor<U>& dst, const LocalTensor<T>& src0,
                              const LocalTensor<T>& src1, Repeats repeats, const BinaryRepeatParams& strides = {}) {
  return {name,
          ascend_sim::type_of<T>(),
          repeats,
          {BytesOf(dst), strides.dstBlkStride, strides.dstRepStride},
          {BytesOf(src0), strides.src0BlkStride, strides.src0RepStride},
          {BytesOf(src1), strides.src1BlkStride, strides.src1RepStride}};
}

inline ascend_sim::TensorUnit& Unit() { return ascend_sim::core().tensors(); }

template <class T, class U>
void Compare(CMPMODE mode, const ascend_sim::TensorCall& call) {
  static_assert((kIsHalfOrFloat<T> || kIsOneOf<T, int32_t>) && kIsOneOf<U, uint8_t>,
                "Compare does not take this element type");
  if (!kIsHalfOrFloat<T> && mode != CMPMODE::EQ) ascend_sim::core().refuse("Compare tests int32_t only for equality");
  Unit().compare(ascend_sim::Comparison(mode), call);
}

template <class T, class U>
void Select(SELMODE mode, const LocalTensor<U>& bits, const ascend_sim::TensorCall& call) {
  static_assert(kIsHalfOrFloat<T>, "Select does not take this element type");
  if ((mode == SELMODE::VSEL_TENSOR_SCALAR_MODE) != (call.second.address == nullptr))
    ascend_sim::core().refuse("Select's mode does not suit its second source");
  Unit().select(call, BytesOf(bits));
}

template <class To, class From>
void Cast(RoundMode mode, const ascend_sim::TensorCall& call) {
  static_assert(kCasts<To, From>, "the device has no Cast between these types");
  if (!TakesMode<To, From>(mode)) ascend_sim::core().refuse("this Cast does not take that RoundMode");
  Unit().cast(call, ascend_sim::type_of<To>(),
              ascend_sim::Round(mode == RoundMode::CAST_NONE ? RoundMode::CAST_RINT : mode));
}

}  // namespace detail

#define ASCEND_SIM_RUN(name, takes, operation, call)                         \
  static_assert(detail::takes<T>, #name " does not take this element type"); \
  detail::Unit().compute(detail::Operation::operation, detail::call)

#define ASCEND_SIM_ON_TENSOR(name, takes, operation)                                                      \
  template <class T>                                                                                      \
  void name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count) {                        \
    ASCEND_SIM_RUN(name, takes, operation, Unary(#name, dst, src, detail::Counted(count)));               \
  }                                                                                                       \
  template <class T, class Mask>                                                                          \
  void name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Mask mask, int64_t times,               \
            const UnaryRepeatParams& strides) {                                                           \
    ASCEND_SIM_RUN(name, takes, operation, Unary(#name, dst, src, detail::Masked(mask, times), strides)); \
  }

#define ASCEND_SIM_ON_TENSORS(name, takes, operation)                                                             \
  template <class T>                                                                                              \
  void name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int32_t count) {   \
    ASCEND_SIM_RUN(name, takes, operation, Binary(#name, dst, src0, src1, detail::Counted(count)));               \
  }                                                                                                               \
  template <class T, class Mask>                                                                                  \
  void name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, Mask mask,         \
            int64_t times, const BinaryRepeatParams& strides) {                                                   \
    ASCEND_SIM_RUN(name, takes, operation, Binary(#name, dst, src0, src1, detail::Masked(mask, times), strides)); \
  }

#define ASCEND_SIM_ON_TENSOR_AND_SCALAR(name, takes, operation)                                                   \
  template <class T>                                                                                              \
  void name(const LocalTensor<T>& dst, const LocalTensor<T>& src, T scalar, int32_t count) {                      \
    ASCEND_SIM_RUN(name, takes, operation, Unary(#name, dst, src, detail::Counted(count), {}, scalar));           \
  }                                                                                                               \
  template <class T, class Mask>                                                                                  \
  void name(const LocalTensor<T>& dst, const LocalTensor<T>& src, T scalar, Mask mask, int64_t times,             \
            const UnaryRepeatParams& strides) {                                                                   \
    ASCEND_SIM_RUN(name, takes, operation, Unary(#name, dst, src, detail::Masked(mask, times), strides, scalar)); \
  }

ASCEND_SIM_ON_TENSORS(Add, kIsArithmetic, Add)
ASCEND_SIM_ON_TENSORS(Sub, kIsArithmetic, Sub)
ASCEND_SIM_ON_TENSORS(Mul, kIsArithmetic, Mul)
ASCEND_SIM_ON_TENSORS(Max, kIsArithmetic, Max)
ASCEND_SIM_ON_TENSORS(Min, kIsArithmetic, Min)
ASCEND_SIM_ON_TENSORS(Div, kIsHalfOrFloat, Div)
ASCEND_SIM_ON_TENSORS(MulAddDst, kIsHalfOrFloat, MulAddDst)
ASCEND_SIM_ON_TENSORS(FusedMulAdd, kIsHalfOrFloat, MulDstAdd)
ASCEND_SIM_ON_TENSORS(And, kIsShort, And)
ASCEND_SIM_ON_TENSORS(Or, kIsShort, Or)
ASCEND_SIM_ON_TENSOR(Not, kIsShort, Not)
ASCEND_SIM_ON_TENSOR(Abs, kIsHalfOrFloat, Abs)
ASCEND_SIM_ON_TENSOR(Relu, kIsHalfOrFloat, Relu)
ASCEND_SIM_ON_TENSOR(Exp, kIsHalfOrFloat, Exp)
ASCEND_SIM_ON_TENSOR(Ln, kIsHalfOrFloat, Ln)
ASCEND_SIM_ON_TENSOR(Sqrt, kIsHalfOrFloat, Sqrt)
ASCEND_SIM_ON_TENSOR_AND_SCALAR(Adds, kIsArithmetic, Add)
ASCEND_SIM_ON_TENSOR_AND_SCALAR(Muls, kIsArithmetic, Mul)
ASCEND_SIM_ON_TENSOR_AND_SCALAR(Maxs, kIsArithmetic, Max)
ASCEND_SIM_ON_TENSOR_AND_SCALAR(Mins, kIsArithmetic, Min)
ASCEND_SIM_ON_TENSOR_AND_SCALAR(ShiftLeft, kIsShiftable, ShiftLeft)
ASCEND_SIM_ON_TENSOR_AND_SCALAR(ShiftRight, kIsShiftable, ShiftRight)

template <class T>
void Duplicate(const LocalTensor<T>& dst, T scalar, int32_t count) {
  ASCEND_SIM_RUN(Duplicate, kIsMovable, Move,
                 Unary("Duplicate", dst, LocalTensor<T>(), detail::Counted(count), {}, scalar));
}
template <class T, class Mask>
void Duplicate(const LocalTensor<T>& dst, T scalar, Mask mask, int64_t times, int64_t blockStride,
               int64_t repeatStride) {
  ASCEND_SIM_RUN(Duplicate, kIsMovable, Move,
                 Unary("Duplicate", dst, LocalTensor<T>(), detail::Masked(mask, times),
                       {blockStride, 1, repeatStride, 8}, scalar));
}

template <class To, class From>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, uint32_t count) {
  detail::Cast<To, From>(mode, detail::Unary("Cast", dst, src, detail::Counted(count)));
}
template <class To, class From, class Mask>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, Mask mask, int64_t times,
          const UnaryRepeatParams& strides) {
  detail::Cast<To, From>(mode, detail::Unary("Cast", dst, src, detail::Masked(mask, times), strides));
}

template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             uint32_t count) {
  detail::Compare<T, U>(mode, detail::Binary("Compare", dst, src0, src1, detail::Counted(count)));
}
template <class T, class U>
void Compares(const LocalTensor<U>& dst, const LocalTensor<T>& src, T scalar, CMPMODE mode, uint32_t count) {
  detail::Compare<T, U>(mode, detail::Unary("Compares", dst, src, detail::Counted(count), {}, scalar));
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& ifSet,
            const LocalTensor<T>& ifClear, SELMODE mode, uint32_t count) {
  detail::Select<T>(mode, bits, detail::Binary("Select", dst, ifSet, ifClear, detail::Counted(count)));
}
template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& ifSet, T ifClear, SELMODE mode,
            uint32_t count) {
  detail::Select<T>(mode, bits, detail::Unary("Select", dst, ifSet, detail::Counted(count), {}, ifClear));
}

template <ReduceType kType, class T>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t mask, int32_t times,
                  int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride,
                  ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) {
  static_assert(detail::kIsHalfOrFloat<T>, "ReduceRepeat does not take this element type");
  if (kType != ReduceType::SUM && order != ReduceOrder::ORDER_ONLY_VALUE)
    ascend_sim::core().refuse("the model's ReduceRepeat gives no index; ask for ORDER_ONLY_VALUE");
  detail::Unit().reduce(ascend_sim::Reduction(kType),
                        detail::Unary("ReduceRepeat", dst, src, detail::Masked(mask, times),
                                      {1, srcBlkStride, dstRepStride, srcRepStride}));
}

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t times, const BrcbRepeatParams& strides) {
  static_assert(detail::kIsMovable<T>, "Brcb does not take this element type");
  detail::Unit().spread(detail::Unary("Brcb", dst, src, detail::Masked(ascend_sim::kVectorBytes / sizeof(T), times),
                                      {strides.dstBlkStride, 1, strides.dstRepStride, 8}));
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets, uint32_t base,
            uint32_t count) {
  static_assert(detail::kIsMovable<T>, "Gather does not take this element type");
  detail::Unit().gather(detail::Binary("Gather", dst, src, offsets.ReinterpretCast<T>(), detail::Counted(count)), base);
}

template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counts, uint32_t mask,
                const GatherMaskParams& params, uint64_t& taken) {
  static_assert(detail::kIsMovable<T>, "GatherMask does not take this element type");
  if (!counts || params.repeatTimes != 1 || params.src0BlockStride != 1 || (pattern != 1 && pattern != 2))
    ascend_sim::core().refuse("the model's GatherMask takes the patterns 1 and 2, on one run of counted elements");
  taken = detail::Unit().alternate(detail::Unary("GatherMask", dst, src, detail::Counted(mask)), pattern - 1);
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, T first, uint32_t count) {
  static_assert(detail::kIsArithmetic<T>, "CreateVecIndex does not take this element type");
  detail::Unit().count_up(detail::Unary("CreateVecIndex", dst, LocalTensor<T>(), detail::Counted(count), {}, first));
}

}  // namespace AscendC
