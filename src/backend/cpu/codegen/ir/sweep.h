#pragma once

#include <functional>

#include "backend/cpu/codegen/ir/memory.h"

namespace tilefold::cpu {

/// Writes what every loop form does with a sweep: it gathers the sources and, for a sweep over outputs, also runs the
/// body, stores and checks.
class SweepEmitter {
 public:
  using Load = std::function<Reg(int64_t operand)>;

  /// Loads the scalars, so it belongs before any loop.
  SweepEmitter(const Target& target, const Sweep& sweep, const Regs& cursor);

  /// The body's arguments.
  Regs sources(const Load& load, const Regs& state = {}) const;

  /// Runs the body on one vector, and stores unless `storing` says never. Gives `failed`, with a bit for each check
  /// that fails in the first `lanes`.
  Reg run(int64_t width, const Regs& sources, const std::function<void(int64_t operand, const Reg& value)>& store,
          const Reg& storing, const LaneCount& lanes, Reg failed) const;

 private:
  IrWriter& out_;
  const Target& target_;
  const Sweep& sweep_;

  Regs scalars_;  ///< In the places of their sources.
};

}  // namespace tilefold::cpu
