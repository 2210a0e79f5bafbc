// Vectors of keys, in the vector extension of GCC and Clang. This header and those that build on it are compiled once
// for each instruction set, so all that they define has internal linkage.

#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

namespace tilefold::cpu {
namespace {  // NOLINT(misc-anonymous-namespace-in-header,google-build-namespaces,cert-dcl59-cpp)

#if defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

/// Calls `step` with each index as a constant, so that arrays of vectors can stay in registers.
template <int Count, class Step>
[[gnu::always_inline]] inline void unrolled(const Step& step) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) __attribute__((always_inline)) {
    (step.template operator()<Index>(), ...);
  }(std::make_integer_sequence<int, Count>());
}

template <class Key>
struct KeyVector {
  static constexpr int kLanes = kVectorBytes / sizeof(Key);
  using Lanes [[gnu::vector_size(kVectorBytes)]] = Key;

  static KeyVector load(const Key* from) {
    KeyVector loaded = {};
    std::memcpy(&loaded.lanes, from, kVectorBytes);
    return loaded;
  }
  static KeyVector all(Key key) { return {Lanes{} + key}; }
  static KeyVector lane_numbers() {
    return []<int... Lane>(std::integer_sequence<int, Lane...>) {
      return KeyVector{Lanes{Lane...}};
    }(std::make_integer_sequence<int, kLanes>());
  }
  void store(Key* to) const { std::memcpy(to, &lanes, kVectorBytes); }

  int64_t sum() const {
    int64_t total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += lanes[lane];
    return total;
  }

  /// Lane i of the result is lane `Source(i)` of `a` and `b`, end to end.
  template <auto Source>
  static KeyVector shuffled(KeyVector a, KeyVector b) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return KeyVector{__builtin_shufflevector(a.lanes, b.lanes, Source(Lane)...)};
    }(std::make_integer_sequence<int, kLanes>());
  }

  friend KeyVector min(KeyVector a, KeyVector b) { return {b.lanes < a.lanes ? b.lanes : a.lanes}; }
  friend KeyVector max(KeyVector a, KeyVector b) { return {b.lanes < a.lanes ? a.lanes : b.lanes}; }

  /// Leaves the smaller key of each lane in `low`.
  friend void order(KeyVector& low, KeyVector& high) {
    if constexpr (sizeof(Key) == 8) {
      // AVX2 has no minimum of 64-bit integers, and its blends are slower than this exchange.
      const Lanes change = (low.lanes ^ high.lanes) & (high.lanes < low.lanes);
      low.lanes ^= change;
      high.lanes ^= change;
    } else {
      high = max(std::exchange(low, min(low, high)), high);
    }
  }

  /// A bit for each lane whose key is below that of `bound`.
  unsigned below(KeyVector bound) const { return bits_of(lanes < bound.lanes); }
  static unsigned bits_of(Lanes mask) {
#if defined(__AVX2__)
    if constexpr (sizeof(Key) == 4) return _mm256_movemask_ps(reinterpret_cast<__m256>(mask));
    return _mm256_movemask_pd(reinterpret_cast<__m256d>(mask));
#elif defined(__ARM_NEON)
    return vaddvq_u32(reinterpret_cast<uint32x4_t>(mask & (1 << lane_numbers().lanes)));
#else
    unsigned bits = 0;
    for (int lane = 0; lane < kLanes; ++lane) bits |= static_cast<unsigned>(mask[lane] & 1) << lane;
    return bits;
#endif
  }

  /// The lanes whose bits are set, in their order, and then the others.
  KeyVector chosen_first(unsigned bits) const {
    const std::array<int32_t, kWords>& words = kChosenFirst[bits];
#if defined(__AVX2__)
    const __m256i places = _mm256_load_si256(reinterpret_cast<const __m256i*>(words.data()));
    return {reinterpret_cast<Lanes>(_mm256_permutevar8x32_epi32(reinterpret_cast<__m256i>(lanes), places))};
#elif defined(__ARM_NEON)
    // Its table lookup moves bytes, so each word's number becomes those of its four bytes.
    const auto places = reinterpret_cast<uint8x16_t>(vld1q_s32(words.data()) * 0x04040404 + 0x03020100);
    return {reinterpret_cast<Lanes>(vqtbl1q_u8(reinterpret_cast<uint8x16_t>(lanes), places))};
#else
    KeyVector moved = *this;
    for (int lane = 0; lane < kLanes; ++lane) moved.lanes[lane] = lanes[words[lane * kKeyWords] / kKeyWords];
    return moved;
#endif
  }

  Lanes lanes;

 private:
  static constexpr int kWords = kVectorBytes / 4;
  static constexpr int kKeyWords = kWords / kLanes;

  /// For each set of lanes: where each 32-bit word of the result comes from.
  alignas(kVectorBytes) static constexpr auto kChosenFirst = [] {
    std::array<std::array<int32_t, kWords>, 1 << kLanes> table = {};
    for (int bits = 0; bits < 1 << kLanes; ++bits) {
      for (int next = 0; const int wanted : {1, 0}) {
        for (int word = 0; word < kWords; ++word) {
          if ((bits >> (word / kKeyWords) & 1) == wanted) table[bits][next++] = word;
        }
      }
    }
    return table;
  }();
};

/// A lane's `Bit` chooses the row that it comes from, and the row's becomes that of the lane.
template <int Lanes, int Bit, int RowBit>
constexpr int exchanged_lane(int lane) {
  return ((lane & Bit) != 0 ? Lanes : 0) + (lane & ~Bit) + RowBit;
}

/// Exchanges one bit of each key's row with that bit of its lane.
template <int Bit, class Key, size_t Rows>
void exchange_bit(std::array<KeyVector<Key>, Rows>& rows) {
  using Vector = KeyVector<Key>;
  unrolled<Rows>([&]<int Row> {
    if constexpr ((Row & Bit) == 0) {
      const Vector a = rows[Row];
      const Vector b = rows[Row + Bit];
      rows[Row] = Vector::template shuffled<exchanged_lane<Vector::kLanes, Bit, 0>>(a, b);
      rows[Row + Bit] = Vector::template shuffled<exchanged_lane<Vector::kLanes, Bit, Bit>>(a, b);
    }
  });
}

/// Transposes each square of as many rows as there are lanes.
template <class Key, size_t Rows>
void transpose_blocks(std::array<KeyVector<Key>, Rows>& rows) {
  unrolled<std::countr_zero(unsigned{KeyVector<Key>::kLanes})>([&]<int Step> { exchange_bit<1 << Step>(rows); });
}

}  // namespace
}  // namespace tilefold::cpu
