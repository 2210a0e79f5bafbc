#include "backend/cpu/codegen/leaf_program.h"

#include <algorithm>
#include <map>
#include <set>

#include "algebra/reducers.h"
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

/// The instructions that depend only on one parameter and on constants, and whose results other instructions use.
std::vector<int> tags_in(const Function& function, uint64_t param) {
  const std::vector<Instruction>& all = function.instructions;
  std::vector<bool> follows(all.size());
  std::set<int> tags;
  for (size_t at = 0; at < all.size(); ++at) {
    const auto is_tag = [&](int operand) -> bool { return follows[operand]; };
    const auto is_tag_or_constant = [&](int operand) { return is_tag(operand) || all[operand].op == Op::Constant; };
    const std::span<const int> operands = all[at].operands();
    follows[at] = all[at].op == Op::Param
                      ? all[at].immediate == param
                      : std::ranges::any_of(operands, is_tag) && std::ranges::all_of(operands, is_tag_or_constant);
    if (!follows[at]) std::ranges::copy_if(operands, std::inserter(tags, tags.end()), is_tag);
  }
  return {tags.begin(), tags.end()};
}

/// Moves the computation of the tags from `pass.step` to `pass.tags`. The step's number is the parameter `number`.
LeafProgram::Pass with_tags(LeafProgram::Pass pass, int64_t number) {
  Function tagging = pass.step;
  tagging.results = tags_in(pass.step, number);
  const DTypes& params = pass.step.params;

  Builder stepping;
  Values arguments = stepping.params(std::span(params).first(number));
  std::map<int, Value> tags;
  for (const int at : tagging.results) tags[at] = stepping.param(tagging.instructions[at].dtype);
  arguments.push_back(stepping.constant({DType::Int32, 0}));
  arguments = concat(arguments, stepping.params(std::span(params).subspan(number + 1)));
  pass.tags = build_function(DTypes{DType::Int32}, [&](const Values& step) {
    Values unused;
    for (const DType dtype : params) unused.push_back(step[0].builder->constant({dtype, 0}));
    unused[number] = step[0];
    return step[0].builder->call(tagging, unused);
  });
  pass.step = stepping.finish(results_among(stepping.replay(pass.step, arguments, tags), pass.step));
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
  return with_tags({{}, builder.finish(stepped), joined.monoid, joined.finish, needs_chains}, std::ssize(body.params));
}

}  // namespace

LeafProgram LeafProgram::of(const Target& target, const Stage& stage, bool is_buffered) {
  const Function& body = stage.elements.body;
  return of(target, stage.folds(), is_buffered ? build_function(body.result_dtypes(), std::identity()) : body);
}

LeafProgram LeafProgram::of(const Target& target, std::vector<Fold> folds, const Function& body) {
  if (target.extremes_keep_nan) {
    for (Fold& fold : folds) use_own_extremes(fold.reducer);
  }
  LeafProgram program{{}, joined_monoid(folds)};
  for (const JoinedPass& joined : joined_passes(folds, /*shares_states=*/true))
    program.passes.push_back(with_step(body, folds, joined));
  return program;
}

}  // namespace tilefold::cpu
