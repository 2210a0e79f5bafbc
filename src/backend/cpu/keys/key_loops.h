// The inner loops of sorts and selections. Compiled code has already turned the elements, whatever their dtype and
// strides, into dense rows of integer *keys* (scalar/sort_keys.h), so these need exist only for two types.

#pragma once

#include <cstdint>
#include <limits>

namespace tilefold::cpu {

template <class Key>
inline constexpr Key kLowestKey = std::numeric_limits<Key>::min();
template <class Key>
inline constexpr Key kHighestKey = std::numeric_limits<Key>::max();

/// The most keys in a vector. A loop that filters may write this many past the last key that it keeps.
inline constexpr int64_t kMaxKeyLanes = 8;

/// Both ends are included.
template <class Key>
struct KeyRange {
  Key low = kLowestKey<Key>;
  Key high = kHighestKey<Key>;
};

struct Filtered {
  int64_t below = 0;
  int64_t kept = 0;
};

/// Stretches of moving windows, one for each lane. Window i of a lane has the keys from `starts[lane][i]` on, and its
/// results go to the index `first_results[lane] + i`.
template <class Key>
struct WindowLanes {
  const Key* const* starts = nullptr;
  const int64_t* first_results = nullptr;
  int64_t steps = 0;
  int64_t window = 0;
  int64_t levels = 0;
  int64_t level_pitch = 0;
  /// For each result, `lower` gets the key of this rank, and `upper` the next one.
  const Key* ranks = nullptr;
  Key* lower = nullptr;
  Key* upper = nullptr;
  Key* spare = nullptr;  ///< For `window + 1` vectors.
};

/// A `spare` has room for as many keys as there are.
template <class Key>
struct KeyLoops {
  int64_t lanes;
  /// The sorted keys end up in `result`, which is `keys` or `spare`.
  void (*sort)(Key* keys, Key* spare, int64_t count, Key* result);
  /// Finds the keys that a sort would put at these ascending ranks. It leaves neither array as it was.
  void (*select)(Key* keys, Key* spare, int64_t count, const int64_t* ranks, int64_t rank_count, Key* found);
  /// Copies the keys below `pivot` to the front and the others to the back, in any order, and gives the number in
  /// front. It needs two vectors of keys.
  int64_t (*partition)(const Key* keys, Key* to, int64_t count, Key pivot);
  int64_t (*count_below)(const Key* keys, int64_t count, Key bound);
  /// Copies the keys in the range, in their order.
  Filtered (*filter)(const Key* keys, int64_t count, KeyRange<Key> range, Key* kept);
  /// Lists the positions of the first `limit` keys in the range, and gives their number.
  int64_t (*find)(const Key* keys, int64_t count, KeyRange<Key> range, int64_t limit, int64_t* positions);
  /// The minimum of each column of a dense table. `columns` is a multiple of `kMaxKeyLanes`.
  void (*column_minima)(const Key* keys, int64_t rows, int64_t columns, Key* minima);
  void (*transpose)(const Key* from, int64_t from_pitch, int64_t rows, int64_t columns, Key* to, int64_t to_pitch);
  /// Keeps each lane's window sorted, at a cost in proportion to its length.
  void (*slide)(const WindowLanes<Key>& windows);
  /// For each of `count` windows: how many keys are below the one at `own` in it, less how many are above.
  void (*balance)(const Key* keys, int64_t count, int64_t window, int64_t own, Key* balances);
};

/// For this processor. `Key` is int32_t or int64_t.
template <class Key>
const KeyLoops<Key>& key_loops();

/// The same loops, for vectors of 32 bytes.
template <class Key>
const KeyLoops<Key>& wide_key_loops();

}  // namespace tilefold::cpu
