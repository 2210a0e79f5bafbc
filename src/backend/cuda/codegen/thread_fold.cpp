#include "backend/cuda/codegen/thread_fold.h"

#include "backend/plan/joined_folds.h"
#include "support/sequence.h"

namespace tilefold::cuda {
namespace {

using DTypes = std::vector<DType>;

/// A leaf derives positions from a constant pitch, which a thread's elements do not have. So a fold such as `argmax`
/// takes each element's position as one more element, and makes a complete state of it.
Fold without_leaf_positions(Fold fold, int64_t position) {
  if (!fold.reducer.reads_position()) return fold;
  Reducer& reducer = fold.reducer;
  const DTypes state = reducer.monoid.dtypes();
  reducer.passes = {{build_function(concat(reducer.single.params, DTypes{DType::Int32}),
                                    [&](const Values& v) {
                                      return v[0].builder->call(reducer.single, slice(v, 0, std::ssize(v) - 1));
                                    }),
                     reducer.monoid, build_function(concat(LeafPass::place_dtypes(), state), [&](const Values& v) {
                       return slice(v, std::ssize(v) - std::ssize(state), std::ssize(state));
                     })}};
  fold.elements.push_back(position);
  return fold;
}

Function joined_lift(const std::vector<Fold>& folds, const JoinedPass& joined, const DTypes& body) {
  Builder builder;
  const Values results = builder.params(body);
  Values states;
  for (size_t i = 0; i < folds.size(); ++i) {
    const JoinedPass::Part& part = joined.parts[i];
    const Values carried = builder.params(part.carried);
    if (part.state.empty()) continue;
    const Values step = {builder.constant({DType::Int32, 0})};
    const Values state = builder.call(part.pass.lift, concat(elements_of(folds[i], results), step, carried));
    states = concat(states, masked_state(folds[i], results, state, part.pass.monoid));
  }
  return builder.finish(states);
}

/// Drops the first two parameters of a pass's `finish`, which say where the leaf lies.
Function without_leaf_place(const Function& finish) {
  return build_function(std::span(finish.params).subspan(2), [&](const Values& rest) {
    const Value zero = rest[0].builder->constant({DType::Int64, 0});
    return zero.builder->call(finish, concat(Values{zero, zero}, rest));
  });
}

}  // namespace

ThreadFold::ThreadFold(const Stage& stage) : monoid(joined_monoid(stage.folds())) {
  DTypes body = stage.elements.body.result_dtypes();
  std::vector<Fold> folds;
  for (const Fold& fold : stage.folds()) folds.push_back(without_leaf_positions(fold, std::ssize(body)));
  if (stage.reads_position()) body.push_back(DType::Int64);
  for (const JoinedPass& joined : joined_passes(folds, /*shares_states=*/false))
    passes.push_back({joined_lift(folds, joined, body), joined.monoid, without_leaf_place(joined.finish)});
}

}  // namespace tilefold::cuda
