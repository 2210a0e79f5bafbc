#include "backend/cuda/codegen/joined_folds.h"

#include <algorithm>

#include "support/sequence.h"

namespace tilefold::cuda {
namespace {

using DTypes = std::vector<DType>;

/// A thread's elements do not lie evenly apart, so where positions count, each element is a state by itself.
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

Values lifted(const Fold& fold, const LeafPass& pass, const Values& results, const Values& carried, Builder& builder) {
  Values arguments;
  for (const int64_t element : fold.elements) arguments.push_back(results[element]);
  arguments.push_back(builder.constant({DType::Int32, 0}));
  Values state = builder.call(pass.lift, concat(arguments, carried));
  for (size_t i = 0; fold.mask && i < state.size(); ++i)
    state[i] = select(results[*fold.mask], state[i], builder.constant(pass.monoid.identity[i]));
  return state;
}

/// A fold that has had all its passes carries its state through the rest.
JoinedFolds::Pass joined_pass(const std::vector<Fold>& folds, size_t index, const DTypes& body) {
  Builder lifting;
  Builder finishing;
  const Values results = lifting.params(body);
  const Value nowhere = finishing.constant({DType::Int64, 0});
  const Values place = {nowhere, nowhere, finishing.param(DType::Int32)};
  std::vector<Values> carried;
  std::vector<Monoid> monoids;
  Values states;
  for (const Fold& fold : folds) {
    const std::vector<LeafPass>& passes = fold.reducer.passes;
    const DTypes dtypes = index == 0 ? DTypes() : passes[std::min(index, passes.size()) - 1].finish.result_dtypes();
    carried.push_back(finishing.params(dtypes));
    const Values earlier = lifting.params(dtypes);
    if (index >= passes.size()) continue;
    states = concat(states, lifted(fold, passes[index], results, earlier, lifting));
    monoids.push_back(passes[index].monoid);
  }
  Values finished;
  for (size_t i = 0; i < folds.size(); ++i) {
    if (index < folds[i].reducer.passes.size()) {
      const LeafPass& pass = folds[i].reducer.passes[index];
      carried[i] = finishing.call(pass.finish, concat(place, carried[i], finishing.params(pass.monoid.dtypes())));
    }
    finished = concat(finished, carried[i]);
  }
  return {lifting.finish(states), side_by_side(monoids), finishing.finish(finished)};
}

}  // namespace

JoinedFolds::JoinedFolds(const Stage& stage) {
  DTypes body = stage.elements.body.result_dtypes();
  std::vector<Fold> folds;
  std::vector<Monoid> monoids;
  size_t pass_count = 0;
  for (const Fold& fold : stage.folds()) {
    folds.push_back(without_leaf_positions(fold, std::ssize(body)));
    monoids.push_back(fold.reducer.monoid);
    pass_count = std::max(pass_count, folds.back().reducer.passes.size());
  }
  if (stage.reads_position()) body.push_back(DType::Int64);
  while (passes.size() < pass_count) passes.push_back(joined_pass(folds, passes.size(), body));
  monoid = side_by_side(monoids);
}

}  // namespace tilefold::cuda
