#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilefold::cpu {

/// A place in the iteration space, or a step between two places. Every loop is "add this cursor so many times".
struct Cursor {
  enum Field : uint8_t {
    Entry,        ///< Where in the states the leaf's state goes.
    RunLeft,      ///< Elements from here to the end of the run.
    ColumnsLeft,  ///< Columns from here to the end of the tile's row.
    Position,     ///< Row-major, among the reduced axes.
    Addresses,    ///< The first of one field per operand.
  };
  static constexpr int64_t kMaxOperands = 8;
  static constexpr int64_t kFields = Addresses + kMaxOperands;

  int64_t& operator[](int64_t field) { return fields[field]; }
  int64_t operator[](int64_t field) const { return fields[field]; }

  void advance(const Cursor& step, int64_t times) {
    for (int64_t field = 0; field < kFields; ++field) fields[field] += step[field] * times;
  }

  std::array<int64_t, kFields> fields = {};
};

/// The steps that `leaves` takes.
struct LeafSteps {
  Cursor outer;
  Cursor inner;
  Cursor lane;      ///< Between neighbours in a vector.
  Cursor run;       ///< Between neighbours on the run axis.
  Cursor near;      ///< To what is prefetched.
  Cursor wrapped;   ///< Stands in for `near` where that would run out of columns.
  Cursor is_block;  ///< 1 for an operand whose leaves, side by side, are a short stretch of memory.
};

/// The compiled functions. They keep states in memory as one array of `capacity` entries per scalar of the state,
/// end to end, and may touch up to a vector's width of entries past those that they are asked for.
struct Functions {
  /// Turns a vector of leaves into states, at each point of a loop of two levels.
  void (*leaves)(std::byte* states, int64_t capacity, const Cursor* start, const LeafSteps* steps, int64_t outer_count,
                 int64_t inner_count) = nullptr;
  /// Merges `count` blocks of `entries` that lie `pitch` apart as a tree, into the first.
  void (*merge)(std::byte* states, int64_t capacity, int64_t first, int64_t entries, int64_t count,
                int64_t pitch) = nullptr;
  /// Merges each slot's lanes as a tree, so that slot i's state is left in entry i.
  void (*fold_lanes)(std::byte* states, int64_t capacity, int64_t slots) = nullptr;
  /// Runs the sweep over `count` outputs, storing unless `stores` is 0. Returns a bit for each check that failed.
  uint64_t (*finish)(std::byte* states, int64_t capacity, const Cursor* start, const Cursor* lane, int64_t count,
                     int64_t reduced_count, int64_t stores) = nullptr;
};

}  // namespace tilefold::cpu
