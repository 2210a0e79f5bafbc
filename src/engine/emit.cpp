#include "engine/emit.h"

#include <set>

#include "backend/registry.h"
#include "engine/plan.h"
#include "engine/project_files.h"
#include "runtime/float_mode.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "transforms/backward.h"
#include "transforms/lower.h"

namespace tilefold {
namespace {

void check_runs(const Graph& graph, const Binding& binding, const CallArguments& arguments,
                const BackendImpl& backend) {
  const Program program = program_for(graph, binding, arguments, backend.traits().fusion_limits);
  scalars_of(program, arguments.scalars);
  backend.traits().support.check(program);
}

/// The gradient for every array of floats that the caller passes, from every result that depends on one.
std::shared_ptr<const BackwardExample> backward_example(const TracedFormula& formula, const Binding& binding,
                                                        const CallArguments& arguments, const ArgumentNames& names,
                                                        const BackendImpl& backend) {
  GradientRequest request{binding.inputs(), binding.scalars(), {}, {}};
  for (const Spec& array : request.arrays)
    request.wanted.push_back(is_float(array.dtype) && request.wanted.size() < std::max<size_t>(names.arrays.size(), 1));
  request.has_cotangent = differentiable_results(*formula.recording(), request.wanted);
  const Backward backward = backward_of(*formula.recording(), request);
  if (backward.targets.empty()) throw ValueError("gradient is asked for, and no result has one");

  std::vector<Spec> arrays = binding.inputs();
  for (const Term& output : formula.graph()->outputs()) arrays.emplace_back(output.dtype, binding[output].shape);
  std::vector<int64_t> results;
  for (int64_t i = 0; i < std::ssize(request.has_cotangent); ++i) {
    if (!request.has_cotangent[i]) continue;
    results.push_back(i);
    arrays.push_back(arrays[binding.inputs().size() + i]);
  }
  BackwardExample example{lower(backward.recording), {arrays, binding.scalars()}, results, backward.targets};
  example.binding.extend(example.graph);
  check_runs(example.graph, example.binding, arguments, backend);
  return std::make_shared<const BackwardExample>(std::move(example));
}

}  // namespace

std::vector<std::filesystem::path> emit(std::span<const TracedCall> calls, const ArgumentNames& names,
                                        const EmitArgs& args) {
  const DefaultFloatMode mode;
  if (args.directory.empty()) throw ValueError("directory is empty; give '.' for the current one");
  if (args.gradient && args.form != EmitArgs::Form::Torch) throw ValueError("gradient is for the form torch alone");
  if (!args.instruction_sets.empty() && args.target != "cpu")
    throw ValueError("instruction_sets is for the target cpu alone");
  const BackendImpl& backend = emitter_for(args.target);
  std::vector<Example> examples;
  std::set<DType> dtypes;
  for (const auto& [formula, arguments] : calls) {
    const Graph* const graph = formula->graph().get();
    if (graph->outputs().empty()) throw ValueError("the formula has no result");
    const DType dtype = arguments.arrays.size() > 0 ? arguments.arrays[0]->dtype : DType::Bool;
    if (!dtypes.insert(dtype).second) fail<ValueError>("dtypes has {} twice", name_of(dtype));
    const Binding binding = traced_binding(*graph, arguments);
    check_runs(*graph, binding, arguments, backend);
    examples.push_back(
        {graph, binding, args.gradient ? backward_example(*formula, binding, arguments, names, backend) : nullptr});
  }
  return write_project(backend.emit(examples, names, args), args.directory, args.overwrite);
}

}  // namespace tilefold
