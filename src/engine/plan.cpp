#include "engine/plan.h"

#include <algorithm>
#include <limits>
#include <map>

#include "backend/ascend/ascend.h"
#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "backend/cuda/driver/card.h"
#include "backend/cuda/plan/kernel.h"
#include "backend/cuda/sim/model.h"
#include "backend/custom/body.h"
#include "backend/interp/interp.h"
#include "runtime/caller.h"
#include "runtime/float_mode.h"
#include "scalar/evaluate.h"
#include "scalar/promotion.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/environment.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// Roughly how many times longer than compiled code `interp` and the models of devices take.
constexpr double kInterpreterSlowdown = 10'000;

void check_out(const Spec& out, DType dtype, const Dims& shape) {
  out.check();
  if (!keeps_kind(dtype, out.dtype))
    fail<TypeError>("out has dtype {}, which cannot hold a {} result", name_of(out.dtype), name_of(dtype));
  if (out.shape != shape) fail<ValueError>("out has shape {}; expected {}", tuple_text(out.shape), tuple_text(shape));
  if (may_overlap_itself(out)) {
    fail<ValueError>("out has elements that overlap: its shape is {} and its strides are {}", tuple_text(out.shape),
                     tuple_text(out.stride_bytes));
  }
}

class StepPlanner {
 public:
  StepPlanner(const Program& program, const Settings& settings, Advisor& advisor)
      : program_(program), settings_(settings), advisor_(advisor) {}

  void fill(Plan& plan) && {
    for (const Kernel& kernel : program_.kernels) add_kernel(kernel);
    for (const auto& [buffer, step] : last_uses_) steps_[step].freed.push_back(buffer);
    int64_t live_bytes = 0;
    for (const Plan::Step& step : steps_) {
      for (const int64_t buffer : step.made) live_bytes = saturating_sum(live_bytes, bytes_in(buffer));
      plan.working_bytes = std::max(plan.working_bytes, saturating_sum(live_bytes, scratch_bytes_));
      for (const int64_t buffer : step.freed) live_bytes -= bytes_in(buffer);
    }
    plan.steps = std::move(steps_);
  }

 private:
  /// Sizes come near the limit only in plans that could never run.
  static int64_t saturating_sum(int64_t a, int64_t b) {
    return a + std::min(b, std::numeric_limits<int64_t>::max() / 2 - a);
  }

  int64_t bytes_in(int64_t buffer) const {
    const Spec& spec = program_.buffers[buffer].spec;
    return checked_mul(spec.size(), bytes_of(spec.dtype));
  }

  /// A thread keeps its largest scratch, so the maximum over the steps is enough. Runners pad what tilings count.
  void note_scratch(int64_t core_bytes, int64_t shared_bytes) {
    const int64_t padded = 2 * (core_bytes + advisor_.platform().local_bytes);
    scratch_bytes_ = std::max(scratch_bytes_, padded * settings_.threads + 2 * shared_bytes);
  }

  void add_kernel(const Kernel& kernel) {
    poll_caller();
    std::vector<Problem> problems;
    double work = 0;
    for (const auto& stage : kernel.stages) {
      problems.push_back(problem_of(stage, settings_.leaf_steps));
      work += stage->work();
    }
    const KernelTiling tiling = advisor_.tile(program_, kernel);
    if (tiling.is_resident && settings_.backend == Backend::Cpu) {
      dump("tiling", [&] { return describe(problems, tiling); });
      steps_.push_back({cpu::prepare(program_, kernel, problems, tiling, resources()), work});
      for (const auto& stage : kernel.stages) note_temporaries(*stage, false);
      note_scratch(tiling.local_bytes, 0);
      return;
    }
    for (const Problem& problem : problems) {
      if (problem.layout.emptiness == Emptiness::EmptyA) continue;
      steps_.push_back({prepare(problem), problem.stage->work()});
      note_temporaries(*problem.stage, true);
    }
  }

  cpu::Resources resources() const { return {advisor_.platform(), settings_.threads, settings_.block_length}; }

  std::unique_ptr<Executable> prepare(const Problem& problem) {
    if (problem.stage->is<CustomStage>()) return prepare_whole_body(problem.stage);
    const Tiling tiling = advisor_.tile(problem);
    dump("tiling", [&] { return describe(problem, tiling); });
    if (!problem.stage->is_map()) note_scratch(tiling.local_bytes(), tiling.workspace_bytes);
    switch (settings_.backend) {
      case Backend::Interp: return interp::prepare(problem);
      case Backend::Cpu: return cpu::prepare(problem, tiling, resources());
      case Backend::AscendSim:
      case Backend::Cuda:
      case Backend::CudaSim: break;
    }
    unreachable();
  }

  void note_temporaries(const Stage& stage, bool needs_locals) {
    for (const Operand& operand : stage.operands) {
      if (operand.is_index() || program_.buffers[operand.buffer].kind != Buffer::Kind::Temporary ||
          (operand.is_local && !needs_locals))
        continue;
      if (last_uses_.insert_or_assign(operand.buffer, steps_.size() - 1).second)
        steps_.back().made.push_back(operand.buffer);
    }
  }

  static std::string describe(const Problem& problem, const Tiling& tiling) {
    return fmt::format("{} {} {}; {}\n", problem.stage->name, problem.layout.pattern(), tiling.to_string(),
                       problem.order.to_string());
  }

  std::string describe(const std::vector<Problem>& problems, const KernelTiling& tiling) const {
    std::string text = fmt::format("resident, in {} tiles of {}\n", tiling.tile_count, tuple_text(tiling.tile));
    for (const Problem& problem : problems)
      text += problem.stage->is<CustomStage>() ? problem.stage->name + '\n'
                                               : describe(problem, advisor_.tile_within(problem, tiling));
    return text;
  }

  const Program& program_;
  const Settings& settings_;
  Advisor& advisor_;
  std::vector<Plan::Step> steps_;
  std::map<int64_t, size_t> last_uses_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::optional<Binding> binding_of(const Graph& graph, const CallArguments& arguments) {
  std::vector<Spec> inputs;
  for (const Spec* array : arguments.arrays) inputs.emplace_back(*array).check();
  Binding binding(std::move(inputs), {arguments.scalars.begin(), arguments.scalars.end()});
  return binding.extend(graph) ? std::optional(std::move(binding)) : std::nullopt;
}

Program program_for(const Graph& graph, const Binding& binding, const CallArguments& arguments,
                    const FusionLimits& limits) {
  const DefaultFloatMode mode;
  const std::vector<const Spec*> outs(arguments.outs.begin(), arguments.outs.end());
  const Terms& results = graph.outputs();
  if (!outs.empty() && outs.size() != results.size())
    fail<ValueError>("out has {} arrays; expected {}", outs.size(), results.size());
  for (size_t i = 0; i < outs.size(); ++i) check_out(*outs[i], results[i].dtype, binding[results[i]].shape);

  dump("graph", [&] { return graph.to_string(); });
  Program program = fuse_graph(graph, binding, outs, limits);
  dump("kernel", [&] { return program.to_string(); });
  return program;
}

std::vector<uint64_t> scalars_of(const Program& program, std::span<const Number> arguments) {
  const DefaultFloatMode mode;
  const Numbers numbers = evaluate(program.scalars, arguments);
  for (const auto& [value, message, culprit] : program.checks) {
    if (numbers[value].bits == 0) throw ValueError(culprit ? numbers[*culprit].to_string() + ' ' + message : message);
  }
  std::vector<uint64_t> bits(numbers.size());
  std::ranges::transform(numbers, bits.begin(), &Number::bits);
  return bits;
}

Binding checked_binding(const Graph& graph, const CallArguments& arguments) {
  std::optional<Binding> binding = binding_of(graph, arguments);
  if (!binding) throw InternalError("a guard fails for the arguments that were traced");
  scalars_of(program_for(graph, *binding, arguments), arguments.scalars);
  return std::move(*binding);
}

Plan make_plan(const Graph& graph, const CallArguments& arguments, const Settings& settings, Advisor& advisor) {
  const DefaultFloatMode mode;
  const std::optional<Binding> binding = binding_of(graph, arguments);
  if (!binding) return {};
  const Platform& platform = advisor.platform();
  Plan plan{.holds = true,
            .program = program_for(graph, *binding, arguments, platform.is_gpu ? kGpuFusionLimits : FusionLimits()),
            .result_count = std::ssize(graph.outputs()),
            .calls_bodies = !graph.custom_operations().empty(),
            .threads = settings.threads};
  if (std::ranges::count(plan.program.scalars.instructions, Op::Param, &Instruction::op) == 0)
    plan.fixed_scalars = scalars_of(plan.program, {});
  if (settings.backend == Backend::AscendSim) {
    plan.steps.push_back({ascend::prepare(graph, *binding, plan.program, platform, settings.block_length)});
  } else if (platform.is_gpu) {
    cuda::Gpu& gpu = settings.backend == Backend::Cuda ? cuda::Card::get(settings.gpu) : cuda::model();
    plan.steps.push_back({cuda::prepare(plan.program, platform, settings.block_length, gpu)});
  } else {
    StepPlanner(plan.program, settings, advisor).fill(plan);
  }
  for (const Plan::Step& step : plan.steps) plan.step_work += step.work;
  for (const Kernel& kernel : plan.program.kernels) {
    for (const auto& stage : kernel.stages)
      plan.work += stage->work() + static_cast<double>(stage->bytes_of_operand(std::ssize(stage->operands) - 1));
  }
  if (settings.backend != Backend::Cpu && settings.backend != Backend::Cuda) plan.work *= kInterpreterSlowdown;
  return plan;
}

}  // namespace tilefold
