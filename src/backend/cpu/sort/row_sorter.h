#pragma once

#include "backend/cpu/sort/sort_runner.h"

namespace tilefold::cpu {

/// Sorts rows of keys that are in scratch. All its orders are stable. It keeps its spare memory from row to row.
template <class Key>
class RowSorter {
 public:
  /// With `ties_zeros`, the keys -1 and 0 are equal.
  explicit RowSorter(bool ties_zeros, int64_t threads = 1) : ties_zeros_(ties_zeros), threads_(threads) {}

  void sort(Key* keys, int64_t count);
  /// Lists the positions of the keys in ascending order.
  void order(const Key* keys, int64_t count, int64_t* positions);
  /// The same for the lowest `wanted` keys.
  void order_lowest(const Key* keys, int64_t count, int64_t wanted, int64_t* positions);
  /// Lists the keys below the one of this rank, its equals, and those above it. Either result may be null.
  void partition(const Key* keys, int64_t count, int64_t rank, Key* parted, int64_t* positions);

 private:
  /// Grows when it must, and then loses its contents.
  template <class T>
  struct Spare {
    T* with_room_for(int64_t count) {
      if (count > size) memory = Scratch<T>(size = std::max(count, size + size / 2));
      return memory.at();
    }

    Scratch<T> memory{0};
    int64_t size = 0;
  };

  Key tied(Key key) const { return key + static_cast<Key>(ties_zeros_ && key == -1); }
  Key select_from_copy(const Key* keys, int64_t count, int64_t rank);
  int64_t find_lowest(const Key* keys, int64_t count, Key bound, int64_t wanted, int64_t* positions) const;
  template <class Position>
  void order_by_keys(const Key* keys, int64_t count, int position_bits, const Position& position_at,
                     int64_t* positions);

  const KeyLoops<Key>& loops_ = key_loops<Key>();
  const KeyLoops<int64_t>& word_loops_ = key_loops<int64_t>();
  bool ties_zeros_;
  int64_t threads_;
  Spare<Key> spare_keys_;
  Spare<Key> kept_keys_;
  Spare<int64_t> spare_words_;
  Spare<int64_t> candidates_;
};

}  // namespace tilefold::cpu
