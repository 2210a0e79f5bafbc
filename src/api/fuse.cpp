#include "tilefold/fuse.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/prepared.h"
#include "api/traced_function.h"
#include "engine/call.h"
#include "engine/emit.h"
#include "engine/error_context.h"
#include "ops/trace.h"
#include "report/explain.h"
#include "report/tune.h"
#include "support/fail.h"

namespace tilefold {
namespace {

Number number_in(const Argument& argument) {
  const Number number = number_of(std::get<Scalar>(argument.value));
  return argument.is_bool ? number.cast(DType::Bool) : number;
}

CallSignature sort_into(std::span<const Argument> given, CallArguments& arguments) {
  CallSignature signature;
  for (const Argument& argument : given) {
    if (const auto* array = std::get_if<View>(&argument.value)) {
      arguments.arrays.push_back(array);
      signature.add_array(*array);
    } else {
      arguments.scalars.push_back(number_in(argument));
      signature.add_number(number_in(argument).dtype, true);
    }
  }
  return signature;
}

/// With `dtype` in every array that has the first one's.
std::vector<Argument> retyped(std::span<const Argument> given, DType dtype) {
  std::vector<Argument> changed(given.begin(), given.end());
  std::optional<DType> replaced;
  for (Argument& argument : changed) {
    const auto* array = std::get_if<View>(&argument.value);
    if (array == nullptr || array->dtype != replaced.value_or(array->dtype)) continue;
    replaced = array->dtype;
    argument = Spec(dtype, array->shape);
  }
  return changed;
}

ArgumentNames names_of(std::span<const Argument> arguments, const std::vector<std::string>& given) {
  if (!given.empty() && given.size() != arguments.size())
    fail<ValueError>("argument_names has {} names; expected {}", given.size(), arguments.size());
  ArgumentNames names;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_array = std::holds_alternative<View>(arguments[i].value);
    const std::string numbered = fmt::format("{}{}", is_array ? "x" : "number", i);
    (is_array ? names.arrays : names.numbers).push_back(given.empty() ? numbered : given[i]);
  }
  return names;
}

}  // namespace

struct DynamicFused::State {
  std::shared_ptr<const TracedFormula> traced(std::span<const Argument> arguments) const {
    Trace trace(name);
    Tensors tensors;
    for (const Argument& argument : arguments) {
      const auto* array = std::get_if<View>(&argument.value);
      tensors.push_back(array != nullptr ? trace.input(fmt::format("argument {}", tensors.size()), *array)
                                         : trace.scalar(number_in(argument)));
    }
    const Tensors results = body(tensors);
    return std::make_shared<const TracedFormula>(std::move(trace).finish(results));
  }

  Body body;
  std::string name;
  Tracing tracing;
  TracedFunction traces = {};
};

DynamicFused::DynamicFused(Body body, std::string name, Tracing tracing)
    : state_(std::make_shared<State>(State{std::move(body), std::move(name), tracing})) {}

std::vector<Array> DynamicFused::operator()(std::span<const Argument> arguments, std::span<const MutableView> out) const
    try {
  CallArguments sorted;
  const CallSignature signature = sort_into(arguments, sorted);
  for (const MutableView& view : out) sorted.outs.push_back(&view);
  if (state_->tracing == Tracing::Once) {
    auto results = state_->traces.run(signature, [&](const TracedFunction::Variant& variant) {
      const Call call(*variant.formula, sorted);
      return call.holds() ? std::optional(call.run()) : std::nullopt;
    });
    if (results) return std::move(*results);
  }
  const std::shared_ptr<const TracedFormula> formula = state_->traced(arguments);
  if (state_->tracing == Tracing::Once) state_->traces.remember(signature, {formula});
  return Call(*formula, sorted).run();
} catch (...) {
  rethrow_naming(state_->name);
}

std::vector<KernelPlan> DynamicFused::explain(std::span<const Argument> arguments,
                                              const std::optional<Platform>& platform) const try {
  CallArguments sorted;
  sort_into(arguments, sorted);
  return tilefold::explain(*state_->traced(arguments)->graph(), sorted, platform);
} catch (...) {
  rethrow_naming(state_->name);
}

Prepared DynamicFused::prepare(std::span<const Argument> arguments, const PrepareArgs& args) const try {
  CallArguments sorted;
  sort_into(arguments, sorted);
  return Prepared(std::make_shared<const Prepared::State>(*state_->traced(arguments)->graph(), sorted, args));
} catch (...) {
  rethrow_naming(state_->name);
}

TuneReport DynamicFused::tune(std::span<const Argument> arguments, const TuneArgs& args) const try {
  CallArguments sorted;
  sort_into(arguments, sorted);
  return tilefold::tune(*state_->traced(arguments)->graph(), sorted, args);
} catch (...) {
  rethrow_naming(state_->name);
}

std::vector<std::filesystem::path> DynamicFused::emit(std::span<const Argument> arguments, const EmitArgs& args) const
    try {
  std::vector<std::vector<Argument>> instances;
  instances.reserve(args.dtypes.size());
  for (const DType dtype : args.dtypes) instances.push_back(retyped(arguments, dtype));
  if (instances.empty()) instances.emplace_back(arguments.begin(), arguments.end());
  std::vector<std::shared_ptr<const TracedFormula>> formulas;
  std::vector<TracedCall> calls;
  for (const std::vector<Argument>& instance : instances) {
    calls.push_back({formulas.emplace_back(state_->traced(instance)).get(), {}});
    sort_into(instance, calls.back().arguments);
  }
  return tilefold::emit(calls, names_of(arguments, args.argument_names), args);
} catch (...) {
  rethrow_naming(state_->name);
}

}  // namespace tilefold
