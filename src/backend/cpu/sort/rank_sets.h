// Sets of small integers: the ranks that a window's keys have in a sorted piece of their row.

#pragma once

#include <bit>
#include <cstdint>

#include "support/workspace.h"

namespace tilefold::cpu {

/// A bit for each rank, and above those a bit for each word that is not zero, to skip long stretches without members.
class RankBits {
 public:
  /// Empties it. The ranks are below `size`.
  void reset(int64_t size) {
    words_.assign(size / 64 + 1, 0);
    summary_.assign(size / 4096 + 1, 0);
  }

  void flip(int64_t rank) {
    const uint64_t word = words_[rank >> 6] ^= bit_at(rank);
    uint64_t& summary = summary_[rank >> 12];
    summary = (summary & ~bit_at(rank >> 6)) | (word != 0 ? bit_at(rank >> 6) : 0);
  }

  /// The first member from `rank` on. There must be one.
  int64_t next(int64_t rank) const {
    if (const uint64_t rest = words_[rank >> 6] >> (rank & 63)) return rank + std::countr_zero(rest);
    int64_t word = (rank >> 6) + 1;
    while (summary_[word >> 6] >> (word & 63) == 0) word = (word | 63) + 1;
    word += std::countr_zero(summary_[word >> 6] >> (word & 63));
    return word * 64 + std::countr_zero(words_[word]);
  }

  /// The last member up to `rank`. There must be one.
  int64_t previous(int64_t rank) const {
    if (const uint64_t rest = words_[rank >> 6] << (~rank & 63)) return rank - std::countl_zero(rest);
    int64_t word = (rank >> 6) - 1;
    while (summary_[word >> 6] << (~word & 63) == 0) word = (word & ~63) - 1;
    word -= std::countl_zero(summary_[word >> 6] << (~word & 63));
    return word * 64 + 63 - std::countl_zero(words_[word]);
  }

 private:
  static uint64_t bit_at(int64_t index) { return uint64_t{1} << (index & 63); }

  WorkVector<uint64_t> words_;
  WorkVector<uint64_t> summary_;
};

/// A Fenwick tree, which counts the members below a rank. A rank may be a member several times.
class RankCounts {
 public:
  void reset(int64_t size) { sums_.assign(size, 0); }

  void add(int64_t rank, int32_t times) {
    for (; rank < std::ssize(sums_); rank |= rank + 1) sums_[rank] += times;
  }

  int32_t below(int64_t rank) const {
    int32_t count = 0;
    for (; rank > 0; rank &= rank - 1) count += sums_[rank - 1];
    return count;
  }

 private:
  WorkVector<int32_t> sums_;
};

}  // namespace tilefold::cpu
