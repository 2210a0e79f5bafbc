#include "backend/ascend/plan/vector_calls.h"

#include <algorithm>
#include <map>

#include "backend/plan/vector_functions.h"
#include "scalar/builder.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

class Cutter {
 public:
  Cutter(const Function& function, Places params, Places results, const Platform& platform, PlanePool& work)
      : function_(function), params_(std::move(params)), results_(std::move(results)), work_(work) {
    Sweep sweep{.body = function};
    for (const Place& place : params_)
      sweep.sources.push_back({place.area == Area::Scalars ? Source::Kind::Scalar : Source::Kind::Operand});
    chains_ = partition(sweep, platform).chains;
    if (chains_.empty() && !results_.empty()) chains_.emplace_back();
    for (size_t chain = 0; chain < chains_.size(); ++chain) {
      for (const int at : chains_[chain]) {
        maker_[at] = last_user_[at] = chain;
        for (const int operand : function.instructions[at].operands()) last_user_[operand] = chain;
      }
    }
  }

  VectorCalls cut() && {
    for (size_t chain = 0; chain < chains_.size(); ++chain) {
      calls_.push_back(call_of(chain));
      std::erase_if(passed_, [&](const auto& entry) {
        if (last_user_.at(entry.first) == chain) work_.release(entry.second);
        return last_user_.at(entry.first) == chain;
      });
    }
    return std::move(calls_);
  }

 private:
  struct Draft {
    Builder builder;
    std::map<int, Value> values;
    VectorCall call;
  };

  VectorCall call_of(size_t chain) {
    Draft draft{.call = {.is_on_outputs = work_.holds_outputs()}};
    Values results;
    for (const int at : chains_[chain]) {
      Value value = value_of(at, draft);
      if (last_user_.at(at) == chain) continue;
      if (value.dtype == DType::Bool)
        value = select(value, draft.builder.constant({DType::UInt32, 1}), draft.builder.constant({DType::UInt32, 0}));
      results.push_back(value);
      draft.call.results.push_back(passed_[at] = work_.take(value.dtype));
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      const auto maker = maker_.find(function_.results[i]);
      if ((maker == maker_.end() ? chains_.size() - 1 : maker->second) != chain) continue;
      results.push_back(value_of(function_.results[i], draft));
      draft.call.results.push_back(results_[i]);
    }
    draft.call.body = draft.builder.finish(results);
    return draft.call;
  }

  /// A value that is the same in every lane takes no plane. Each chain that needs it computes it again.
  Value value_of(int at, Draft& draft) const {
    if (const auto known = draft.values.find(at); known != draft.values.end()) return known->second;
    const Instruction& instruction = function_.instructions[at];
    if (instruction.op == Op::Constant) return draft.builder.constant({instruction.dtype, instruction.immediate});
    if (const auto passed = passed_.find(at); passed != passed_.end() || instruction.op == Op::Param) {
      draft.call.params.push_back(passed != passed_.end() ? passed->second : params_[instruction.immediate]);
      const bool is_flag = instruction.dtype == DType::Bool;
      const Value word = draft.builder.param(is_flag ? DType::UInt32 : instruction.dtype);
      return draft.values[at] = is_flag ? word != 0 : word;
    }
    Values operands;
    for (const int operand : instruction.operands()) operands.push_back(value_of(operand, draft));
    return draft.values[at] = draft.builder.apply(instruction.op, operands, instruction.dtype);
  }

  const Function& function_;
  Places params_;
  Places results_;
  PlanePool& work_;
  std::vector<std::vector<int>> chains_;
  std::map<int, size_t> maker_;
  std::map<int, size_t> last_user_;
  std::map<int, Place> passed_;
  VectorCalls calls_;
};

/// Gives each word of a 64-bit value a plane, and adds the call that splits it into them or joins it from them.
Places apart(const Places& places, VectorCall::Kind kind, PlanePool& work, VectorCalls& calls) {
  Places words;
  for (const Place& place : places) {
    if (bytes_of(place.dtype) < 8) {
      words.push_back(place);
      continue;
    }
    const Places both = {work.take(DType::UInt32), work.take(DType::UInt32)};
    VectorCall& call = calls.emplace_back(VectorCall{kind, work.holds_outputs(), {place}, both});
    if (kind == VectorCall::Kind::Join) std::swap(call.params, call.results);
    words = concat(std::move(words), both);
  }
  return words;
}

}  // namespace

Place PlanePool::take(DType dtype) {
  return {area_, free_.empty() ? size_++ : free_.extract(free_.begin()).value(), dtype};
}

VectorCalls cut_into_calls(const Function& function, const Places& params, const Places& results,
                           const Platform& platform, PlanePool& work) {
  VectorCalls splits;
  VectorCalls joins;
  Places param_words = apart(params, VectorCall::Kind::Split, work, splits);
  Places result_words = apart(results, VectorCall::Kind::Join, work, joins);
  const VectorCalls chains = Cutter(function, std::move(param_words), std::move(result_words), platform, work).cut();
  for (const VectorCall& call : concat(splits, joins)) {
    for (const Place& word : call.kind == VectorCall::Kind::Split ? call.results : call.params) work.release(word);
  }
  return concat(splits, chains, joins);
}

}  // namespace tilefold
