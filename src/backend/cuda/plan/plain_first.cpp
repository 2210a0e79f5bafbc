#include "backend/cuda/plan/plain_first.h"

#include <algorithm>

#include "backend/cuda/plan/held_rows.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// False if the stage cannot be part of a plain form.
bool adapt(GpuStage& part, const Program& plain, const Program& scaled) {
  const std::optional<PlainStage> adapted = plain_stage_of(part.stage, plain, scaled, ScaledScope::All);
  if (!adapted) return false;
  part.stage = adapted->stage;
  part.sureness = adapted->sureness;
  return true;
}

}  // namespace

GpuKernel with_plain_form_first(GpuKernel planned, const Program& program, const FormulaOfProgram& formula,
                                const Platform& platform) {
  // A scan with scaled sums may be too large to hold, or not worth it, where the plain one is neither.
  const bool is_held = planned.residency == Residency::Held;
  const bool is_lone_scan = planned.stages.size() == 1 && planned.stages[0].stage->has_scan();
  const bool may_be_held = is_held || (is_lone_scan && !planned.solution.is_advised);
  if (!may_be_held || !planned.stages[0].runs_along_rows) return planned;
  const std::optional<Program> plain = plain_form_of(program, formula);
  if (!plain) return planned;
  const std::optional<HeldRows> plain_rows = HeldRows::of(plain->kernels[0], platform, {});
  const std::optional<HeldRows> scaled_rows = HeldRows::of(program.kernels[0], platform, {}, /*is_fallback=*/true);
  if (!plain_rows || !scaled_rows) return planned;

  // The plain form decides how a row is shared, unless tuning has.
  GpuKernel first =
      plain_rows->plan({.choice = planned.solution.is_advised ? Choice{planned.solution.point[0]} : Choice()});
  GpuKernel second = scaled_rows->plan({.choice = {first.solution.point[0]}});
  const auto sharing = [](const GpuKernel& kernel) {
    const GpuSchedule& schedule = kernel.schedules[0];
    return std::tuple(kernel.blocks, schedule.team, schedule.cluster, kernel.stages[0].lanes,
                      kernel.stages[0].is_peeled());
  };
  if (!is_held && first.nanoseconds > planned.nanoseconds) return planned;
  if (sharing(first) != sharing(second) || first.scratch_bytes + second.scratch_bytes > platform.local_bytes ||
      !std::ranges::all_of(first.stages, [&](GpuStage& stage) { return adapt(stage, *plain, program); }))
    return planned;

  for (size_t i = 0; i < second.stages.size(); ++i) {
    for (auto& entry : second.stages[i].holdings) entry.second.slot += std::ssize(first.slots);
    if (auto& held = second.schedules[i].held) held->scratch_offset += first.scratch_bytes;
  }
  first.plain_stages = std::ssize(first.stages);
  first.stages = concat(first.stages, second.stages);
  first.schedules = concat(first.schedules, second.schedules);
  first.slots = concat(first.slots, second.slots);
  first.scratch_bytes += second.scratch_bytes;
  first.solution.is_advised = planned.solution.is_advised;
  return first;
}

}  // namespace tilefold
