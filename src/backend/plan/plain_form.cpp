#include "backend/plan/plain_form.h"

#include "kernel/rescue.h"

namespace tilefold {
namespace {

/// Each scalar that a scan combines counts as a fold.
int64_t fold_count(const Kernel& kernel) {
  int64_t count = 0;
  for (const auto& stage : kernel.stages)
    count += stage->has_scan() ? std::ssize(stage->scan().elements) : std::ssize(stage->folds());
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

}  // namespace

std::optional<Program> plain_form_of(const Program& scaled, const FormulaOfProgram& formula) {
  // Each statistic has at least two folds there.
  if (scaled.kernels.size() != 1 || fold_count(scaled.kernels[0]) < 2) return std::nullopt;
  std::vector<const Spec*> outs;
  for (const Buffer& buffer : scaled.buffers) {
    if (buffer.kind == Buffer::Kind::Output) outs.push_back(&buffer.spec);
  }
  FusionLimits limits = formula.limits;
  limits.scaled_statistics.reset();
  limits.rescues = true;
  Program plain = fuse_graph(formula.graph.without_corrections(), formula.binding, outs, limits);
  if (plain.kernels.size() != 1 || plain.extents != scaled.extents ||
      fold_count(plain.kernels[0]) >= fold_count(scaled.kernels[0]))
    return std::nullopt;
  return plain;
}

std::optional<PlainStage> plain_stage_of(const std::shared_ptr<const Stage>& stage, const Program& plain,
                                         const Program& scaled, ScaledScope scope) {
  if (!stage->outputs.checks.empty()) return std::nullopt;
  const std::optional<Hazard> hazard = hazard_of(*stage);
  const bool is_scaled_scan = stage->has_scan() && scope == ScaledScope::All;
  const bool may_doubt = hazard && (stage->is<FoldStage>() || is_scaled_scan);
  // Of all scans, only a plain sum stays infinite once it has overflowed.
  if (may_doubt && is_scaled_scan && stage->scan().scanner.monoid.op != Op::Add) return std::nullopt;
  Stage adapted = may_doubt ? *with_doubt_check({stage, {}, NoOrder{}}).stage : *stage;
  std::optional<int64_t> sureness;
  if (may_doubt) sureness = std::exchange(adapted.outputs.checks, {})[0].value;
  if (!take_scalars(adapted.elements, plain.scalars, scaled.scalars) ||
      !take_scalars(adapted.outputs, plain.scalars, scaled.scalars))
    return std::nullopt;
  return PlainStage{std::make_shared<const Stage>(std::move(adapted)), sureness};
}

}  // namespace tilefold
