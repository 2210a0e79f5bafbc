#include "backend/ascend/plan/vector_calls.h"

#include <algorithm>
#include <map>

#include "backend/ascend/plan/device_plan.h"
#include "backend/plan/vector_functions.h"
#include "scalar/builder.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// Of 32 vector registers and 8 masks, a loop keeps a few for itself and for the steps that guard a maths function.
constexpr RegisterFile kRegisters = {30, 6};

class Cutter {
 public:
  Cutter(const VectorCall& whole, const Platform& platform, PlanePool& work)
      : whole_(whole), function_(whole.body), work_(work) {
    Sweep sweep{.body = function_};
    for (const Place& place : whole.params)
      sweep.sources.push_back({place.area == Area::Scalars ? Source::Kind::Scalar : Source::Kind::Operand});
    // Each word of a state has an accumulator for the leaf, and one for the total.
    const int64_t states = whole.reduction.planes();
    const RegisterFile free = {std::max<int64_t>(kRegisters.vectors - 2 * states, 8), kRegisters.masks};
    chains_ = partition(sweep, platform, {}, free).chains;
    if (chains_.empty() && !whole.results.empty()) chains_.emplace_back();
    for (size_t chain = 0; chain < chains_.size(); ++chain) {
      for (const int at : chains_[chain]) {
        maker_[at] = last_user_[at] = chain;
        for (const int operand : function_.instructions[at].operands()) last_user_[operand] = chain;
      }
    }
    for (const int state : std::span(function_.results).last(states)) last_user_[state] = chains_.size() - 1;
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
    const bool is_last = chain + 1 == chains_.size();
    Draft draft{.call = {.level = whole_.level, .formula = whole_.formula}};
    if (chains_.size() > 1) draft.call.part = static_cast<int64_t>(chain) + 1;
    if (is_last) draft.call.reduction = whole_.reduction;
    Values results;
    for (const int at : chains_[chain]) {
      Value value = value_of(at, draft);
      if (last_user_.at(at) == chain) continue;
      if (value.dtype == DType::Bool)
        value = select(value, draft.builder.constant({DType::UInt32, 1}), draft.builder.constant({DType::UInt32, 0}));
      results.push_back(value);
      draft.call.results.push_back(passed_[at] = work_.take(value.dtype, noun_for(function_.instructions[at].op)));
    }
    const size_t first_state = whole_.results.size() - whole_.reduction.planes();
    for (size_t i = 0; i < whole_.results.size(); ++i) {
      const auto maker = maker_.find(function_.results[i]);
      if (maker == maker_.end() || i >= first_state ? !is_last : maker->second != chain) continue;
      results.push_back(value_of(function_.results[i], draft));
      draft.call.results.push_back(whole_.results[i]);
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
      draft.call.params.push_back(passed != passed_.end() ? passed->second : whole_.params[instruction.immediate]);
      const bool is_flag = instruction.dtype == DType::Bool;
      const Value word = draft.builder.param(is_flag ? DType::UInt32 : instruction.dtype);
      return draft.values[at] = is_flag ? word != 0 : word;
    }
    Values operands;
    for (const int operand : instruction.operands()) operands.push_back(value_of(operand, draft));
    return draft.values[at] = draft.builder.apply(instruction.op, operands, instruction.dtype);
  }

  const VectorCall& whole_;
  const Function& function_;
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
    const Places both = {work.take(DType::UInt32, "low"), work.take(DType::UInt32, "high")};
    VectorCall& call = calls.emplace_back(VectorCall{kind, work.level(), {place}, both});
    if (kind == VectorCall::Kind::Join) std::swap(call.params, call.results);
    words = concat(std::move(words), both);
  }
  return words;
}

}  // namespace

Level level_of(Area area) {
  if (area < Area::PostIn) return area < Area::Shared ? Level::Elements : Level::Shared;
  return area < Area::Scalars ? Level::Outputs : Level::Scalars;
}

Area work_area_of(Level level) {
  if (level == Level::Elements) return Area::Work;
  return level == Level::Shared ? Area::SharedWork : Area::PostWork;
}

bool is_copied(Area area) {
  return area == Area::In || area == Area::Out || area == Area::Shared || area == Area::PostIn || area == Area::PostOut;
}

int64_t LegalizedReduction::planes() const {
  int64_t count = 0;
  for (const LegalizedMonoid& monoid : monoids) count += std::ssize(monoid.identity);
  return count;
}

bool TensorCall::broadcasts() const {
  return std::ranges::any_of(operands,
                             [&](const TensorOperand& x) { return !x.is_scalar() && level_of(x.place.area) != level; });
}

bool VectorCall::walks_outputs() const {
  const auto is_broadcast = [&](const Place& x) { return level_of(x.area) != level && x.area != Area::Scalars; };
  return kind == Kind::Chain && (!reduction.monoids.empty() || std::ranges::any_of(params, is_broadcast));
}

Place PlanePool::take(DType dtype, std::string name) {
  const int64_t plane =
      free_.empty() ? std::exchange(bytes_, bytes_ + kWordBytes) : free_.extract(free_.begin()).value();
  return {area_, plane, dtype, std::move(name)};
}

std::string unused_name(const std::string& stem, std::set<std::string>& taken) {
  std::string name = stem;
  for (int number = 2; !taken.insert(name).second; ++number) name = stem + std::to_string(number);
  return name;
}

std::string noun_for(Op op) {
  switch (op) {
    case Op::Add:
    case Op::Fma: return "sum";
    case Op::Sub: return "difference";
    case Op::Mul: return "product";
    case Op::Div: return "quotient";
    case Op::Sqrt: return "root";
    case Op::Exp:
    case Op::ExpNonpositive: return "exponential";
    case Op::Log: return "logarithm";
    case Op::Neg: return "negative";
    case Op::Abs: return "magnitude";
    case Op::Select: return "choice";
    case Op::Cast: return "converted";
    case Op::Eq: return "isEqual";
    case Op::Ne: return "differs";
    case Op::Lt:
    case Op::Le: return "isBelow";
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Not:
    case Op::Bitcast: return "bits";
    default: return std::string(info_of(op).name);
  }
}

VectorCalls cut_into_calls(const VectorCall& whole, const Platform& platform, PlanePool& work) {
  VectorCalls splits;
  VectorCalls joins;
  VectorCall in_words = whole;
  in_words.params = apart(whole.params, VectorCall::Kind::Split, work, splits);
  in_words.results = apart(whole.results, VectorCall::Kind::Join, work, joins);
  const VectorCalls chains = Cutter(in_words, platform, work).cut();
  for (const VectorCall& call : concat(splits, joins)) {
    for (const Place& word : call.kind == VectorCall::Kind::Split ? call.results : call.params) work.release(word);
  }
  return concat(splits, chains, joins);
}

}  // namespace tilefold
