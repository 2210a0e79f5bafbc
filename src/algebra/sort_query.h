#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "algebra/scanner.h"
#include "scalar/function.h"

// What is wanted of the order of some keys (scalar/sort_keys.h). A *row* is all the keys along the R axes. A query
// gives a few states for each *slot* of a row, such as a window or a place in the sorted row, and for each *level*,
// such as the `q` of a quantile. Ranks count from 0. Every answer is exact, so all methods of finding it agree.
//
// A key may come with a *label* of its dtype. It is then a gap if its label is negative, and must be the highest key
// unless the labels are groups.

namespace tilefold {

/// The states of the three selections are (the key of a rank, the next key, the number of keys that are no gaps). The
/// next key is arbitrary if the rank is the last, and both are if there are only gaps.
struct Selection {
  enum class Gaps : uint8_t {
    None,     ///< The highest key is one like any other.
    Skipped,  ///< `rank` gets the number of other keys.
    Last,     ///< `rank` gets the length of the row.
  };

  Function rank;  ///< (count: int64, level) -> an int64 from 0 to max(count - 1, 0)
  Gaps gaps = Gaps::None;
};

/// Has a slot for each label.
struct GroupSelection {
  Function rank;
  int64_t group_count = 0;
  bool has_gap_keys = false;  ///< The highest key is a gap too, whatever its label.
};

/// Its count has the dtype of the keys.
struct WindowSelection {
  Function rank;
  Window window;
};

/// Where each key stands in its window. The states are (how many are below it less how many are above, the count).
struct WindowStanding {
  Window window;
};

/// The states are (key, position), in ascending order of both.
struct Sorting {
  std::optional<int64_t> count = {};  ///< Only so many of the lowest.
  bool ties_zeros = false;            ///< The keys -1 and 0 are equal, as the two zeros of a float are.
};

/// As Sorting, but only the key whose rank is the level must be in its place. The keys below it, its equals and those
/// above it each keep their order.
struct Partitioning {};

using SortQuery = std::variant<Selection, GroupSelection, WindowSelection, WindowStanding, Sorting, Partitioning>;

std::vector<DType> state_dtypes_of(const SortQuery& query, DType key);
/// For a row of `length` keys.
int64_t slot_count_of(const SortQuery& query, int64_t length);
std::optional<Window> window_of(const SortQuery& query);
/// Null unless it is one of the selections.
const Function* rank_function_of(const SortQuery& query);
std::string to_string(const SortQuery& query);

}  // namespace tilefold
