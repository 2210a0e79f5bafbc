#include "engine/plan.h"

#include <algorithm>

#include "backend/registry.h"
#include "runtime/float_mode.h"
#include "scalar/evaluate.h"
#include "scalar/promotion.h"
#include "shape/memory.h"
#include "support/environment.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// Roughly how many times longer an interpreter or a model of hardware takes than compiled code.
constexpr double kSimulationSlowdown = 10'000;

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

ScalarBits scalars_of(const Program& program, std::span<const Number> arguments) {
  const DefaultFloatMode mode;
  const Function& function = program.scalars;
  SmallVector<Number, 16> values(std::ssize(function.instructions));
  evaluate_all(function, arguments, {values.data(), function.instructions.size()});
  const auto result = [&](int64_t index) { return values[function.results[index]]; };
  for (const auto& [value, message, culprit] : program.checks) {
    if (result(value).bits == 0) throw ValueError(culprit ? result(*culprit).to_string() + ' ' + message : message);
  }
  ScalarBits bits;
  for (const int index : function.results) bits.push_back(values[index].bits);
  return bits;
}

Binding traced_binding(const Graph& graph, const CallArguments& arguments) {
  std::optional<Binding> binding = binding_of(graph, arguments);
  if (!binding) throw InternalError("a guard fails for the arguments that were traced");
  return std::move(*binding);
}

Binding checked_binding(const Graph& graph, const CallArguments& arguments) {
  Binding binding = traced_binding(graph, arguments);
  scalars_of(program_for(graph, binding, arguments), arguments.scalars);
  return binding;
}

PlannedProgram::PlannedProgram(const Graph& graph, Binding bound, const CallArguments& arguments,
                               const Settings& settings, Advisor& advisor)
    : binding(std::move(bound)) {
  const DefaultFloatMode mode;
  const BackendImpl& backend = implementation_of(settings.backend);
  program = program_for(graph, binding, arguments, backend.fusion_limits(settings.platform));
  backend.traits().support.check(program);
  backend_plan = backend.plan({graph, binding, program, settings, advisor});
}

Plan make_plan(const Graph& graph, const CallArguments& arguments, const Settings& settings, Advisor& advisor) {
  const DefaultFloatMode mode;
  std::optional<Binding> binding = binding_of(graph, arguments);
  if (!binding) return {};
  PlannedProgram planned(graph, std::move(*binding), arguments, settings, advisor);
  Plan plan{.holds = true,
            .result_count = std::ssize(graph.outputs()),
            .calls_bodies = !graph.custom_operations().empty(),
            .threads = settings.threads};
  if (std::ranges::count(planned.program.scalars.instructions, Op::Param, &Instruction::op) == 0)
    plan.fixed_scalars = scalars_of(planned.program, {});
  plan.compiled = planned.backend_plan->compile();
  plan.program = std::move(planned.program);

  for (const LaunchStep& step : plan.compiled.steps) plan.step_work += step.work;
  for (const Kernel& kernel : plan.program.kernels) {
    for (const auto& stage : kernel.stages)
      plan.work += stage->work() + static_cast<double>(stage->bytes_of_operand(std::ssize(stage->operands) - 1));
  }
  if (implementation_of(settings.backend).traits().is_simulated) plan.work *= kSimulationSlowdown;
  return plan;
}

}  // namespace tilefold
