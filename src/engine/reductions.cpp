#include "engine/reductions.h"

#include "engine/call.h"
#include "engine/error_context.h"
#include "engine/explain.h"
#include "engine/plan_cache.h"
#include "ops/reductions.h"
#include "runtime/float_mode.h"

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

std::shared_ptr<const Graph> ReductionRequest::graph() const {
  const DefaultFloatMode mode;
  return cached_graph(identity(), [&] { return reduction_graph(signature_); });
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
