#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/small_vector.h"

namespace tilefold::cpu {

/// A place in the iteration space, or a step between two places. Every loop is "add this cursor so many times".
class Cursor {
 public:
  enum Field : uint8_t {
    Entry,        ///< Where in the states the leaf's state goes.
    RunLeft,      ///< Elements from here to the end of the run.
    ColumnsLeft,  ///< Columns from here to the end of the tile's row.
    Position,     ///< Row-major, among the reduced axes.
    Scalars,      ///< The address of the program's scalars.
    Addresses,    ///< The first of one field per operand.
  };

  Cursor() : Cursor(0) {}
  explicit Cursor(int64_t operands) : fields_(std::max(kMinFields, Addresses + operands)) {}

  int64_t& operator[](int64_t field) { return fields_[field]; }
  int64_t operator[](int64_t field) const { return field < fields_.size() ? fields_[field] : 0; }
  const int64_t* data() const { return fields_.data(); }

  void advance(const Cursor& step, int64_t times) {
    int64_t* const fields = fields_.data();
    const int64_t* const steps = step.data();
    for (int64_t field = 0, end = step.fields_.size(); field < end; ++field) fields[field] += steps[field] * times;
  }

 private:
  static constexpr int64_t kMinFields = Addresses;

  SmallVector<int64_t, 12> fields_;
};

/// The steps that `leaves`, `map` and a scan take.
struct Steps {
  /// As compiled code reads them: the cursors end to end, in this order.
  std::vector<int64_t> packed(int64_t operands) const {
    std::vector<int64_t> fields;
    for (const Cursor* cursor : {&outer, &inner, &lane, &run, &near, &wrapped, &is_block}) {
      for (int64_t field = 0; field < Cursor::Addresses + operands; ++field) fields.push_back((*cursor)[field]);
    }
    return fields;
  }

  Cursor outer;
  Cursor inner;
  Cursor lane;     ///< Between neighbours in a vector.
  Cursor run;      ///< Between neighbours on the run axis.
  Cursor near;     ///< To what is prefetched.
  Cursor wrapped;  ///< Stands in for `near` where that would run out of columns, or once a block is in cache.
  /// 1 for an operand that is prefetched in the order of memory: its leaves, side by side, are a short stretch, or its
  /// rows lie end to end in a rowwise form.
  Cursor is_block;
};

/// How `finish` and `map` store.
enum class Storing : int64_t {  // NOLINT(performance-enum-size): every argument is an int64.
  Never,
  Once,
  Cached,    ///< The last vector of a row may go over some elements again, which is quicker than a mask.
  Streamed,  ///< Past the cache, where the address allows.
};

/// A part of a scan: `length` elements down each of `columns` runs, an `inner` step apart, in each of `rows`, an
/// `outer` step apart. Runs that share a vector are a *strip*. In the workspace, each strip in turn has for each
/// interval a vector per step, and one more for the interval's last prefix.
struct ScanCall {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t length = 0;
  Storing storing = Storing::Once;
  std::byte* carries = nullptr;
  int64_t carry_capacity = 0;
  std::byte* workspace = nullptr;
  int64_t workspace_capacity = 0;
  int64_t workspace_entry = 0;  ///< Of the first strip.
};

using ScanFunction = uint64_t (*)(const int64_t* start, const int64_t* steps, const ScanCall* call);

/// A part of a moving window, in the terms of WindowOrder: on each of `columns` runs, a `lane` step apart, the windows
/// that end from `first_shown` to before `end`. `states` has, for each strip, a carry and a state for each interval of
/// a block.
struct WindowCall {
  int64_t columns = 1;
  int64_t run_length = 0;
  int64_t window = 1;
  int64_t lead = 0;
  int64_t block_intervals = 0;
  int64_t tail_length = 0;
  int64_t batch_length = 1;
  int64_t first = 0;  ///< Where a block starts: at the start of the run, or a whole block before anything is shown.
  int64_t first_shown = 0;
  int64_t end = 0;
  Storing storing = Storing::Once;
  std::byte* states = nullptr;
  /// To go on where an earlier call ended: the intervals since `first` that are done, and the next one's place in its
  /// block.
  int64_t intervals_done = 0;
  int64_t next_slot = 0;
};

/// A part of a keyed fold: `length` elements down each of `strips`, an `inner` step apart, which have `columns` runs in
/// all. The table has a vector of states, an *entry*, for each strip and group, and for one more group, which takes the
/// elements of none.
struct TableCall {
  int64_t strips = 1;
  int64_t columns = 1;
  int64_t length = 0;
  int64_t groups = 0;
  int64_t group_pitch = 0;  ///< In bytes.
  int64_t strip_pitch = 0;
  Storing storing = Storing::Once;
  std::byte* table = nullptr;
};

/// A multiple of this many entries starts every array of scalars on a cache line, and is a whole number of vectors.
inline constexpr int64_t kCapacityUnit = 64;

/// The compiled functions: four for a fold of either kind, one for a map or a window, and two or four for a scan. They
/// take cursors by their fields. They keep states in memory as one array of `capacity` entries per scalar of the state,
/// end to end, and may touch up to a vector's width of entries past those that they are asked for.
struct Functions {
  /// Turns a vector of leaves into states, at each point of a loop of two levels.
  void (*leaves)(std::byte* states, int64_t capacity, const int64_t* start, const int64_t* steps, int64_t outer_count,
                 int64_t inner_count) = nullptr;
  /// Merges `count` blocks of `entries` that lie `pitch` apart as a tree, into the first.
  void (*merge)(std::byte* states, int64_t capacity, int64_t first, int64_t entries, int64_t count,
                int64_t pitch) = nullptr;
  /// Merges each slot's lanes as a tree, so that slot i's state is left in entry i.
  void (*fold_lanes)(std::byte* states, int64_t capacity, int64_t slots) = nullptr;
  /// Runs the sweep over `count` outputs. Returns a bit for each check that failed.
  uint64_t (*finish)(std::byte* states, int64_t capacity, const int64_t* start, const int64_t* lane, int64_t count,
                     Storing storing) = nullptr;
  /// Runs the sweep over rows, an `outer` step apart, of columns a `lane` step apart. Returns the same bits.
  uint64_t (*map)(const int64_t* start, const int64_t* steps, int64_t rows, int64_t columns, Storing storing) = nullptr;

  /// Sets the first carries.
  ScanFunction start_scan = nullptr;
  /// Stores the results, advances the carries, and returns the same bits. In a Group, the prefixes are the workspace's.
  ScanFunction scan = nullptr;
  /// In a Group: fills the workspace.
  ScanFunction find_prefixes = nullptr;
  /// In a Group: only advances the carries over what the workspace has.
  ScanFunction advance_carries = nullptr;

  /// Stores the results of windows, and returns the same bits.
  uint64_t (*slide)(const int64_t* start, const int64_t* steps, const WindowCall* call) = nullptr;

  void (*clear_table)(std::byte* table, int64_t entries) = nullptr;
  /// Takes elements into their groups' states, and returns the largest label.
  int64_t (*scatter)(const int64_t* start, const int64_t* steps, const TableCall* call) = nullptr;
  void (*merge_tables)(std::byte* table, const std::byte* later, int64_t entries) = nullptr;
  /// Runs the sweep over outputs on groups that are an `outer` step apart, and returns the same bits.
  uint64_t (*finish_table)(const int64_t* start, const int64_t* steps, const TableCall* call) = nullptr;
};

}  // namespace tilefold::cpu
