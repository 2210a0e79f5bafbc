#include "backend/cpu/codegen/leaf_program.h"

#include <algorithm>
#include <map>
#include <set>

#include "backend/plan/joined_folds.h"
#include "scalar/builder.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

using DTypes = std::vector<DType>;

Values step_fold(Builder& builder, const Fold& fold, const LeafPass& pass, const Values& values, const Values& context,
                 const Values& state) {
  const Values elements = elements_of(fold, values);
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

LeafProgram::Pass with_step(const Function& body, const std::vector<Fold>& folds, const JoinedPass& joined) {
  const std::vector<JoinedPass::Part>& parts = joined.parts;
  Builder builder;
  const Values values = builder.call(body, builder.params(body.params));
  const Values step = {builder.param(DType::Int32)};
  std::vector<Values> carried(parts.size());
  std::vector<Values> states(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) carried[i] = builder.params(parts[i].carried);
  for (size_t i = 0; i < parts.size(); ++i) states[i] = builder.params(parts[i].state);

  Values stepped;
  std::vector<bool> needs_chains;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (states[i].empty()) continue;
    stepped = concat(stepped, step_fold(builder, folds[i], parts[i].pass, values, concat(step, carried[i]), states[i]));
    needs_chains.insert(needs_chains.end(), states[i].size(), folds[i].reducer.needs_chains);
  }
  return with_labels({{}, builder.finish(stepped), joined.monoid, joined.finish, needs_chains},
                     std::ssize(body.params));
}

}  // namespace

LeafProgram LeafProgram::of(const Stage& stage, bool is_buffered) {
  const std::vector<Fold>& folds = stage.folds();
  const Function& given = stage.elements.body;
  const Function body = is_buffered ? build_function(given.result_dtypes(), std::identity()) : given;
  LeafProgram program{{}, joined_monoid(folds)};
  for (const JoinedPass& joined : joined_passes(folds, /*shares_states=*/true))
    program.passes.push_back(with_step(body, folds, joined));
  return program;
}

}  // namespace tilefold::cpu
