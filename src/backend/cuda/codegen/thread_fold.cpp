#include "backend/cuda/codegen/thread_fold.h"

#include "backend/plan/joined_folds.h"
#include "kernel/fused_products.h"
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

/// Gives Pass::add if `adds`, and otherwise Pass::lift.
Function joined_step(const std::vector<Fold>& folds, const JoinedPass& joined, const DTypes& body, bool adds) {
  Builder builder;
  const Values results = builder.params(body);
  std::vector<Values> carried;
  carried.reserve(joined.parts.size());
  for (const JoinedPass::Part& part : joined.parts) carried.push_back(builder.params(part.carried));
  Values states;
  for (size_t i = 0; i < folds.size(); ++i) {
    const LeafPass& pass = joined.parts[i].pass;
    if (joined.parts[i].state.empty()) continue;
    const Values arguments =
        concat(elements_of(folds[i], results), Values{builder.constant({DType::Int32, 0})}, carried[i]);
    Values state = masked_state(folds[i], results, builder.call(pass.lift, arguments), pass.monoid);
    if (adds) {
      const Values before = builder.params(joined.parts[i].state);
      state = pass.fused_step && !folds[i].mask ? builder.call(*pass.fused_step, concat(arguments, before))
                                                : builder.call(pass.monoid.combine, concat(before, state));
    }
    states = concat(states, state);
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

Stage for_threads(Stage stage) {
  if (!stage.is<FoldStage>()) return stage;
  const auto simplify = [](Monoid& monoid) {
    if (monoid.combine == larger_monoid(DType::Float32).combine)
      monoid.combine = op_monoid(Op::MaxNum, DType::Float32).combine;
  };
  bool sums_integers = false;
  for (Fold& fold : stage.mutable_folds()) {
    simplify(fold.reducer.monoid);
    for (LeafPass& pass : fold.reducer.passes) simplify(pass.monoid);
    fold.adds_products = fold.reducer.is_float_sum();
    sums_integers = sums_integers || (fold.reducer.kind == Reducer::Kind::Sum && !fold.adds_products);
  }
  // Products of bytes would become floats, which a GPU converts slowly.
  return sums_integers ? stage : with_fused_products(std::move(stage));
}

ThreadFold::ThreadFold(const Stage& stage) : monoid(joined_monoid(stage.folds())) {
  DTypes body = stage.elements.body.result_dtypes();
  std::vector<Fold> folds;
  for (const Fold& fold : stage.folds()) folds.push_back(without_leaf_positions(fold, std::ssize(body)));
  if (stage.reads_position()) body.push_back(DType::Int64);
  for (const JoinedPass& joined : joined_passes(folds, /*shares_states=*/false))
    passes.push_back({joined_step(folds, joined, body, false), joined_step(folds, joined, body, true), joined.monoid,
                      without_leaf_place(joined.finish)});
}

}  // namespace tilefold::cuda
