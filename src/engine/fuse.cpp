#include "tilefold/fuse.h"

#include <fmt/core.h>

#include "engine/call.h"
#include "engine/error_context.h"
#include "engine/explain.h"
#include "engine/tune.h"
#include "graph/trace.h"
#include "runtime/process_lock.h"
#include "support/bounded_cache.h"

namespace tilefold {
namespace {

constexpr size_t kMostSignatures = 256;

/// The traces of one signature, which differ in their guards. The newest comes first.
using Variants = std::vector<std::shared_ptr<const TracedFormula>>;

Number number_in(const Argument& argument) {
  const Number number = number_of(std::get<Scalar>(argument.value));
  return argument.is_bool ? number.cast(DType::Bool) : number;
}

/// Also gives what a trace depends on.
std::string sort_into(std::span<const Argument> given, CallArguments& arguments) {
  std::string signature;
  for (const Argument& argument : given) {
    if (const auto* array = std::get_if<View>(&argument.value)) {
      arguments.arrays.push_back(array);
      signature += {static_cast<char>(array->dtype), static_cast<char>(array->rank())};
    } else {
      arguments.scalars.push_back(number_in(argument));
      signature += {static_cast<char>(number_in(argument).dtype), 's'};
    }
  }
  return signature;
}

}  // namespace

struct DynamicFused::State {
  Graph traced(std::span<const Argument> arguments) const {
    Trace trace(name);
    Tensors tensors;
    for (const Argument& argument : arguments) {
      const auto* array = std::get_if<View>(&argument.value);
      tensors.push_back(array != nullptr ? trace.input(fmt::format("argument {}", tensors.size()), *array)
                                         : trace.scalar(number_in(argument)));
    }
    return std::move(trace).finish(body(tensors));
  }

  Variants variants_of(std::string_view signature) {
    const auto guard = lock(Shared::Plans);
    const auto found = variants.find(signature);
    return found ? *found : Variants();
  }

  void remember(std::string_view signature, Variants known) {
    known.resize(std::min(known.size(), kMostVariants));
    const auto guard = lock(Shared::Plans);
    variants.replace(signature, std::make_shared<const Variants>(std::move(known)));
  }

  Body body;
  std::string name;
  BoundedCache<Variants> variants{kMostSignatures};
};

DynamicFused::DynamicFused(Body body, std::string name)
    : state_(std::make_shared<State>(State{std::move(body), std::move(name)})) {}

std::vector<Array> DynamicFused::operator()(std::span<const Argument> arguments, std::span<const MutableView> out) const
    try {
  CallArguments sorted;
  const std::string signature = sort_into(arguments, sorted);
  for (const MutableView& view : out) sorted.outs.push_back(&view);
  Variants known = state_->variants_of(signature);
  for (const auto& formula : known) {
    if (const Call call(*formula, sorted); call.holds()) return call.run();
  }
  const auto formula = std::make_shared<const TracedFormula>(state_->traced(arguments));
  known.insert(known.begin(), formula);
  state_->remember(signature, std::move(known));
  return Call(*formula, sorted).run();
} catch (...) {
  rethrow_naming(state_->name);
}

std::vector<KernelPlan> DynamicFused::explain(std::span<const Argument> arguments,
                                              const std::optional<Platform>& platform) const try {
  CallArguments sorted;
  sort_into(arguments, sorted);
  return tilefold::explain(state_->traced(arguments), sorted, platform);
} catch (...) {
  rethrow_naming(state_->name);
}

TuneReport DynamicFused::tune(std::span<const Argument> arguments, const TuneArgs& args) const try {
  CallArguments sorted;
  sort_into(arguments, sorted);
  return tilefold::tune(state_->traced(arguments), sorted, args);
} catch (...) {
  rethrow_naming(state_->name);
}

}  // namespace tilefold
