// Ascend C's operations on registers, each with the element types and modes that the device takes.

#pragma once

#include "ascend_sim/registers.h"

namespace AscendC {

enum class ExpAlgo : uint8_t { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
enum class LnAlgo : uint8_t { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
enum class DivAlgo : uint8_t {
  INTRINSIC,
  PRECISION_1ULP_FTZ_TRUE,
  PRECISION_0ULP_FTZ_TRUE,
  DIFF_COMPENSATION,
  PRECISION_1ULP_FTZ_FALSE,
  PRECISION_0ULP_FTZ_FALSE,
};
enum class SqrtAlgo : uint8_t {
  INTRINSIC,
  PRECISION_1ULP_FTZ_TRUE,
  PRECISION_1ULP_FTZ_FALSE,
  PRECISION_0ULP_FTZ_FALSE
};

namespace Reg {

using AscendC::ReduceType;
enum class PairReduce : uint8_t { SUM };
enum class HighLowPart : uint8_t { LOWEST, HIGHEST };

struct ExpSpecificMode {
  MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
  ExpAlgo algo = ExpAlgo::INTRINSIC;
};
struct LnSpecificMode {
  MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
  LnAlgo algo = LnAlgo::INTRINSIC;
};
struct DivSpecificMode {
  MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
  bool precisionMode = false;
  DivAlgo algo = DivAlgo::INTRINSIC;
};
struct SqrtSpecificMode {
  MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
  bool precisionMode = false;
  SqrtAlgo algo = SqrtAlgo::INTRINSIC;
};

namespace detail {

using ascend_sim::kIsFloat;
using ascend_sim::kIsInteger;
using ascend_sim::kIsOneOf;
using ascend_sim::Operation;

template <class T>
constexpr bool kIsNumber = kIsInteger<T> || kIsFloat<T>;
template <class T>
constexpr bool kIsReal = kIsOneOf<T, half, float>;
template <class T>
constexpr bool kIsSigned = kIsReal<T> || kIsOneOf<T, int8_t, int16_t, int32_t, int64_t>;
template <class T>
constexpr bool kIsWide = kIsReal<T> || (kIsInteger<T> && sizeof(T) > 1);
template <class Index, class T>
constexpr bool kIndexes = kIsOneOf<Index, uint16_t, uint32_t> && sizeof(Index) == sizeof(T);

constexpr MaskMergeMode MergeModeOf(MaskMergeMode mode) { return mode; }
template <class Mode>
constexpr MaskMergeMode MergeModeOf(const Mode* mode) {
  return mode->mrgMode;
}

constexpr bool KeepsSubnormals(MaskMergeMode) { return false; }
template <class Mode>
constexpr bool KeepsSubnormals(const Mode* mode) {
  return mode->algo >= decltype(mode->algo)::PRECISION_1ULP_FTZ_FALSE;
}

/// What Ascend C issues for a mode that the hardware lacks, counted from its implementation in asc-devkit 9.1.0.
constexpr int InstructionsOf(MaskMergeMode) { return 1; }
constexpr int InstructionsOf(const ExpSpecificMode* mode) { return KeepsSubnormals(mode) ? 7 : 1; }
constexpr int InstructionsOf(const LnSpecificMode* mode) { return KeepsSubnormals(mode) ? 6 : 1; }
constexpr int InstructionsOf(const SqrtSpecificMode* mode) {
  if (mode->precisionMode || mode->algo == SqrtAlgo::PRECISION_0ULP_FTZ_FALSE) return 26;
  return KeepsSubnormals(mode) ? 6 : 1;
}
constexpr int InstructionsOf(const DivSpecificMode* mode) {
  if (KeepsSubnormals(mode)) return mode->algo == DivAlgo::PRECISION_0ULP_FTZ_FALSE ? 137 : 104;
  return mode->precisionMode || mode->algo > DivAlgo::PRECISION_1ULP_FTZ_TRUE ? 34 : 1;
}

template <class T>
ascend_sim::Lanes LanesOf(ascend_sim::Register& dst, const ascend_sim::Register* first,
                          const ascend_sim::Register* second, const MaskReg* mask, T scalar = {}) {
  return {ascend_sim::type_of<T>(), &dst, first, second, mask, ascend_sim::bits_of(scalar)};
}

template <Operation kOperation, auto kMode>
void Apply(ascend_sim::Lanes lanes) {
  constexpr bool kMayMerge = kOperation == Operation::Add || kOperation == Operation::Max ||
                             kOperation == Operation::Min || kOperation == Operation::Move;
  constexpr bool kIsApproximate = kOperation == Operation::Div || kOperation == Operation::ExpSub ||
                                  (kOperation >= Operation::Exp && kOperation <= Operation::Sqrt);
  static_assert(
      MergeModeOf(kMode) == MaskMergeMode::ZEROING || (kMayMerge && MergeModeOf(kMode) == MaskMergeMode::MERGING),
      "this call supports only MaskMergeMode::ZEROING");
  lanes.merges = MergeModeOf(kMode) == MaskMergeMode::MERGING;
  lanes.flushes_subnormals = kIsApproximate && !KeepsSubnormals(kMode);
  lanes.instructions = InstructionsOf(kMode);
  ascend_sim::core().compute(kOperation, lanes);
}

}  // namespace detail

// In each, `takes` is a condition on the element type E.
#define ASCEND_SIM_CHECK(name, takes) \
  using namespace detail;             \
  using E = Element<T, R>;            \
  static_assert(takes, #name " does not take this element type")

#define ASCEND_SIM_UNARY(name, operation, takes)                                 \
  template <class T = DefaultType, auto kMode = MaskMergeMode::ZEROING, class R> \
  void name(R& dst, R& src, MaskReg& mask) {                                     \
    ASCEND_SIM_CHECK(name, takes);                                               \
    Apply<Operation::operation, kMode>(LanesOf<E>(dst, &src, nullptr, &mask));   \
  }

#define ASCEND_SIM_BINARY(name, takes)                                           \
  template <class T = DefaultType, auto kMode = MaskMergeMode::ZEROING, class R> \
  void name(R& dst, R& first, R& second, MaskReg& mask) {                        \
    ASCEND_SIM_CHECK(name, takes);                                               \
    Apply<Operation::name, kMode>(LanesOf<E>(dst, &first, &second, &mask));      \
  }

#define ASCEND_SIM_WITH_SCALAR(name, takes)                                                           \
  template <class T = DefaultType, class S, MaskMergeMode kMode = MaskMergeMode::ZEROING, class R>    \
  void name##s(R& dst, R& src, S scalar, MaskReg& mask) {                                             \
    ASCEND_SIM_CHECK(name##s, (takes) && kIsNumber<S>);                                               \
    static_assert(kMode == MaskMergeMode::ZEROING, "this call supports only MaskMergeMode::ZEROING"); \
    Apply<Operation::name, kMode>(LanesOf<E>(dst, &src, nullptr, &mask, static_cast<E>(scalar)));     \
  }

#define ASCEND_SIM_SHIFT(name)                                                                                   \
  template <class T = DefaultType, class U = DefaultType, MaskMergeMode kMode = MaskMergeMode::ZEROING, class R, \
            class V>                                                                                             \
  void name(R& dst, R& src, V& bits, MaskReg& mask) {                                                            \
    ASCEND_SIM_CHECK(name, (kIsInteger<E> && kIsSigned<Element<U, V>> && sizeof(Element<U, V>) == sizeof(E)));   \
    Apply<Operation::name, kMode>(LanesOf<E>(dst, &src, &bits, &mask));                                          \
  }                                                                                                              \
  ASCEND_SIM_WITH_SCALAR(name, (kIsInteger<E> && kIsOneOf<S, int16_t>))

#define ASCEND_SIM_LOGIC(name)                                                                                  \
  ASCEND_SIM_BINARY(name, (kIsInteger<E> || kIsOneOf<E, bool>))                                                 \
  inline void name(MaskReg& dst, MaskReg& first, MaskReg& second, MaskReg& mask) {                              \
    ascend_sim::core().compute(detail::Operation::name, detail::LanesOf<uint8_t>(dst, &first, &second, &mask)); \
  }

ASCEND_SIM_BINARY(Add, kIsNumber<E>)
ASCEND_SIM_BINARY(Sub, kIsNumber<E>)
ASCEND_SIM_BINARY(Mul, kIsNumber<E> && sizeof(E) > 1)
ASCEND_SIM_BINARY(Div, kIsWide<E>)
ASCEND_SIM_BINARY(Max, kIsNumber<E>)
ASCEND_SIM_BINARY(Min, kIsNumber<E>)
ASCEND_SIM_BINARY(AbsSub, kIsReal<E>)
ASCEND_SIM_BINARY(MulAddDst, kIsNumber<E> && sizeof(E) > 1)
ASCEND_SIM_BINARY(MulDstAdd, kIsFloat<E>)
ASCEND_SIM_LOGIC(And)
ASCEND_SIM_LOGIC(Or)
ASCEND_SIM_LOGIC(Xor)
ASCEND_SIM_SHIFT(ShiftLeft)
ASCEND_SIM_SHIFT(ShiftRight)
ASCEND_SIM_WITH_SCALAR(Add, kIsNumber<E>)
ASCEND_SIM_WITH_SCALAR(Mul, kIsWide<E>)
ASCEND_SIM_WITH_SCALAR(Max, kIsNumber<E>)
ASCEND_SIM_WITH_SCALAR(Min, kIsNumber<E>)
ASCEND_SIM_UNARY(Not, Not, kIsInteger<E>)
ASCEND_SIM_UNARY(Abs, Abs, kIsSigned<E>)
ASCEND_SIM_UNARY(Neg, Neg, kIsSigned<E>)
ASCEND_SIM_UNARY(Relu, Relu, kIsReal<E> || (kIsSigned<E> && sizeof(E) >= 4))
ASCEND_SIM_UNARY(Exp, Exp, kIsReal<E>)
ASCEND_SIM_UNARY(Ln, Ln, kIsReal<E>)
ASCEND_SIM_UNARY(Log, Ln, kIsReal<E>)
ASCEND_SIM_UNARY(Log2, Log2, kIsReal<E>)
ASCEND_SIM_UNARY(Log10, Log10, kIsReal<E>)
ASCEND_SIM_UNARY(Sqrt, Sqrt, kIsReal<E>)

template <class T = DefaultType, class R>
void ExpSub(R& dst, R& first, R& second, MaskReg& mask) {
  ASCEND_SIM_CHECK(ExpSub, (kIsOneOf<E, float>));
  Apply<Operation::ExpSub, MaskMergeMode::ZEROING>(LanesOf<E>(dst, &first, &second, &mask));
}

inline void Not(MaskReg& dst, MaskReg& src, MaskReg& mask) {
  ascend_sim::core().compute(detail::Operation::Xor, detail::LanesOf<uint8_t>(dst, &src, nullptr, &mask, 1));
}

template <class T = DefaultType, class R>
void Move(R& dst, R& src) {
  ascend_sim::core().compute(detail::Operation::Move,
                             detail::LanesOf<detail::Element<T, R>>(dst, &src, nullptr, nullptr));
}

template <class T = DefaultType, CMPMODE kMode = CMPMODE::EQ, class R>
void Compare(MaskReg& dst, R& first, R& second, MaskReg& mask) {
  ASCEND_SIM_CHECK(Compare, kIsNumber<E>);
  ascend_sim::core().compare(ascend_sim::Comparison(kMode), LanesOf<E>(dst, &first, &second, &mask));
}
template <class T = DefaultType, CMPMODE kMode = CMPMODE::EQ, class R, class S>
void Compares(MaskReg& dst, R& src, S scalar, MaskReg& mask) {
  ASCEND_SIM_CHECK(Compares, kIsNumber<E>);
  ascend_sim::core().compare(ascend_sim::Comparison(kMode),
                             LanesOf<E>(dst, &src, nullptr, &mask, static_cast<E>(scalar)));
}

template <class T = DefaultType, class R>
void Select(R& dst, R& if_set, R& if_clear, MaskReg& mask) {
  ascend_sim::core().select(detail::LanesOf<detail::Element<T, R>>(dst, &if_set, &if_clear, &mask));
}
inline void Select(MaskReg& dst, MaskReg& if_set, MaskReg& if_clear, MaskReg& mask) {
  ascend_sim::core().select(detail::LanesOf<uint8_t>(dst, &if_set, &if_clear, &mask));
}

template <class T = DefaultType, class S, class R>
void Duplicate(R& dst, S scalar) {
  using E = detail::Element<T, R>;
  ascend_sim::core().compute(detail::Operation::Move,
                             detail::LanesOf<E>(dst, nullptr, nullptr, nullptr, static_cast<E>(scalar)));
}
template <class T = DefaultType, MaskMergeMode kMode = MaskMergeMode::ZEROING, class S, class R>
void Duplicate(R& dst, S scalar, MaskReg& mask) {
  using E = detail::Element<T, R>;
  detail::Apply<detail::Operation::Move, kMode>(
      detail::LanesOf<E>(dst, nullptr, nullptr, &mask, static_cast<E>(scalar)));
}
template <class T = DefaultType, HighLowPart kPart = HighLowPart::LOWEST, class R>
void Duplicate(R& dst, R& src, MaskReg& mask) {
  ascend_sim::core().broadcast(detail::LanesOf<detail::Element<T, R>>(dst, &src, nullptr, &mask),
                               kPart == HighLowPart::HIGHEST);
}

template <class T = DefaultType, class S, class R>
void Arange(R& dst, S first) {
  ASCEND_SIM_CHECK(Arange, kIsSigned<E>);
  ascend_sim::core().count_up(LanesOf<E>(dst, nullptr, nullptr, nullptr, static_cast<E>(first)));
}

template <class T = DefaultType, class U = DefaultType, class R, class V>
void Gather(R& dst, R& src, V& indices) {
  ASCEND_SIM_CHECK(Gather,
                   (kIsOneOf<Element<U, V>, uint8_t, uint16_t, uint32_t> && sizeof(Element<U, V>) == sizeof(E)));
  ascend_sim::core().gather(LanesOf<E>(dst, &src, &indices, nullptr));
}

template <class T = DefaultType, class Item, class U = DefaultType, class R, class V>
void Gather(R& dst, Item* base, V& indices, MaskReg& mask) {
  ASCEND_SIM_CHECK(Gather, (kIsOneOf<E, Item> && kIndexes<Element<U, V>, E>));
  ascend_sim::core().move_by_index(LanesOf<E>(dst, nullptr, &indices, &mask), base, true);
}
template <class T = DefaultType, class U = DefaultType, class R, class V>
void Scatter(T* base, R& src, V& indices, MaskReg& mask) {
  ASCEND_SIM_CHECK(Scatter, (kIndexes<Element<U, V>, E>));
  ascend_sim::core().move_by_index(LanesOf<E>(src, &src, &indices, &mask), base, false);
}

template <class T = DefaultType, class R>
void Interleave(R& lower, R& upper, R& first, R& second) {
  ascend_sim::core().interleave(detail::LanesOf<detail::Element<T, R>>(lower, &first, &second, nullptr), upper, false);
}
template <class T = DefaultType, class R>
void DeInterleave(R& even, R& odd, R& lower, R& upper) {
  ascend_sim::core().interleave(detail::LanesOf<detail::Element<T, R>>(even, &lower, &upper, nullptr), odd, true);
}

template <ReduceType kType = ReduceType::SUM, class T = DefaultType, class U = DefaultType,
          MaskMergeMode kMode = MaskMergeMode::ZEROING, class R>
void Reduce(R& dst, R src, MaskReg mask) {
  ASCEND_SIM_CHECK(Reduce, kIsWide<E> && (kType != ReduceType::SUM || kIsReal<E> || sizeof(E) > 2));
  static_assert(kMode == MaskMergeMode::ZEROING, "this call supports only MaskMergeMode::ZEROING");
  ascend_sim::core().reduce(ascend_sim::Reduction(kType), LanesOf<E>(dst, &src, nullptr, &mask),
                            ascend_sim::kVectorBytes);
}
template <ReduceType kType = ReduceType::SUM, class T = DefaultType, class R>
void ReduceDataBlock(R& dst, R src, MaskReg mask) {
  ASCEND_SIM_CHECK(ReduceDataBlock, kIsWide<E> && sizeof(E) <= 4);
  ascend_sim::core().reduce(ascend_sim::Reduction(kType), LanesOf<E>(dst, &src, nullptr, &mask),
                            ascend_sim::kBlockBytes);
}
template <PairReduce kType = PairReduce::SUM, class T = DefaultType, class R>
void PairReduceElem(R& dst, R src, MaskReg mask) {
  ASCEND_SIM_CHECK(PairReduceElem, kIsReal<E>);
  ascend_sim::core().reduce(ascend_sim::Reduction::Sum, LanesOf<E>(dst, &src, nullptr, &mask), 2 * sizeof(E));
}

}  // namespace Reg
}  // namespace AscendC
