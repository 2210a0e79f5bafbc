#include "gradients.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "engine/batched_call.h"
#include "engine/error_context.h"
#include "fused.h"
#include "gil.h"
#include "ops/pullback.h"
#include "results.h"
#include "runtime/process_lock.h"
#include "support/bounded_cache.h"
#include "tensors.h"

namespace tilefold::python {
namespace {

std::vector<bool> inputs_needed_by(const TracedFormula& backward) {
  std::vector<bool> is_needed = inputs_read_by(*backward.graph());
  const std::vector<bool> is_behind = arrays_behind_unread_operands(*backward.recording());
  for (size_t i = 0; i < is_needed.size(); ++i) is_needed[i] = is_needed[i] || is_behind[i];
  return is_needed;
}

struct DerivedFormula {
  TracedFormula formula;
  std::vector<int64_t> targets = {};
  std::vector<bool> needs_input = inputs_needed_by(formula);
};

std::shared_ptr<const DerivedFormula> derived(const TracedFormula& forward, const GradientRequest& request,
                                              bool is_backward) try {
  struct DerivedFormulas {
    BoundedCache<DerivedFormula> by_key{1024};
  };
  const std::string key = key_of(forward, request) + (is_backward ? "b" : "f");
  const Turn turn;
  if (auto found = process_wide<DerivedFormulas>().by_key.find(key)) return found;
  const Backward made = is_backward ? backward_of(*forward.recording(), request)
                                    : Backward{with_residuals(*forward.recording(), request), {}};
  return process_wide<DerivedFormulas>().by_key.insert(
      key, std::make_shared<const DerivedFormula>(DerivedFormula{TracedFormula(made.recording), made.targets}));
} catch (const Error&) {
  rethrow_naming(forward.name());
}

GradientRequest request_for(const nb::tuple& values, std::vector<bool> wanted, std::vector<bool> has_cotangent) {
  return with_arguments(values, [&](const CallArguments& arguments) {
    GradientRequest request{
        {}, {arguments.scalars.begin(), arguments.scalars.end()}, std::move(wanted), std::move(has_cotangent)};
    for (const View* array : arguments.arrays) request.arrays.emplace_back(array->dtype, array->shape);
    return request;
  });
}

std::vector<bool> differentiable_results_of(const TracedFormula& formula, const std::vector<bool>& wanted) {
  return differentiable_results(*formula.recording(), wanted);
}

TracedFormula forward_formula(const TracedFormula& formula, const nb::tuple& values, const std::vector<bool>& wanted) {
  return derived(formula, request_for(values, wanted, differentiable_results_of(formula, wanted)), false)->formula;
}

/// Also gives its targets, and which of its arrays it needs.
std::tuple<TracedFormula, std::vector<int64_t>, std::vector<bool>> backward_formula(
    const TracedFormula& forward, const nb::tuple& values, const std::vector<bool>& wanted,
    const std::vector<bool>& has_cotangent, const std::vector<bool>& is_lost) {
  GradientRequest request = request_for(values, wanted, has_cotangent);
  request.is_lost = is_lost;
  const std::shared_ptr<const DerivedFormula> found = derived(forward, request, true);
  return {found->formula, found->targets, found->needs_input};
}

std::vector<Spec> result_specs(const TracedFormula& formula, const nb::tuple& values) {
  const Binding binding = binding_for(formula, values);
  std::vector<Spec> specs;
  for (const Term& result : formula.graph()->outputs()) specs.emplace_back(result.dtype, binding[result].shape);
  return specs;
}

/// A sum of terms, each a coefficient and the numbers of its symbols.
using Polynomial = std::vector<std::pair<int64_t, std::vector<int64_t>>>;

Polynomial polynomial_of(const Extent& extent) {
  Polynomial sum;
  for (const Monomial& term : extent.terms()) {
    sum.emplace_back(term.coefficient, std::vector<int64_t>());
    for (const Symbol& symbol : term.symbols) sum.back().second.push_back(symbol.index);
  }
  return sum;
}

/// With a symbol for each extent of the arrays in turn: the results' shapes, and the differences that must be 0.
std::pair<std::vector<std::vector<Polynomial>>, std::vector<Polynomial>> open_shapes(const TracedFormula& formula,
                                                                                     const nb::tuple& values) {
  const Binding example = binding_for(formula, values);
  std::vector<Extents> shapes;
  for (int64_t index = 0; const Spec& array : example.inputs()) {
    shapes.emplace_back();
    for (const int64_t extent : array.shape) shapes.back().push_back(Extent(Symbol{index++, extent}));
  }
  Binding open = example.with_shapes(std::move(shapes));
  open.extend(*formula.graph());
  std::pair<std::vector<std::vector<Polynomial>>, std::vector<Polynomial>> found;
  for (const Term& result : formula.graph()->outputs()) {
    found.first.emplace_back();
    for (const Extent& extent : open[result].extents) found.first.back().push_back(polynomial_of(extent));
  }
  for (const auto& [left, right] : open.assumptions()) found.second.push_back(polynomial_of(left - right));
  return found;
}

void run_batched_into(const TracedFormula& formula, const nb::tuple& values, const nb::tuple& outs,
                      int64_t batch_rank) try {
  std::vector<MutableView> targets;
  for (const nb::handle out : outs) targets.push_back(writable_view_of(out));
  const std::shared_ptr<void> owner = owner_of(nb::make_tuple(values, outs));
  with_arguments(values, [&](CallArguments arguments) {
    for (const MutableView& target : targets) arguments.outs.push_back(&target);
    without_gil([&] { run_batched(formula, arguments, batch_rank, owner); });
  });
} catch (const Error&) {
  rethrow_naming(formula.name());
}

}  // namespace

std::string key_of(const TracedFormula& forward, const GradientRequest& request) {
  ArchiveWriter archive;
  archive(forward.hash(), request.wanted, request.has_cotangent, request.is_lost);
  for (const Spec& array : request.arrays) archive(array.shape);
  // A custom operation's gradient may branch on any number.
  if (!forward.graph()->custom_operations().empty()) archive(request.numbers);
  for (const int64_t pinned : forward.pinned_scalars()) archive(request.numbers[pinned]);
  return archive.bytes();
}

std::vector<bool> inputs_read_by(const Graph& graph) {
  std::vector<bool> is_read(graph.nodes().size());
  std::vector<bool> inputs;
  for (const Term& output : graph.outputs()) is_read[output.node] = true;
  for (const Requirement& requirement : graph.requirements()) is_read[requirement.holds.node] = true;
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (node.as<InputNode>() != nullptr) inputs.insert(inputs.begin(), is_read[node.result.node]);
    if (!is_read[node.result.node] || node.is_host_scalar) continue;
    for (const Term& operand : node.operands) is_read[operand.node] = true;
  }
  return inputs;
}

void bind_gradients(nb::module_& module) {
  module.def("stop_gradient", named(stop_gradient));
  module.def("variable_for", named(variable_for));
  module.def("gradients_of", named(+[](const Tensors& results, const Tensors& cotangents, const Tensors& variables) {
               return gradients_of(results, cotangents, variables);
             }));
  module.def("input_dtypes", [](const TracedFormula& formula) {
    nb::list dtypes;
    for (const Node& node : formula.graph()->nodes()) {
      if (node.as<InputNode>() != nullptr) dtypes.append(numpy_dtype(node.result.dtype));
    }
    return dtypes;
  });
  module.def("differentiable_results", differentiable_results_of);
  module.def("forward_formula", forward_formula);
  module.def("backward_formula", backward_formula);
  module.def("result_specs", result_specs);
  module.def("open_shapes", open_shapes);
  module.def("run_batched", run_batched_into);
}

}  // namespace tilefold::python
