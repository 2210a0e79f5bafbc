#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "runtime/float_mode.h"
#include "support/small_vector.h"

namespace tilefold {

/// A program for the host's arrays, called with bare addresses: those of its inputs, and then of its results. It
/// promises what Call does for `out`, but never plans again. An input that a result overlaps is copied with its
/// strides, and results that must survive a failure are saved first. Any number of threads may run one at once.
class FixedCall {
 public:
  FixedCall(Program program, CompiledProgram compiled);

  const Program& program() const { return program_; }
  int64_t input_count() const { return input_count_; }
  int64_t array_count() const { return std::ssize(reaches_); }
  const Spec& spec(int64_t array) const { return program_.buffers[array].spec; }
  /// An upper bound on the memory that a run takes.
  int64_t working_bytes() const;

  /// Compiles all that a run could need. All runs must then have these very `scalars`.
  void prepare(const BackendImpl& backend, std::span<const uint64_t> scalars);
  void run(void* const* arrays, const uint64_t* scalars) const;

  /// Needs no working memory. It is false, and may have stored results, if `run` is still needed.
  bool try_shortcut(void* const* arrays) const { return !may_fail_ && are_apart(arrays) && run_shortcut(arrays); }

 private:
  /// Where an array's bytes lie, from its first element.
  struct Reach {
    int64_t begin = 0;
    int64_t end = 0;
    int64_t own_bytes = 0;  ///< Fewer than lie between those, if its elements have gaps.
  };
  using Addresses = SmallVector<void*, 16>;

  struct Copies;

  bool overlap(void* const* arrays, int64_t a, int64_t b) const {
    const int64_t distance = reinterpret_cast<intptr_t>(arrays[b]) - reinterpret_cast<intptr_t>(arrays[a]);
    return std::max(reaches_[a].begin, distance + reaches_[b].begin) <
           std::min(reaches_[a].end, distance + reaches_[b].end);
  }
  bool are_apart(void* const* arrays) const {
    for (int64_t result = input_count_; result < array_count(); ++result) {
      for (int64_t other = 0; other < result; ++other) {
        if (overlap(arrays, other, result)) return false;
      }
    }
    return true;
  }
  bool run_shortcut(void* const* arrays) const {
    if (shortcut_.run == nullptr) return false;
    const DefaultFloatMode mode;
    return shortcut_.run(arrays) == 0;
  }
  /// Replaces each input that a result would spoil by a copy.
  RunMode set_inputs_apart(Addresses& arrays, Copies& copies) const;
  void copy_result(int64_t array, void* result, void* saved, bool restores) const;
  void launch_or_restore(Addresses& arrays, const Frame& frame, Copies& copies) const;
  void launch(Addresses& buffers, Frame frame) const;

  Program program_;
  CompiledProgram compiled_;
  int64_t input_count_ = 0;
  std::vector<Reach> reaches_;
  bool may_fail_;
  Shortcut shortcut_;
};

}  // namespace tilefold
