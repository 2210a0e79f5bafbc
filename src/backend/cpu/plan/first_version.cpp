#include "backend/cpu/plan/first_version.h"

#include <algorithm>

#include "kernel/outline.h"
#include "kernel/rescue.h"
#include "kernel/sampling.h"

namespace tilefold::cpu {

// The flags are often raised by harmless data: the squares of small deviations underflow, and the exponential in a
// sigmoid overflows. A fold checks once per output, which costs little and then saves a second pass over the input.
bool checks_from_the_start(const Stage& stage, Hazard hazard) {
  const auto is_maths = [](const Instruction& instruction) { return tilefold::is_maths(instruction.op); };
  // In plain arithmetic an exponent is the constant 0, which computes nothing and so raises no flag.
  const auto is_exponent = [](const Outline::Step& step) { return step.mark.role == RangeStep::Role::Exponent; };
  if (std::ranges::any_of(stage.outputs.outline->steps, is_exponent)) return true;
  // A scan of moments has weights that fade, and so underflow on any data.
  if (stage.is<ScanStage>()) return hazard == Hazard::Squares;
  return stage.has_folds() &&
         (hazard != Hazard::Sum || std::ranges::any_of(stage.elements.body.instructions, is_maths));
}

Problem first_version(const Problem& problem) {
  const std::optional<Hazard> hazard = hazard_of(*problem.stage);
  if (!hazard) return problem;
  const Problem checked = checks_from_the_start(*problem.stage, *hazard) ? with_doubt_check(problem) : problem;
  return is_sampled(*problem.stage) ? with_sample_check(checked) : checked;
}

}  // namespace tilefold::cpu
