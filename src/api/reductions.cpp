#include "api/reductions.h"

#include "engine/call.h"
#include "engine/error_context.h"
#include "engine/plan_cache.h"
#include "ops/statistics/axes.h"
#include "report/explain.h"
#include "runtime/float_mode.h"
#include "transforms/lower.h"

namespace tilefold {

ReductionRequest::ReductionRequest(Reduction reduction, const View& x, const ReduceArgs& args)
    : signature_(signature_of(reduction, x, args)) {
  auto& [arrays, scalars, outs] = arguments_;
  arrays.push_back(&x);
  if (args.where) arrays.push_back(&*args.where);
  if (args.unless) arrays.push_back(&*args.unless);
  if (args.initial) {
    const DefaultFloatMode mode;
    scalars.push_back(initial_value(*args.initial, signature_.result));
  }
  if (args.correction && signature_.has_correction) scalars.push_back(number_of(*args.correction));
  if (args.min_count && signature_.has_min_count) scalars.push_back(number_of(*args.min_count));
  if (args.ord && signature_.norm == Norm::General) scalars.push_back(number_of(*args.ord));
  if (args.out) outs.push_back(&*args.out);
}

Recording ReductionRequest::record_operation() const {
  Trace trace{std::string(info_of(signature_.reduction).name)};
  const auto* next_array = arguments_.arrays.begin();
  const auto* next_number = arguments_.scalars.begin();
  const auto array_if = [&](int8_t rank, const char* name) {
    return rank == Signature::kAbsent ? std::nullopt : std::optional(trace.input(name, **next_array++));
  };
  const auto number_if = [&](bool is_given) {
    return is_given ? std::optional(trace.scalar(*next_number++)) : std::nullopt;
  };
  const Tensor result = record(Reduce{.signature = signature_,
                                      .has_chosen_dtype = true,
                                      .x = trace.input("x", **next_array++),
                                      .where = array_if(signature_.where_rank, "where"),
                                      .unless = array_if(signature_.unless_rank, "unless"),
                                      .initial = number_if(signature_.has_initial),
                                      .correction = number_if(signature_.has_correction),
                                      .min_count = number_if(signature_.has_min_count),
                                      .ord = number_if(signature_.norm == Norm::General)});
  return std::move(trace).finish({result});
}

std::shared_ptr<const Graph> ReductionRequest::graph() const {
  return cached_graph(identity(), [&] { return lower(record_operation()); });
}

Array apply(Reduction reduction, const View& x, const ReduceArgs& args) try {
  const ReductionRequest request(reduction, x, args);
  return Call(request, request.arguments()).run()[0];
} catch (...) {
  rethrow_naming(info_of(reduction).name);
}

KernelPlan explain(Reduction reduction, const Spec& x, const ReduceArgs& args,
                   const std::optional<Platform>& platform) try {
  const View without_data(nullptr, x);
  const ReductionRequest request(reduction, without_data, args);
  return explain(*request.graph(), request.arguments(), platform)[0];
} catch (...) {
  rethrow_naming(info_of(reduction).name);
}

}  // namespace tilefold
