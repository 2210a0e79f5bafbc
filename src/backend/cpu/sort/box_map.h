#pragma once

#include <initializer_list>
#include <memory>
#include <vector>

#include "backend/cpu/runtime/runner.h"

namespace tilefold::cpu {

/// One of a sort stage's sweeps, compiled as a map over a box of its space, with scratch at its other end.
class BoxMap {
 public:
  /// An axis of the box, and how many elements apart its points lie in each array of scratch.
  struct Side {
    Axis axis;
    int64_t pitch = 0;
  };
  using Sides = std::vector<Side>;

  /// Its arrays are the keys and the labels.
  static BoxMap of_keys(const Stage& stage, const Sides& box);
  /// Its arrays are the states.
  static BoxMap of_outputs(const Stage& stage, Sides box, bool streams_stores);

  /// `corner` is the box's first point. An array that the sweep has no use for may be null. Gives the failed checks.
  uint64_t run(const Cursor& corner, std::initializer_list<const void*> arrays, RunMode mode = RunMode::Store) const;

 private:
  /// What stands behind an operand of the map: one of the stage's, or an array of scratch.
  struct Origin {
    bool is_scratch = false;
    int64_t index = 0;
  };
  class Writer;

  std::vector<Origin> origins_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace tilefold::cpu
