#include "backend/cpu/codegen/leaf_program.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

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
  Values next = pass.fused_step ? builder.call(*pass.fused_step, concat(elements, context, state))
                                : builder.call(pass.monoid.combine,
                                               concat(state, builder.call(pass.lift, concat(elements, context))));
  if (fold.mask) {
    for (size_t i = 0; i < next.size(); ++i) next[i] = select(values[*fold.mask], next[i], state[i]);
  }
  return next;
}

/// The instructions that follow from one parameter alone, and that the others use.
std::vector<int> labels_in(const Function& function, uint64_t param) {
  const std::vector<Instruction>& all = function.instructions;
  std::vector<bool> follows(all.size());
  std::set<int> labels;
  for (size_t at = 0; at < all.size(); ++at) {
    const auto is_label = [&](int operand) -> bool { return follows[operand]; };
    const auto is_known = [&](int operand) { return is_label(operand) || all[operand].op == Op::Constant; };
    const std::span<const int> operands = all[at].operands();
    follows[at] = all[at].op == Op::Param
                      ? all[at].immediate == param
                      : std::ranges::any_of(operands, is_label) && std::ranges::all_of(operands, is_known);
    if (!follows[at]) std::ranges::copy_if(operands, std::inserter(labels, labels.end()), is_label);
  }
  return {labels.begin(), labels.end()};
}

/// Takes the labels out of a step whose parameter at `number` is its number.
LeafProgram::Pass with_labels(LeafProgram::Pass pass, int64_t number) {
  Function labelling = pass.step;
  labelling.results = labels_in(pass.step, number);
  const DTypes& params = pass.step.params;

  Builder stepping;
  Values arguments = stepping.params(std::span(params).first(number));
  std::map<int, Value> labels;
  for (const int at : labelling.results) labels[at] = stepping.param(labelling.instructions[at].dtype);
  arguments.push_back(stepping.constant({DType::Int32, 0}));
  arguments = concat(arguments, stepping.params(std::span(params).subspan(number + 1)));
  pass.labels = build_function(DTypes{DType::Int32}, [&](const Values& step) {
    Values unused;
    for (const DType dtype : params) unused.push_back(step[0].builder->constant({dtype, 0}));
    unused[number] = step[0];
    return step[0].builder->call(labelling, unused);
  });
  pass.step = stepping.finish(results_among(stepping.replay(pass.step, arguments, labels), pass.step));
  return pass;
}

/// The first fold whose first pass does the same as this one's, as a mean's and a variance's do.
size_t first_twin(const std::vector<Fold>& folds, const Fold& fold) {
  const auto work = [](const Fold& x) {
    const LeafPass& pass = x.reducer.passes[0];
    return std::tie(x.elements, x.mask, pass.fused_step, pass.lift, pass.monoid.identity, pass.monoid.combine);
  };
  return std::ranges::find(folds, work(fold), work) - folds.begin();
}

/// `carried` has an entry for each fold, which this replaces with what the pass hands on.
LeafProgram::Pass join_passes(const Function& body, const std::vector<Fold>& folds, size_t index,
                              std::vector<DTypes>& carried) {
  std::vector<LeafPass> passes;
  std::vector<Monoid> monoids;
  std::vector<DTypes> states;
  std::vector<size_t> owners;
  std::vector<bool> needs_chains;
  for (const Fold& fold : folds) {
    const size_t owner = owners.emplace_back(index == 0 ? first_twin(folds, fold) : passes.size());
    passes.push_back(pass_of(fold.reducer, index));
    monoids.push_back(&fold == &folds[owner] ? passes.back().monoid : side_by_side(std::vector<Monoid>()));
    states.push_back(monoids.back().dtypes());
    needs_chains.insert(needs_chains.end(), states.back().size(), fold.reducer.needs_chains);
  }

  Builder stepping;
  const Values values = stepping.call(body, stepping.params(body.params));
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
    if (owners[i] == i)
      stepped = concat(stepped,
                       step_fold(stepping, folds[i], passes[i], values, concat(step, step_carried[i]), step_states[i]));
    finished =
        concat(finished, finishing.call(passes[i].finish, concat(place, finish_carried[i], finish_states[owners[i]])));
    carried[i] = passes[i].finish.result_dtypes();
  }
  return with_labels({{}, stepping.finish(stepped), side_by_side(monoids), finishing.finish(finished), needs_chains},
                     std::ssize(body.params));
}

}  // namespace

LeafProgram LeafProgram::of(const Stage& stage, bool is_buffered) {
  const std::vector<Fold>& folds = stage.folds();
  const Function& given = stage.elements.body;
  const Function body = is_buffered ? build_function(given.result_dtypes(), std::identity()) : given;
  size_t pass_count = 0;
  std::vector<Monoid> monoids;
  for (const Fold& fold : folds) {
    pass_count = std::max(pass_count, fold.reducer.passes.size());
    monoids.push_back(fold.reducer.monoid);
  }
  LeafProgram program{{}, side_by_side(monoids)};
  std::vector<DTypes> carried(folds.size());
  for (size_t index = 0; index < pass_count; ++index)
    program.passes.push_back(join_passes(body, folds, index, carried));
  return program;
}

}  // namespace tilefold::cpu
