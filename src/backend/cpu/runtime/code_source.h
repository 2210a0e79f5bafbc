#pragma once

#include <memory>

#include "backend/cpu/runtime/stage_code.h"

namespace tilefold::cpu {

class Runner;
struct Surroundings;

/// Where runners get their compiled code: from the JIT, or from an object file that was emitted ahead of time. It must
/// outlive them.
class CodeSource {
 public:
  virtual const Target& target() const = 0;
  /// Whether it may have forms that serve only one small extent.
  virtual bool specialises() const { return true; }
  /// Null if it lacks that code.
  virtual StageCode find(const Stage& stage, const LoopForm& form) const = 0;
  /// For a sort, which has no code of its own, and for a stage whose code `find` lacks. The latter's runner computes
  /// all the tiles whenever it is asked for any, and leaves no statistic to rescue.
  virtual std::unique_ptr<Runner> runner_without_code(const Problem& problem, const Tiling& tiling,
                                                      const Surroundings& surroundings) const = 0;

 protected:
  ~CodeSource() = default;
};

}  // namespace tilefold::cpu
