#include "backend/cpu/program_plan.h"

#include <algorithm>
#include <limits>

#include "backend/cpu/plan/stage_tiling.h"
#include "backend/custom/body.h"
#include "backend/plan/advisor.h"
#include "backend/plan/lifetimes.h"
#include "runtime/caller.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/environment.h"
#include "support/text.h"

namespace tilefold::cpu {
namespace {

/// Only a plan that could never run comes near the limit.
int64_t saturating_sum(int64_t a, int64_t b) { return a + std::min(b, std::numeric_limits<int64_t>::max() / 2 - a); }

std::string stage_dump(const Problem& problem, const Tiling& tiling) {
  return fmt::format("{} {} {}; {}\n", problem.stage->name, problem.layout.pattern(), tiling.to_string(),
                     problem.order_text());
}

}  // namespace

/// Collects the steps of a program, and works out the memory that they need.
class ProgramPlan::StepList {
 public:
  StepList(const Program& program, const Resources& resources) : program_(program), resources_(resources) {}

  void add(std::unique_ptr<Executable> executable, double work) { steps_.push_back({std::move(executable), work}); }

  /// Records the temporaries that the latest step uses. A resident kernel keeps its local buffers in scratch instead.
  /// So does a pipeline with its intermediates.
  void note_temporaries(const Stage& stage, bool is_resident, const RowPipeline* pipeline = nullptr) {
    for (const Operand& operand : stage.operands) {
      if (!operand.has_buffer() || (operand.is_local && is_resident)) continue;
      if (pipeline != nullptr && pipeline->is_intermediate(operand.buffer)) continue;
      const Buffer& buffer = program_.buffers[operand.buffer];
      if (buffer.kind != Buffer::Kind::Temporary) continue;
      lifetimes_.note(operand.buffer, dense_bytes(buffer.spec), std::ssize(steps_) - 1);
    }
  }

  /// A thread reuses its largest scratch, so the maximum over the steps is enough. The factors allow for padding.
  void note_scratch(int64_t core_bytes, int64_t shared_bytes) {
    const int64_t padded = 2 * (core_bytes + resources_.platform.local_bytes);
    scratch_bytes_ = std::max(scratch_bytes_, padded * resources_.threads + 2 * shared_bytes);
  }

  CompiledProgram finish() && {
    const auto& lives = lifetimes_.by_buffer();
    for (const auto& [buffer, life] : lives) {
      steps_[life.first].made.push_back(buffer);
      steps_[life.last].freed.push_back(buffer);
    }
    int64_t live_bytes = 0;
    int64_t working_bytes = 0;
    for (const LaunchStep& step : steps_) {
      for (const int64_t buffer : step.made) live_bytes = saturating_sum(live_bytes, lives.at(buffer).bytes);
      working_bytes = std::max(working_bytes, saturating_sum(live_bytes, scratch_bytes_));
      for (const int64_t buffer : step.freed) live_bytes -= lives.at(buffer).bytes;
    }
    return {std::move(steps_), working_bytes};
  }

 private:
  const Program& program_;
  const Resources& resources_;
  std::vector<LaunchStep> steps_;
  Lifetimes lifetimes_;
  int64_t scratch_bytes_ = 0;
};

ProgramPlan::ProgramPlan(const PlanRequest& request, const CodeSource& code, Interpreter interpreter)
    : program_(request.program),
      settings_(request.settings),
      resources_{settings_.platform, settings_.threads, settings_.block_length, &code},
      interpreter_(interpreter) {
  kernels_.reserve(program_.kernels.size());
  for (const Kernel& kernel : program_.kernels) kernels_.push_back(plan_kernel(kernel, request.advisor));
  if (interpreter_ != nullptr) return;
  for (RowPipeline& found : find_pipelines(program_, settings_.platform)) {
    const auto pipeline = std::make_shared<const RowPipeline>(std::move(found));
    for (PlannedKernel& planned : std::span(kernels_).subspan(pipeline->first_kernel, pipeline->kernel_count))
      planned.pipeline = pipeline;
  }
}

PlannedKernel ProgramPlan::plan_kernel(const Kernel& kernel, Advisor& advisor) const {
  poll_caller();
  const Platform& platform = settings_.platform;
  PlannedKernel planned{&kernel};
  for (const auto& stage : kernel.stages) planned.problems.push_back(problem_of(stage, settings_.leaf_steps));
  if (may_be_resident(kernel)) {
    const auto search = [&](const Advice& advice) { return tile_kernel(program_, kernel, platform, advice); };
    planned.tiling = advisor.tile(kernel, platform, settings_.block_length, search);
  }
  if (runs_resident(planned.tiling)) return planned;
  for (const Problem& problem : planned.problems) {
    const auto search = [&](const Advice& advice) { return tile_for_cpu(problem, platform, advice); };
    planned.stage_tilings.push_back(problem.stage->is<CustomStage>()
                                        ? Tiling()
                                        : advisor.tile(*problem.stage, platform, settings_.block_length, search));
  }
  return planned;
}

Tiling ProgramPlan::tiling_within(const Problem& problem, const KernelTiling& outer) const {
  return tile_for_cpu(restricted(problem, outer.tile, outer.tile), one_core(settings_.platform),
                      {settings_.block_length});
}

CompiledProgram ProgramPlan::compile() const {
  StepList steps(program_, resources_);
  const RowPipeline* latest = nullptr;
  for (const PlannedKernel& planned : kernels_) {
    poll_caller();
    if (planned.pipeline) {
      if (std::exchange(latest, planned.pipeline.get()) != planned.pipeline.get())
        compile_pipeline(*planned.pipeline, steps);
      continue;
    }
    if (runs_resident(planned.tiling)) compile_resident(planned, steps);
    for (size_t i = 0; i < planned.stage_tilings.size(); ++i)
      compile_stage(planned.problems[i], planned.stage_tilings[i], steps);
  }
  return std::move(steps).finish();
}

std::string ProgramPlan::resident_dump(const PlannedKernel& planned) const {
  const KernelTiling& tiling = planned.tiling;
  std::string text = fmt::format("resident, in {} tiles of {}\n", tiling.tile_count, tuple_text(tiling.tile));
  for (const Problem& problem : planned.problems) {
    text += problem.stage->is<CustomStage>() ? problem.stage->name + '\n'
                                             : stage_dump(problem, tiling_within(problem, tiling));
  }
  return text;
}

void ProgramPlan::compile_resident(const PlannedKernel& planned, StepList& steps) const {
  dump("tiling", [&] { return resident_dump(planned); });
  const Kernel& kernel = *planned.kernel;
  double work = 0;
  for (const auto& stage : kernel.stages) work += stage->work();
  steps.add(prepare(program_, kernel, planned.problems, planned.tiling, resources_), work);
  for (const auto& stage : kernel.stages) steps.note_temporaries(*stage, /*is_resident=*/true);
  steps.note_scratch(planned.tiling.local_bytes, 0);
}

void ProgramPlan::compile_pipeline(const RowPipeline& pipeline, StepList& steps) const {
  std::vector<const Stage*> stages;
  for (const auto& entry : pipeline.tables) {
    for (const RowPipeline::Writer& writer : entry.second.writers) stages.push_back(writer.stage.get());
  }
  double work = 0;
  for (const Stage* stage : stages) work += stage->work();
  steps.add(prepare(pipeline, resources_), work);
  for (const Stage* stage : stages) steps.note_temporaries(*stage, /*is_resident=*/false, &pipeline);
  steps.note_scratch(pipeline.kept_bytes(), 0);
}

void ProgramPlan::compile_stage(const Problem& problem, const Tiling& tiling, StepList& steps) const {
  if (problem.layout.emptiness == Emptiness::EmptyA) return;
  const Stage& stage = *problem.stage;
  if (stage.is<CustomStage>()) {
    steps.add(prepare_whole_body(problem.stage), stage.work());
  } else {
    dump("tiling", [&] { return stage_dump(problem, tiling); });
    steps.add(interpreter_ != nullptr ? interpreter_(problem) : prepare(problem, tiling, resources_), stage.work());
    if (!stage.is_map()) steps.note_scratch(tiling.local_bytes(), tiling.workspace_bytes);
  }
  steps.note_temporaries(stage, /*is_resident=*/false);
}

}  // namespace tilefold::cpu
