// The CPU's plan for a program: for each kernel, whether it is resident, and how its stages are tiled.
//
// `x / sum(x, axis=1, keepdims=True)` is one kernel of two stages, the sum and the division. If its rows fit the cache
// it is resident, and becomes one step that takes a few rows at a time through both. Otherwise it streams, and each
// stage becomes a step of its own.

#pragma once

#include <vector>

#include "backend/cpu/backend.h"
#include "backend/cpu/cpu.h"
#include "backend/cpu/plan/kernel_tiling.h"

namespace tilefold::cpu {

struct PlannedKernel {
  const Kernel* kernel = nullptr;
  std::vector<Problem> problems = {};  ///< One for each stage.
  KernelTiling tiling = {};
  /// One for each stage if the stages run one after another, and otherwise none. A custom stage's is blank.
  std::vector<Tiling> stage_tilings = {};
  /// Set for each kernel of a pipeline, which then runs in place of all the above.
  std::shared_ptr<const RowPipeline> pipeline = {};
};

class ProgramPlan final : public BackendPlan {
 public:
  /// Given an `interpreter`, it uses no code.
  ProgramPlan(const PlanRequest& request, const CodeSource& code, Interpreter interpreter = nullptr);

  std::vector<KernelPlan> describe() const override;
  CompiledProgram compile() const override;

 private:
  class StepList;

  PlannedKernel plan_kernel(const Kernel& kernel, Advisor& advisor) const;
  /// An interpreter knows no tiles, so it takes the stages of a resident kernel one after another too.
  bool runs_resident(const KernelTiling& tiling) const { return tiling.is_resident && interpreter_ == nullptr; }
  /// How a stage is tiled within one tile of its resident kernel.
  Tiling tiling_within(const Problem& problem, const KernelTiling& outer) const;

  KernelPlan describe_kernel(const PlannedKernel& planned) const;
  std::string resident_dump(const PlannedKernel& planned) const;
  void compile_resident(const PlannedKernel& planned, StepList& steps) const;
  void compile_pipeline(const RowPipeline& pipeline, StepList& steps) const;
  void compile_stage(const Problem& problem, const Tiling& tiling, StepList& steps) const;

  const Program& program_;
  const Settings& settings_;
  Resources resources_;
  Interpreter interpreter_;
  std::vector<PlannedKernel> kernels_;
};

}  // namespace tilefold::cpu
