#pragma once

#include <initializer_list>
#include <memory>
#include <vector>

#include "backend/cpu/runtime/runner.h"

namespace tilefold::cpu {

/// One of a sort stage's sweeps, compiled as a map over a box of its space, with arrays of scratch at its other end.
///
/// Each row is dense in those arrays. If the rows lie across memory, the map works on a small *panel* that is in the
/// order of memory, a few elements of each row at a time, and that is transposed in vectors.
class BoxMap {
 public:
  /// An axis of the box, and how many elements apart its points lie in each array of scratch.
  struct Side {
    Axis axis;
    int64_t pitch = 0;
  };
  using Sides = std::vector<Side>;
  using Arrays = std::initializer_list<void*>;

  /// Its arrays get these results of the sweep over elements.
  static BoxMap of_elements(const CodeSource& code, const Stage& stage, const std::vector<int64_t>& results,
                            const Sides& box);
  /// Its arrays are the states.
  static BoxMap of_outputs(const CodeSource& code, const Stage& stage, Sides box, bool streams_stores);

  /// `corner` is the box's first point. An array that the sweep has no use for may be null. Gives the failed checks.
  uint64_t run(const Cursor& corner, Arrays arrays, RunMode mode = RunMode::Store) const;

 private:
  /// What stands behind an operand of the map: one of the stage's, or an array of scratch.
  struct Origin {
    bool is_scratch = false;
    int64_t index = 0;
    int64_t element_bytes = 0;
  };
  struct Panels {
    Cursor step;         ///< Along the rows, for the map's operands.
    int64_t length = 0;  ///< Of a row in the box.
    int64_t depth = 0;   ///< Of a row in a panel.
    int64_t rows = 0;
    int64_t pitch = 0;
    bool are_stored = false;  ///< By the map.
  };
  class Writer;

  uint64_t run_map(const Cursor& origin, RunMode mode) const;
  uint64_t run_panels(Cursor origin, const Panels& panels, RunMode mode) const;

  std::vector<Origin> origins_;
  std::optional<Panels> panels_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace tilefold::cpu
