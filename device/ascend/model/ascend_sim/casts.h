// Ascend C's conversions, and the traits that each accepts.

#pragma once

#include "ascend_sim/arithmetic.h"

namespace AscendC {

namespace Reg {

enum class RegLayout : int8_t { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode : int8_t { UNKNOWN = -1, NO_SAT, SAT };

struct CastTrait {
  RegLayout layoutMode = RegLayout::UNKNOWN;
  SatMode satMode = SatMode::UNKNOWN;
  MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
  RoundMode roundMode = RoundMode::UNKNOWN;
};

namespace detail {

template <class To, class From>
constexpr bool kConverts =
    (kIsOneOf<From, int8_t> && kIsOneOf<To, int16_t, half, int32_t>) ||
    (kIsOneOf<From, uint8_t> && kIsOneOf<To, uint16_t, half, uint32_t>) ||
    (kIsOneOf<From, int16_t> && kIsOneOf<To, uint8_t, half, int32_t, uint32_t, float>) ||
    (kIsOneOf<From, uint16_t> && kIsOneOf<To, uint8_t, uint32_t>) ||
    (kIsOneOf<From, half> && kIsOneOf<To, int8_t, uint8_t, int16_t, bfloat16_t, int32_t, float>) ||
    (kIsOneOf<From, bfloat16_t> && kIsOneOf<To, half, int32_t, float>) ||
    (kIsOneOf<From, int32_t> && kIsOneOf<To, uint8_t, int16_t, uint16_t, float, int64_t>) ||
    (kIsOneOf<From, uint32_t> && kIsOneOf<To, uint8_t, int16_t, uint16_t>) ||
    (kIsOneOf<From, float> && kIsOneOf<To, int16_t, half, bfloat16_t, int32_t, int64_t>) ||
    (kIsOneOf<From, int64_t> && kIsOneOf<To, int32_t, float>);

template <class To, class From>
constexpr bool kRounds = kIsFloat<To> ? sizeof(To) <= sizeof(From) : kIsFloat<From>;

template <class To, class From>
constexpr bool kMayOverflow = kIsFloat<From> ? (kIsInteger<To> || sizeof(To) < sizeof(From) || kIsOneOf<To, half>) &&
                                                   !(kIsOneOf<From, half> && kIsOneOf<To, int32_t>)
                                             : kIsInteger<To> && sizeof(To) < sizeof(From);

}  // namespace detail

template <class T = DefaultType, class U = DefaultType, const CastTrait& kTrait, class R, class V>
void Cast(R& dst, V& src, MaskReg& mask) {
  using namespace detail;
  using To = Element<T, R>;
  using From = Element<U, V>;
  constexpr int kParts = sizeof(To) > sizeof(From) ? sizeof(To) / sizeof(From) : sizeof(From) / sizeof(To);
  constexpr int kPart = kParts == 1 ? 0 : static_cast<int>(kTrait.layoutMode);
  static_assert(kConverts<To, From>, "the device has no Cast between these types");
  static_assert(kPart >= 0 && kPart < kParts,
                "this Cast changes the width, so its trait needs a RegLayout that exists");
  static_assert(!kRounds<To, From> || kTrait.roundMode < RoundMode::CAST_NONE, "this Cast needs a RoundMode");
  static_assert(!kMayOverflow<To, From> || kTrait.satMode != SatMode::UNKNOWN, "this Cast needs a SatMode");
  static_assert(kTrait.mrgMode == MaskMergeMode::ZEROING, "Cast supports only MaskMergeMode::ZEROING");
  ascend_sim::Lanes lanes = LanesOf<To>(dst, &src, nullptr, &mask);
  if (kRounds<To, From>) lanes.round = ascend_sim::Round(kTrait.roundMode);
  ascend_sim::core().cast(lanes, ascend_sim::type_of<From>(), kPart, kTrait.satMode == SatMode::SAT);
}

template <class T = DefaultType, RoundMode kRound = RoundMode::CAST_NONE, MaskMergeMode kMode = MaskMergeMode::ZEROING,
          class R>
void Truncate(R& dst, R& src, MaskReg& mask) {
  ASCEND_SIM_CHECK(Truncate, kIsFloat<E>);
  static_assert(kRound < RoundMode::CAST_NONE, "Truncate needs a RoundMode");
  ascend_sim::Lanes lanes = LanesOf<E>(dst, &src, nullptr, &mask);
  lanes.round = ascend_sim::Round(kRound);
  Apply<Operation::Truncate, kMode>(lanes);
}

}  // namespace Reg
}  // namespace AscendC
