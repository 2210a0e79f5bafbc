// The loops of key_loops.h, for the instruction set that the including file is compiled for.

#pragma once

#include "backend/cpu/keys/quicksort.h"

namespace tilefold::cpu {
namespace {  // NOLINT(misc-anonymous-namespace-in-header,google-build-namespaces,cert-dcl59-cpp)

template <class Key>
struct VectorLoops {
  using Vector = KeyVector<Key>;
  static constexpr int64_t kLanes = Vector::kLanes;
  static constexpr unsigned kAllLanes = (1U << kLanes) - 1;
  /// The lanes' own counts cannot overflow within this.
  static constexpr int64_t kMaxCountedKeys = 1 << 30;

  static void sort(Key* keys, Key* spare, int64_t count, Key* result) { quicksort(keys, spare, count, result, {}); }

  static void select(Key* keys, Key* spare, int64_t count, const int64_t* ranks, int64_t rank_count, Key* found) {
    quickselect(keys, spare, count, 0, ranks, rank_count, found, {});
  }

  static int64_t count_below(const Key* keys, int64_t count, Key bound) {
    int64_t below = 0;
    int64_t i = 0;
    while (i + kLanes <= count) {
      Vector counts = Vector::all(0);
      const int64_t last = std::min(count, i + kMaxCountedKeys) - kLanes;
#pragma GCC unroll 4
      for (; i <= last; i += kLanes) counts.lanes -= Vector::load(keys + i).lanes < bound;
      below += counts.sum();
    }
    for (; i < count; ++i) below += keys[i] < bound ? 1 : 0;
    return below;
  }

  [[gnu::flatten]] static Filtered filter(const Key* keys, int64_t count, KeyRange<Key> range, Key* kept) {
    const Vector low = Vector::all(range.low);
    const Vector high = Vector::all(range.high);
    Filtered done;
    int64_t i = 0;
    Vector below = Vector::all(0);
    const auto keep = [&]<int Count> {
      std::array<Vector, Count> packed = {};
      std::array<unsigned, Count> within = {};
      unrolled<Count>([&]<int I> {
        const Vector next = Vector::load(keys + i + I * kLanes);
        const auto is_below = next.lanes < low.lanes;
        within[I] = Vector::bits_of(is_below | (high.lanes < next.lanes)) ^ kAllLanes;
        packed[I] = next.chosen_first(within[I]);
        below.lanes -= is_below;
      });
      unrolled<Count>([&]<int I> {
        packed[I].store(kept + done.kept);
        done.kept += std::popcount(within[I]);
      });
    };
    while (i + kLanes <= count) {
      const int64_t end = std::min(count, i + kMaxCountedKeys);
      for (; i + kBatch * kLanes <= end; i += kBatch * kLanes) keep.template operator()<kBatch>();
      for (; i + kLanes <= end; i += kLanes) keep.template operator()<1>();
      done.below += std::exchange(below, Vector::all(0)).sum();
    }
    for (; i < count; ++i) {
      kept[done.kept] = keys[i];
      done.kept += keys[i] >= range.low && keys[i] <= range.high ? 1 : 0;
      done.below += keys[i] < range.low ? 1 : 0;
    }
    return done;
  }

  static int64_t find(const Key* keys, int64_t count, KeyRange<Key> range, int64_t limit, int64_t* positions) {
    const Vector low = Vector::all(range.low);
    const Vector high = Vector::all(range.high);
    constexpr int64_t kBlock = 4 * kLanes;
    int64_t found = 0;
    int64_t i = 0;
    for (; i + kBlock <= count && found < limit; i += kBlock) {
      const auto part = [&](int64_t index) { return Vector::load(keys + i + index * kLanes); };
      if (high.below(min(min(part(0), part(1)), min(part(2), part(3)))) == kAllLanes) continue;
      uint64_t within = 0;
      unrolled<4>([&]<int Index> {
        within |= uint64_t{(part(Index).below(low) | high.below(part(Index))) ^ kAllLanes} << Index * kLanes;
      });
      for (; within != 0 && found < limit; within &= within - 1) positions[found++] = i + std::countr_zero(within);
    }
    for (; i + kLanes <= count && found < limit; i += kLanes) {
      const Vector part = Vector::load(keys + i);
      for (uint64_t within = (part.below(low) | high.below(part)) ^ kAllLanes; within != 0 && found < limit;
           within &= within - 1)
        positions[found++] = i + std::countr_zero(within);
    }
    // One comparison, since each of two would be a branch that no processor can predict.
    const auto above_low = [&](Key key) { return static_cast<uint64_t>(key) - static_cast<uint64_t>(range.low); };
    for (; i < count && found < limit && range.low <= range.high; ++i) {
      if (above_low(keys[i]) <= above_low(range.high)) positions[found++] = i;
    }
    return found;
  }

  static void column_minima(const Key* keys, int64_t rows, int64_t columns, Key* minima) {
    std::memcpy(minima, keys, columns * sizeof(Key));
    for (int64_t row = 1; row < rows; row += 4) {
      for (int64_t i = 0; i < columns; i += kLanes) {
        const auto part = [&](int64_t ahead) {
          return Vector::load(keys + std::min(row + ahead, rows - 1) * columns + i);
        };
        min(Vector::load(minima + i), min(min(part(0), part(1)), min(part(2), part(3)))).store(minima + i);
      }
    }
  }

  /// A block that would pass an edge is moved back.
  [[gnu::flatten]] static void transpose(const Key* from, int64_t from_pitch, int64_t rows, int64_t columns, Key* to,
                                         int64_t to_pitch) {
    if (rows < kLanes || columns < kLanes) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column)
          to[column * to_pitch + row] = from[row * from_pitch + column];
      }
      return;
    }
    for (int64_t j = 0; j < columns; j += kLanes) {
      for (int64_t i = 0; i < rows; i += kLanes) {
        const int64_t row = std::min(i, rows - kLanes);
        const int64_t column = std::min(j, columns - kLanes);
        std::array<Vector, kLanes> block = {};
        unrolled<kLanes>([&]<int I> { block[I] = Vector::load(from + (row + I) * from_pitch + column); });
        transpose_blocks(block);
        unrolled<kLanes>([&]<int I> { block[I].store(to + (column + I) * to_pitch + row); });
      }
    }
  }

  /// Takes `leaving` out of each lane's sorted keys and puts `entering` in. The highest key follows the last.
  static void replace(Key* sorted, int64_t window, Vector leaving, Vector entering) {
    Vector own = Vector::load(sorted);
    Vector before = Vector::all(kLowestKey<Key>);
#pragma GCC unroll 2
    for (Key* const end = sorted + window * kLanes; sorted < end; sorted += kLanes) {
      const Vector next = Vector::load(sorted + kLanes);
      const Vector staying = {own.lanes < leaving.lanes ? own.lanes : next.lanes};
      max(before, min(staying, entering)).store(sorted);
      before = staying;
      own = next;
    }
  }

  static void slide(const WindowLanes<Key>& given) {
    const WindowLanes<Key> windows = given;
    const auto keys_at = [&](int64_t index) {
      Vector keys = {};
      unrolled<kLanes>([&]<int Lane> { keys.lanes[Lane] = windows.starts[Lane][index]; });
      return keys;
    };
    Key* const sorted = windows.spare;
    const Vector highest = Vector::all(kHighestKey<Key>);
    for (int64_t i = 0; i <= windows.window; ++i) highest.store(sorted + i * kLanes);
    for (int64_t i = 0; i < windows.window - 1; ++i) replace(sorted, i + 1, highest, keys_at(i));
    for (int64_t step = 0; step < windows.steps; ++step) {
      replace(sorted, windows.window, step == 0 ? highest : keys_at(step - 1), keys_at(step + windows.window - 1));
      for (int64_t level = 0; level < windows.levels; ++level) {
        unrolled<kLanes>([&]<int Lane> {
          const int64_t result = windows.first_results[Lane] + level * windows.level_pitch + step;
          const Key* const chosen = sorted + windows.ranks[result] * kLanes + Lane;
          windows.lower[result] = chosen[0];
          windows.upper[result] = chosen[kLanes];
        });
      }
    }
  }

  static void balance(const Key* keys, int64_t count, int64_t window, int64_t own, Key* balances) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      const Vector centre = Vector::load(keys + i + own);
      Vector below = Vector::all(0);
      Vector above = below;
#pragma GCC unroll 4
      for (int64_t j = 0; j < window; ++j) {
        const Vector other = Vector::load(keys + i + j);
        below.lanes -= other.lanes < centre.lanes;
        above.lanes -= other.lanes > centre.lanes;
      }
      Vector{below.lanes - above.lanes}.store(balances + i);
    }
    for (; i < count; ++i) {
      balances[i] = 0;
      for (int64_t j = i; j < i + window; ++j) balances[i] += (keys[j] < keys[i + own]) - (keys[j] > keys[i + own]);
    }
  }

  static constexpr KeyLoops<Key> kLoops = {
      kLanes, sort, select, partition_keys<Key>, count_below, filter, find, column_minima, transpose, slide, balance};
};

}  // namespace
}  // namespace tilefold::cpu
