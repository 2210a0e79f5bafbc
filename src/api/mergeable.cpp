#include "tilefold/mergeable.h"

#include <fmt/format.h>

#include "api/pieces.h"
#include "engine/error_context.h"
#include "ops/trace.h"

namespace tilefold {
namespace {

SplitFormula traced(const DynamicFused::Body& body, const std::string& name, std::span<const Spec> pieces,
                    int64_t axis) {
  const std::vector<Spec> examples = examples_for(pieces, axis);
  Trace trace(name);
  Tensors tensors;
  for (const Spec& example : examples)
    tensors.push_back(trace.input(fmt::format("argument {}", tensors.size()), example));
  const Tensors results = body(tensors);
  std::shared_ptr<const Graph> graph = TracedFormula(std::move(trace).finish(results)).graph();
  Binding binding(examples, {});
  binding.extend(*graph);
  return {std::move(graph), std::move(binding), {}, axis};
}

}  // namespace

Mergeable::Mergeable(DynamicFused::Body body, int64_t axis, std::string name)
    : body_(std::move(body)), axis_(axis), name_(std::move(name)) {}

PartialState Mergeable::partial(std::span<const View> pieces) const try {
  const SplitFormula formula = traced(body_, name_, std::vector<Spec>(pieces.begin(), pieces.end()), axis_);
  return formula.partial(pieces);
} catch (...) {
  rethrow_naming(name_);
}

PartialState Mergeable::merge(const PartialState& earlier, const PartialState& later) const try {
  const SplitFormula formula = traced(body_, name_, earlier.arguments, axis_);
  return formula.merge(earlier, later);
} catch (...) {
  rethrow_naming(name_);
}

std::vector<Array> Mergeable::finish(const PartialState& state) const try {
  const SplitFormula formula = traced(body_, name_, state.arguments, axis_);
  return formula.finish(state);
} catch (...) {
  rethrow_naming(name_);
}

}  // namespace tilefold
