#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "support/small_vector.h"

// The interface between the C++ runners, which walk the tiles, and the compiled inner loops.

namespace tilefold::cpu {

/// A point in the iteration space, or the step between two points. Every loop adds a step to a point, field by field.
class Cursor {
 public:
  enum Field : uint8_t {
    Entry,        ///< The index at which the leaf's state is stored.
    RunLeft,      ///< Elements from here to the end of the run.
    ColumnsLeft,  ///< Columns from here to the end of the tile's row.
    Position,     ///< The element's row-major position among the reduced axes, for `argmax`.
    Scalars,      ///< The address of the program's scalars.
    Addresses,    ///< The first of one field per operand.
  };

  Cursor() : Cursor(0) {}
  explicit Cursor(int64_t operands) : fields_(std::max(kMinFields, Addresses + operands)) {}

  int64_t& operator[](int64_t field) { return fields_[field]; }
  int64_t operator[](int64_t field) const { return field < fields_.size() ? fields_[field] : 0; }
  const int64_t* data() const { return fields_.data(); }
  std::span<const int64_t> fields() const { return {fields_.begin(), fields_.end()}; }

  void advance(const Cursor& step, int64_t times) {
    int64_t* const fields = fields_.data();
    const int64_t* const steps = step.data();
    for (int64_t field = 0, end = step.fields_.size(); field < end; ++field) fields[field] += steps[field] * times;
  }

 private:
  static constexpr int64_t kMinFields = Addresses;

  SmallVector<int64_t, 12> fields_;
};

/// The steps between the places that compiled code visits.
struct Steps {
  /// As compiled code reads them: the cursors end to end, in the order of the fields below. `in_memory_order` follows
  /// as 1 or 0 for each operand, padded so that it has the same indices as a cursor.
  std::vector<int64_t> packed(int64_t operands) const {
    std::vector<int64_t> fields;
    for (const Cursor* cursor : {&outer, &inner, &lane, &run, &near, &wrapped}) {
      for (int64_t field = 0; field < Cursor::Addresses + operands; ++field) fields.push_back((*cursor)[field]);
    }
    fields.resize(fields.size() + Cursor::Addresses);
    for (int64_t i = 0; i < operands; ++i) fields.push_back(in_memory_order.contains(i) ? 1 : 0);
    return fields;
  }

  Cursor outer = {};    ///< Of the outer loop in compiled code.
  Cursor inner = {};    ///< Of the inner loop.
  Cursor lane = {};     ///< Between neighbours in a vector.
  Cursor run = {};      ///< Between neighbours on the run axis.
  Cursor near = {};     ///< From what is loaded to what is prefetched.
  Cursor wrapped = {};  ///< Replaces `near` where that would pass the last column, or when a block is in cache already.
  /// The operands of a fold that are prefetched in the order of memory, and not in the order of their loads. Their
  /// leaves, side by side, make one short contiguous stretch.
  std::set<int64_t> in_memory_order = {};
};

/// How compiled code stores its results.
enum class Storing : int64_t {  // NOLINT(performance-enum-size): every argument is an int64.
  Never,                        ///< A dry run, which only checks.
  Once,                         ///< Each element is stored exactly once, as an operation in place needs.
  Cached,                       ///< The last vector of a row may overlap the one before, which is quicker than a mask.
  Streamed,                     ///< With non-temporal stores, which bypass the cache, where the address allows.
};

/// A part of a scan: the next `length` elements of `rows * columns` runs. Rows are an `outer` step apart, and columns
/// an `inner` step. Runs that share a vector are a *strip*. The workspace holds the strips one after another. For each
/// interval, a strip has one vector per step, and one more for the interval's last prefix.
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

/// A part of a moving window, in the terms of WindowOrder. It stores the windows that end in [first_stored, end), on
/// `columns` runs that are a `lane` step apart. For each strip, `states` holds a carry, and then one state for each
/// interval of a block.
struct WindowCall {
  int64_t columns = 1;
  int64_t run_length = 0;
  int64_t window = 1;
  int64_t lead = 0;
  int64_t block_intervals = 0;
  int64_t tail_length = 0;
  int64_t batch_length = 1;
  int64_t first = 0;  ///< Where a block starts: at the start of the run, or a whole block before `first_stored`.
  int64_t first_stored = 0;
  int64_t end = 0;
  int64_t has_far_tails = 0;  ///< 1 if a window's first elements may have left the core's caches, and need prefetching.
  Storing storing = Storing::Once;
  std::byte* states = nullptr;
  /// To continue an earlier call: how many intervals since `first` are done, and the next one's index in its
  /// block.
  int64_t intervals_done = 0;
  int64_t next_slot = 0;
};

/// A part of a scatter: the next `length` elements of `columns` runs, which make `strips` that are an `inner` step
/// apart. The table has an *entry*, a vector of states, for each strip and group. One extra group at the end takes the
/// elements whose label is out of range.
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

/// What FoldBlocked needs beyond the other arguments of `leaves`. It merges the tree as it goes: a leaf is merged into
/// the `merges` blocks before its own in turn, and only the first of those is stored.
struct BlockCall {
  int64_t merges = 0;
  int64_t block_entries = 0;
  /// Room for a leaf of each column's values, in whole strips. One more step keeps them off the same sets of the cache.
  std::byte* panel = nullptr;
};

/// With a capacity that is a multiple of this, every array of states starts on a cache line and holds whole vectors.
inline constexpr int64_t kCapacityUnit = 64;

// The compiled functions of each kind of stage. They take a cursor as a pointer to its fields, and `steps` as
// Steps::packed. Those that run the sweep over outputs return a bit for each check that failed.
//
// States lie in memory as one array of `capacity` entries for each scalar of the state, end to end. A function may
// touch up to one vector of entries past those that it is asked for.

struct MapFunctions {
  /// Runs the sweep over `rows` that are an `outer` step apart, with `columns` that are a `lane` step apart.
  uint64_t (*map)(const int64_t* start, const int64_t* steps, int64_t rows, int64_t columns, Storing storing);
};

struct FoldFunctions {
  /// Turns a vector of leaves into states, at each point of a loop of two levels.
  void (*leaves)(std::byte* states, int64_t capacity, const int64_t* start, const int64_t* steps, int64_t outer_count,
                 int64_t inner_count, const BlockCall* blocks);
  /// Merges `count` blocks of `entries` that lie `pitch` apart as a tree, into the first.
  void (*merge)(std::byte* states, int64_t capacity, int64_t first, int64_t entries, int64_t count, int64_t pitch);
  /// Merges each output's lanes as a tree, so that the state of output i is left in entry i.
  void (*fold_lanes)(std::byte* states, int64_t capacity, int64_t slots);
  /// Runs the sweep over `count` outputs.
  uint64_t (*finish)(std::byte* states, int64_t capacity, const int64_t* start, const int64_t* lane, int64_t count,
                     Storing storing);
};

struct ScatterFunctions {
  void (*clear_table)(std::byte* table, int64_t entries);
  /// Combines elements into their groups' states, and returns the largest label.
  int64_t (*scatter)(const int64_t* start, const int64_t* steps, const TableCall* call);
  void (*merge_tables)(std::byte* table, const std::byte* later, int64_t entries);
  /// Runs the sweep over outputs, on groups that are an `outer` step apart.
  uint64_t (*finish_table)(const int64_t* start, const int64_t* steps, const TableCall* call);
};

struct ScanFunctions {
  /// The two steps that a split scan takes before `scan`.
  struct Split {
    ScanFunction find_prefixes;    ///< Fills the workspace.
    ScanFunction advance_carries;  ///< Advances the carries over the intervals in the workspace, and stores nothing.
  };

  /// Sets the first carries.
  ScanFunction start_scan = {};
  /// Stores the results and advances the carries. A split scan takes its prefixes from the workspace.
  ScanFunction scan = {};
  std::optional<Split> split;
};

struct WindowFunctions {
  /// Stores the results of windows.
  uint64_t (*slide)(const int64_t* start, const int64_t* steps, const WindowCall* call);
};

}  // namespace tilefold::cpu
