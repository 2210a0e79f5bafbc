#include "backend/plan/joined_folds.h"

#include <algorithm>
#include <tuple>

#include "support/sequence.h"

namespace tilefold {
namespace {

using DTypes = std::vector<DType>;

/// Past the reducer's last pass, this is a pass that has no state and hands on what it was given.
LeafPass padded_pass(const Reducer& reducer, size_t index) {
  if (index < reducer.passes.size()) return reducer.passes[index];
  const DTypes carried = reducer.monoid.dtypes();
  const auto nothing = [](const Values&) { return Values(); };
  return {build_function(concat(reducer.elements, DTypes{DType::Int32}, carried), nothing),
          {{}, build_function({}, nothing)},
          build_function(concat(LeafPass::place_dtypes(), carried), [&](const Values& params) {
            return slice(params, std::ssize(params) - std::ssize(carried), std::ssize(carried));
          })};
}

/// The earliest fold whose first pass does the same work as that of `fold`. It may be `fold` itself.
size_t first_with_same_pass(const std::vector<Fold>& folds, const Fold& fold) {
  const auto work = [](const Fold& x) {
    const LeafPass& pass = x.reducer.passes[0];
    return std::tie(x.elements, x.mask, pass.fused_step, pass.lift, pass.monoid.identity, pass.monoid.combine);
  };
  return std::ranges::find(folds, work(fold), work) - folds.begin();
}

/// `owners` says, for each part, which part holds its state.
Function joined_finish(const std::vector<JoinedPass::Part>& parts, const std::vector<size_t>& owners) {
  Builder builder;
  const Values place = builder.params(LeafPass::place_dtypes());
  std::vector<Values> carried(parts.size());
  std::vector<Values> states(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) carried[i] = builder.params(parts[i].carried);
  for (size_t i = 0; i < parts.size(); ++i) states[i] = builder.params(parts[i].state);
  Values finished;
  for (size_t i = 0; i < parts.size(); ++i)
    finished = concat(finished, builder.call(parts[i].pass.finish, concat(place, carried[i], states[owners[i]])));
  return builder.finish(finished);
}

JoinedPass next_pass(const std::vector<Fold>& folds, const std::vector<JoinedPass>& earlier, bool shares_states) {
  JoinedPass joined;
  std::vector<Monoid> monoids;
  std::vector<size_t> owners;
  for (size_t i = 0; i < folds.size(); ++i) {
    JoinedPass::Part& part = joined.parts.emplace_back();
    part.pass = padded_pass(folds[i].reducer, earlier.size());
    if (!earlier.empty()) part.carried = earlier.back().parts[i].pass.finish.result_dtypes();
    owners.push_back(shares_states && earlier.empty() ? first_with_same_pass(folds, folds[i]) : i);
    if (owners[i] != i) continue;
    part.state = part.pass.monoid.dtypes();
    monoids.push_back(part.pass.monoid);
  }
  joined.monoid = side_by_side(monoids);
  joined.finish = joined_finish(joined.parts, owners);
  return joined;
}

}  // namespace

Monoid joined_monoid(const std::vector<Fold>& folds) {
  std::vector<Monoid> monoids;
  monoids.reserve(folds.size());
  for (const Fold& fold : folds) monoids.push_back(fold.reducer.monoid);
  return side_by_side(monoids);
}

Values elements_of(const Fold& fold, const Values& results) {
  Values elements;
  for (const int64_t element : fold.elements) elements.push_back(results[element]);
  return elements;
}

Values masked_state(const Fold& fold, const Values& results, Values state, const Monoid& monoid) {
  if (!fold.mask) return state;
  const Value mask = results[*fold.mask];
  for (size_t i = 0; i < state.size(); ++i)
    state[i] = select(mask, state[i], mask.builder->constant(monoid.identity[i]));
  return state;
}

Values element_state(const std::vector<Fold>& folds, const Values& results, const std::function<Value()>& position) {
  Builder& builder = *results[0].builder;
  Values joined;
  for (const Fold& fold : folds) {
    const Reducer& reducer = fold.reducer;
    Values arguments = elements_of(fold, results);
    arguments.push_back(position && reducer.reads_position() ? position() : builder.constant({DType::Int64, 0}));
    joined = concat(joined, masked_state(fold, results, builder.call(reducer.single, arguments), reducer.monoid));
  }
  return joined;
}

Function labelled_element(const Stage& stage) {
  return build_function(stage.elements.body.result_dtypes(), [&](const Values& results) {
    return concat(element_state(stage.folds(), results), Values{results[stage.as<ScatterStage>()->label]});
  });
}

std::vector<JoinedPass> joined_passes(const std::vector<Fold>& folds, bool shares_states) {
  size_t count = 0;
  for (const Fold& fold : folds) count = std::max(count, fold.reducer.passes.size());
  std::vector<JoinedPass> passes;
  while (passes.size() < count) passes.push_back(next_pass(folds, passes, shares_states));
  return passes;
}

}  // namespace tilefold
