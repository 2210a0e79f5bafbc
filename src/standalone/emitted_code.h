#pragma once

#include <cstdint>

#include "backend/cpu/ahead/emitted.h"
#include "backend/cpu/runtime/runner.h"

namespace tilefold::standalone {

/// The kernels of an emitted object, for the best of its instruction sets that this processor has. A stage that has
/// none there takes those of a lower set, or else is interpreted.
class EmittedCode final : public cpu::CodeSource {
 public:
  /// Throws a ValueError if the processor has none of them.
  explicit EmittedCode(const cpu::EmittedFormula& formula);
  EmittedCode(const cpu::EmittedFormula& formula, int64_t level);

  const cpu::Target& target() const override { return target_; }
  cpu::StageCode find(const Stage& stage, const cpu::LoopForm& form) const override;
  std::unique_ptr<cpu::Runner> runner_without_code(const Problem& problem, const Tiling& tiling,
                                                   const cpu::Surroundings& surroundings) const override;

 private:
  const cpu::EmittedFormula& formula_;
  int64_t level_;
  cpu::Target target_;
  std::unique_ptr<EmittedCode> lower_;
};

int64_t interpreted_runs();

}  // namespace tilefold::standalone
