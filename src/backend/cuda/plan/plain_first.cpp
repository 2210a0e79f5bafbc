#include "backend/cuda/plan/plain_first.h"

#include <algorithm>

#include "backend/cuda/plan/held_rows.h"
#include "kernel/rescue.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

Program plain_program(const Program& program, const FormulaOfProgram& formula) {
  std::vector<const Spec*> outs;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.kind == Buffer::Kind::Output) outs.push_back(&buffer.spec);
  }
  FusionLimits limits = formula.limits;
  limits.scales_statistics = false;
  limits.rescues = true;
  return fuse_graph(formula.graph.without_corrections(), formula.binding, outs, limits);
}

int64_t fold_count(const Kernel& kernel) {
  int64_t count = 0;
  for (const auto& stage : kernel.stages) count += std::ssize(stage->folds());
  return count;
}

/// Makes the sweep take the scalars of `to`. False if that lacks one.
bool take_scalars(Sweep& sweep, const Function& from, const Function& to) {
  for (Source& source : sweep.sources) {
    if (source.kind != Source::Kind::Scalar) continue;
    const Function wanted = from.with_results({source.index});
    source.index = 0;
    while (source.index < std::ssize(to.results) && to.with_results({source.index}) != wanted) ++source.index;
    if (source.index == std::ssize(to.results)) return false;
  }
  return true;
}

/// False if the stage cannot be part of a plain form.
bool adapt(GpuStage& part, const Program& plain, const Program& scaled) {
  if (!part.stage->outputs.checks.empty()) return false;
  const bool may_doubt = part.stage->is<FoldStage>() && hazard_of(*part.stage);
  Stage stage = may_doubt ? *with_doubt_check({part.stage, {}, NoOrder{}}).stage : *part.stage;
  if (may_doubt) part.sureness = std::exchange(stage.outputs.checks, {})[0].value;
  const bool has_scalars = take_scalars(stage.elements, plain.scalars, scaled.scalars) &&
                           take_scalars(stage.outputs, plain.scalars, scaled.scalars);
  part.stage = std::make_shared<const Stage>(std::move(stage));
  return has_scalars;
}

}  // namespace

GpuKernel with_plain_form_first(GpuKernel planned, const Program& program, const FormulaOfProgram& formula,
                                const Platform& platform) {
  if (planned.residency != Residency::Held || !planned.stages[0].runs_along_rows) return planned;
  const Program plain = plain_program(program, formula);
  if (plain.kernels.size() != 1 || plain.extents != program.extents ||
      fold_count(plain.kernels[0]) >= fold_count(program.kernels[0]))
    return planned;
  const std::optional<HeldRows> plain_rows = HeldRows::of(plain.kernels[0], platform, {});
  const std::optional<HeldRows> scaled_rows = HeldRows::of(program.kernels[0], platform, {});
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
  if (sharing(first) != sharing(second) || first.scratch_bytes + second.scratch_bytes > platform.local_bytes ||
      !std::ranges::all_of(first.stages, [&](GpuStage& stage) { return adapt(stage, plain, program); }))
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
