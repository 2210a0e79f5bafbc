#include "backend/cpu/leaf_program.h"

#include <algorithm>

#include "scalar/builder.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

using DTypes = std::vector<DType>;

std::vector<Values> grouped_params(Builder& builder, const std::vector<DTypes>& groups) {
  std::vector<Values> params;
  params.reserve(groups.size());
  for (const DTypes& group : groups) params.push_back(builder.params(group));
  return params;
}

/// The monoids side by side.
Monoid product(const std::vector<Monoid>& monoids) {
  Monoid result;
  std::vector<DTypes> states;
  for (const Monoid& monoid : monoids) {
    result.identity = concat(result.identity, monoid.identity);
    states.push_back(monoid.dtypes());
  }
  Builder builder;
  const std::vector<Values> earlier = grouped_params(builder, states);
  const std::vector<Values> later = grouped_params(builder, states);
  Values merged;
  for (size_t i = 0; i < monoids.size(); ++i)
    merged = concat(merged, builder.call(monoids[i].combine, concat(earlier[i], later[i])));
  result.combine = builder.finish(merged);
  return result;
}

/// A fold that has no more passes keeps what it carries.
LeafPass pass_of(const Reducer& reducer, size_t index) {
  if (index < reducer.passes.size()) return reducer.passes[index];
  const DTypes carried = reducer.monoid.dtypes();
  const auto nothing = [](const Values&) { return Values(); };
  return {build_function(concat(reducer.elements, DTypes{DType::Int32}, carried), nothing),
          {{}, build_function({}, nothing)},
          build_function(concat(LeafPass::place_dtypes(), carried), [&](const Values& params) {
            return slice(params, std::ssize(params) - std::ssize(carried), std::ssize(carried));
          })};
}

Values step_fold(Builder& builder, const Fold& fold, const LeafPass& pass, const Values& values, const Values& context,
                 const Values& state) {
  Values elements;
  for (const int64_t element : fold.elements) elements.push_back(values[element]);
  Values next =
      fold.factor && !state.empty()
          ? Values{fma(elements[0], values[*fold.factor], state[0])}
          : builder.call(pass.monoid.combine, concat(state, builder.call(pass.lift, concat(elements, context))));
  if (fold.mask) {
    for (size_t i = 0; i < next.size(); ++i) next[i] = select(values[*fold.mask], next[i], state[i]);
  }
  return next;
}

/// `carried` has an entry for each fold, which this replaces with what the pass hands on.
LeafProgram::Pass join_passes(const Sweep& sweep, size_t index, std::vector<DTypes>& carried) {
  std::vector<LeafPass> passes;
  std::vector<Monoid> monoids;
  std::vector<DTypes> states;
  for (const Fold& fold : sweep.folds) {
    monoids.push_back(passes.emplace_back(pass_of(fold.reducer, index)).monoid);
    states.push_back(monoids.back().dtypes());
  }

  Builder stepping;
  const Values values = stepping.call(sweep.body, stepping.params(sweep.body.params));
  const Values step = {stepping.param(DType::Int32)};
  const std::vector<Values> step_carried = grouped_params(stepping, carried);
  const std::vector<Values> step_states = grouped_params(stepping, states);

  Builder finishing;
  const Values place = finishing.params(LeafPass::place_dtypes());
  const std::vector<Values> finish_carried = grouped_params(finishing, carried);
  const std::vector<Values> finish_states = grouped_params(finishing, states);

  Values stepped;
  Values finished;
  for (size_t i = 0; i < passes.size(); ++i) {
    stepped = concat(
        stepped, step_fold(stepping, sweep.folds[i], passes[i], values, concat(step, step_carried[i]), step_states[i]));
    finished = concat(finished, finishing.call(passes[i].finish, concat(place, finish_carried[i], finish_states[i])));
    carried[i] = passes[i].finish.result_dtypes();
  }
  return {stepping.finish(stepped), product(monoids), finishing.finish(finished)};
}

}  // namespace

LeafProgram LeafProgram::of(Sweep sweep, bool is_buffered) {
  if (is_buffered) sweep.body = build_function(sweep.body.result_dtypes(), std::identity());
  size_t pass_count = 0;
  std::vector<Monoid> monoids;
  for (const Fold& fold : sweep.folds) {
    pass_count = std::max(pass_count, fold.reducer.passes.size());
    monoids.push_back(fold.reducer.monoid);
  }
  LeafProgram program{{}, product(monoids)};
  std::vector<DTypes> carried(sweep.folds.size());
  for (size_t index = 0; index < pass_count; ++index) program.passes.push_back(join_passes(sweep, index, carried));
  return program;
}

}  // namespace tilefold::cpu
