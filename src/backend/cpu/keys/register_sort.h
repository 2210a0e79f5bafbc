// Sorts a few vectors of keys without a branch, by a bitonic network.

#pragma once

#include <algorithm>
#include <bit>

#include "algebra/sorting_network.h"
#include "backend/cpu/keys/key_loops.h"
#include "backend/cpu/keys/key_vector.h"

namespace tilefold::cpu {
namespace {  // NOLINT(misc-anonymous-namespace-in-header,google-build-namespaces,cert-dcl59-cpp)

// Where each lane of a shuffle comes from.

template <int Bits>
constexpr int partner_lane(int lane) {
  return lane ^ Bits;
}
template <int Lanes, int Bit>
constexpr int blended_lane(int lane) {
  return (lane & Bit) != 0 ? lane + Lanes : lane;
}
template <int Lanes, int Half>
constexpr int zipped_lane(int lane) {
  return (Half * Lanes + lane) / 2 + lane % 2 * Lanes;
}

/// The keys are a table with a vector for each row. The network sorts it column by column, which is the order in which
/// most comparators join whole rows and need no shuffle. A transposition then gives the order of memory.
template <class Key, int Rows>
class RegisterSort {
  using Vector = KeyVector<Key>;
  static constexpr int kLanes = Vector::kLanes;
  static constexpr int kRowBits = std::countr_zero(unsigned{Rows});
  static constexpr int kLaneBits = std::countr_zero(unsigned{kLanes});

 public:
  /// Takes more than `Rows / 2` whole vectors of keys. `to` may be `from`.
  [[gnu::flatten]] static void run(const Key* from, int64_t count, Key* to) {
    RegisterSort table = {};
    table.load(from, count);
    unrolled<kColumnNetwork.size()>(
        [&]<int I> { order(table.rows_[kColumnNetwork[I].low], table.rows_[kColumnNetwork[I].high]); });
    unrolled<kLaneBits>([&]<int Bit> { table.template merge_columns<2 << Bit>(); });
    table.store(to, count);
  }

 private:
  static constexpr auto kColumnNetwork = [] {
    std::array<Comparator, sorting_network(Rows).size()> network = {};
    std::ranges::copy(sorting_network(Rows), network.begin());
    return network;
  }();

  /// A row past the last whole one reads the last vector of keys again, and pads the lanes that an earlier row has.
  void load(const Key* from, int64_t count) {
    unrolled<Rows>([&]<int Row> {
      const int64_t first = Row < Rows / 2 ? Row * kLanes : std::min<int64_t>(Row * kLanes, count - kLanes);
      rows_[Row] = Vector::load(from + first);
      if constexpr (Row >= Rows / 2) {
        const auto is_repeated = Vector::lane_numbers().lanes < static_cast<Key>(Row * kLanes - first);
        rows_[Row].lanes = is_repeated ? Vector::all(kHighestKey<Key>).lanes : rows_[Row].lanes;
      }
    });
  }

  template <int Bits>
  static Vector partners(Vector row) {
    return Vector::template shuffled<partner_lane<Bits>>(row, row);
  }

  /// Takes the lanes whose numbers have `Bit` from `second`.
  template <int Bit>
  static Vector blended(Vector first, Vector second) {
    return Vector::template shuffled<blended_lane<kLanes, Bit>>(first, second);
  }

  /// Merges pairs of sorted runs into runs of `Columns` columns.
  template <int Columns>
  void merge_columns() {
    unrolled<(Rows + 1) / 2>([&]<int Row> {
      Vector low = rows_[Row];
      Vector high = partners<Columns - 1>(rows_[Rows - 1 - Row]);
      order(low, high);
      rows_[Rows - 1 - Row] = partners<Columns - 1>(blended<Columns / 2>(high, low));
      rows_[Row] = blended<Columns / 2>(low, high);
    });
    unrolled<std::countr_zero(unsigned{Columns}) - 1>([&]<int Step> {
      constexpr int kDistance = Columns / 4 >> Step;
      unrolled<Rows>([&]<int Row> {
        Vector high = partners<kDistance>(rows_[Row]);
        order(rows_[Row], high);
        rows_[Row] = blended<kDistance>(rows_[Row], high);
      });
    });
    unrolled<kRowBits>([&]<int Step> {
      constexpr int kDistance = Rows / 2 >> Step;
      unrolled<Rows>([&]<int Row> {
        if constexpr ((Row & kDistance) == 0) order(rows_[Row], rows_[Row + kDistance]);
      });
    });
  }

  /// Interleaves each row of the upper half with one of the lower.
  void zip_halves() {
    const std::array<Vector, Rows> old = rows_;
    unrolled<Rows>([&]<int Row> {
      rows_[Row] = Vector::template shuffled<zipped_lane<kLanes, Row % 2>>(old[Row / 2], old[(Row + Rows) / 2]);
    });
  }

  void store(Key* to, int64_t count) {
    std::array<Vector, Rows> sorted = rows_;
    if constexpr (Rows < kLanes) {
      unrolled<kRowBits>([&]<int> { zip_halves(); });
      sorted = rows_;
    } else {
      transpose_blocks(rows_);
      unrolled<Rows>([&]<int Row> { sorted[Row % kLanes * (Rows / kLanes) + Row / kLanes] = rows_[Row]; });
    }
    // The rows that pass the end all go where the last vector of keys will overwrite them.
    unrolled<Rows>([&]<int Row> { sorted[Row].store(to + std::min<int64_t>(Row * kLanes, count - kLanes)); });
    Vector::load(reinterpret_cast<const Key*>(sorted.data()) + count - kLanes).store(to + count - kLanes);
  }

  std::array<Vector, Rows> rows_;
};

/// The most keys that `sort_in_registers` takes.
template <class Key>
inline constexpr int64_t kRegisterKeys = 16 * KeyVector<Key>::kLanes;

/// `to` may be `from`.
template <class Key>
void sort_in_registers(const Key* from, int64_t count, Key* to) {
  constexpr int64_t kLanes = KeyVector<Key>::kLanes;
  if (count > 8 * kLanes) return RegisterSort<Key, 16>::run(from, count, to);
  if (count > 4 * kLanes) return RegisterSort<Key, 8>::run(from, count, to);
  if (count > 2 * kLanes) return RegisterSort<Key, 4>::run(from, count, to);
  if (count > kLanes) return RegisterSort<Key, 2>::run(from, count, to);
  if (count == kLanes) return RegisterSort<Key, 1>::run(from, count, to);
  if (count <= 0) return;
  KeyVector<Key> padded = {};
  unrolled<kLanes>([&]<int Lane> {
    padded.lanes[Lane] = Lane < count ? from[std::min<int64_t>(Lane, count - 1)] : kHighestKey<Key>;
  });
  std::array<Key, kLanes> sorted = {};
  padded.store(sorted.data());
  RegisterSort<Key, 1>::run(sorted.data(), kLanes, sorted.data());
  unrolled<kLanes>(
      [&]<int Lane> { to[std::min<int64_t>(Lane, count - 1)] = sorted[std::min<int64_t>(Lane, count - 1)]; });
}

}  // namespace
}  // namespace tilefold::cpu
