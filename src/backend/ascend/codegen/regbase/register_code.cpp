#include "backend/ascend/codegen/regbase/register_code.h"

#include <algorithm>
#include <limits>

#include "backend/ascend/plan/vector_calls.h"
#include "backend/source/c_printer.h"
#include "backend/source/source_text.h"
#include "scalar/evaluate.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold::ascend {
namespace {

/// For each instruction, the last one that needs its register.
std::vector<int> last_uses_in(const Function& function) {
  const std::vector<Instruction>& all = function.instructions;
  // A bitcast shares its operand's register, which then counts as needed to the end, as a result is.
  constexpr int kToTheEnd = std::numeric_limits<int>::max();
  std::vector<int> last_use(all.size());
  for (int at = 0; at < std::ssize(all); ++at) {
    if (all[at].op == Op::Bitcast) last_use[at] = last_use[all[at].slots[0]] = kToTheEnd;
    for (const int operand : all[at].operands()) last_use[operand] = std::max(last_use[operand], at);
  }
  for (const int result : function.results) last_use[result] = kToTheEnd;
  return last_use;
}

}  // namespace

Word constant_word(Number number) {
  const Number written = is_half(number.dtype) ? Number{DType::UInt32, number.bits} : number;
  return {number.dtype, c_literal(written), true, true, number};
}

Words constant_words(const std::vector<Number>& numbers) {
  Words words;
  for (const Number& number : numbers) words.push_back(constant_word(number));
  return words;
}

/// Writes one instruction.
class RegisterCode::Step {
 public:
  Step(RegisterCode& code, const Instruction& instruction, Words operands, std::optional<Word> target = {})
      : code_(code),
        op_(instruction.op),
        dtype_(instruction.dtype),
        x_(std::move(operands)),
        target_(std::move(target)) {}

  Word write() {
    const Op op = op_;
    const std::string name = camel_case(info_of(op).name);
    switch (op) {
      case Op::Cast: return cast();
      case Op::Bitcast: return viewed();
      case Op::Add:
      case Op::Mul:
      case Op::Max:
      case Op::Min: return commutative(name);
      case Op::Sub: return subtract();
      case Op::Fma: return multiply_add();
      case Op::Div:
      case Op::Sqrt:
      case Op::Exp:
      case Op::Neg:
      case Op::Abs:
      case Op::And:
      case Op::Or:
      case Op::Xor:
      case Op::Not: return masked(name);
      case Op::Log: return masked("Ln");
      case Op::Floor:
      case Op::Ceil:
      case Op::Trunc: return masked(fmt::format("Truncate<float, RoundMode::CAST_{}>", upper_case(name)));
      case Op::Round: return masked("Truncate<float, RoundMode::CAST_RINT>");
      case Op::ShiftLeft: return shift("ShiftLeft");
      case Op::ShiftRight: return shift("ShiftRight");
      case Op::Eq: return compare("EQ", "EQ");
      case Op::Ne: return compare("NE", "NE");
      case Op::Lt: return compare("LT", "GT");
      case Op::Le: return compare("LE", "GE");
      case Op::Select: return emit("Select", {own(1), own(2), own(0)});
      default: fail<InternalError>("{} is no operation on words", name);
    }
  }

 private:
  bool is_invariant() const { return std::ranges::all_of(x_, &Word::is_invariant); }
  TextWriter& out() { return is_invariant() ? code_.setup_ : code_.body_; }
  std::string mask() { return is_invariant() || code_.mask_ == "all" ? code_.all() : code_.mask_; }
  std::string own(size_t i) { return code_.view(x_[i], x_[i].dtype); }

  Word emit(std::string_view call, const std::vector<std::string>& sources) {
    Word result = target_ && !is_invariant() ? *target_ : code_.declare(dtype_, noun_for(op_));
    result.is_invariant = is_invariant();
    out().line("Reg::{}({}, {});", call, result.name, comma_separated(sources, std::identity()));
    return result;
  }

  Word masked(std::string_view call) {
    std::vector<std::string> sources;
    sources.reserve(x_.size() + 1);
    for (size_t i = 0; i < x_.size(); ++i) sources.push_back(own(i));
    sources.push_back(mask());
    return emit(call, sources);
  }

  Word with_scalar(std::string_view call, const std::string& scalar) { return emit(call, {own(0), scalar, mask()}); }

  Word commutative(const std::string& name) {
    if (x_[0].is_scalar) std::swap(x_[0], x_[1]);
    return x_[1].is_scalar ? with_scalar(name + 's', x_[1].name) : masked(name);
  }

  Word subtract() {
    if (const std::optional<Number> known = x_[1].constant)
      return with_scalar("Adds", c_literal(evaluate({Op::Neg, dtype_}, {*known})));
    // Negating a scalar here would be arithmetic that the vector unit's loops cannot do.
    return masked("Sub");
  }

  /// Both instructions overwrite an operand, so one that is not needed afterwards saves a copy.
  Word multiply_add() {
    const auto may_overwrite = [&](size_t i) {
      const bool is_whole = !x_[i].is_scalar && code_.registers_.at(x_[i].name) == dtype_;
      return is_whole && !is_invariant() && (x_[i].is_spent || (target_ && target_->name == x_[i].name));
    };
    if (may_overwrite(2)) {
      const std::string factors = fmt::format("{}, {}", own(0), own(1));
      out().line("Reg::MulAddDst({}, {}, {});", x_[2].name, factors, mask());
      return {dtype_, x_[2].name};
    }
    if (may_overwrite(1)) std::swap(x_[0], x_[1]);
    const bool is_in_place = may_overwrite(0);
    target_.reset();
    const std::string operands = fmt::format("{}, {}", own(1), own(2));
    Word result{dtype_, x_[0].name};
    if (!is_in_place) result = x_[0].is_scalar ? emit("Duplicate", {x_[0].name}) : emit("Move", {own(0)});
    out().line("Reg::MulDstAdd({}, {}, {});", result.name, operands, mask());
    return result;
  }

  Word shift(const std::string& name) {
    if (const std::optional<Number> bits = x_[1].constant)
      return with_scalar(name + 's', fmt::format("int16_t{{{}}}", bits->bits));
    return emit(name, {own(0), code_.view(x_[1], DType::Int32), mask()});
  }

  Word compare(std::string_view mode, std::string_view mirrored) {
    if (x_[0].is_scalar) {
      std::swap(x_[0], x_[1]);
      mode = mirrored;
    }
    const std::string arguments = fmt::format("<{}, CMPMODE::{}>", device_type(x_[0].dtype), mode);
    return x_[1].is_scalar ? with_scalar("Compares" + arguments, x_[1].name) : masked("Compare" + arguments);
  }

  Word viewed() {
    Word word = code_.in_register(x_[0]);
    word.dtype = dtype_;
    return word;
  }

  Word cast() {
    const DType from = x_[0].dtype;
    if (!is_float(from) && !is_float(dtype_))
      fail<InternalError>("a cast from {} is no operation on words", name_of(from));
    std::string_view trait = is_float(from) ? "TO_INT" : "TO_FLOAT";
    if (is_half(from) || is_half(dtype_)) trait = is_half(from) ? "WIDEN" : "NARROW";
    return masked(fmt::format("Cast<{}, {}, kit::{}>", device_type(dtype_), device_type(from), trait));
  }

  RegisterCode& code_;
  Op op_;
  DType dtype_;
  Words x_;
  std::optional<Word> target_;
};

std::string RegisterCode::text() const {
  TextWriter out;
  for (const auto& [dtype, names] : declared_) {
    out.line("Reg::{} {};", dtype == DType::Bool ? "MaskReg" : fmt::format("RegTensor<{}>", device_type(dtype)),
             comma_separated(names, std::identity()));
  }
  if (has_all_ || mask_ == "all") out.lines("Reg::MaskReg all = Reg::CreateMask<uint32_t>();");
  return out.text() + setup_.text() + body_.text();
}

std::string RegisterCode::unique(const std::string& stem, std::string_view suffix) {
  const std::string name = stem + std::string(suffix);
  const int count = ++name_counts_[name];
  return count == 1 ? name : name + std::to_string(count);
}

Word RegisterCode::declare(DType dtype, const std::string& stem) {
  const std::string name = unique(stem, dtype == DType::Bool ? "Mask" : "Reg");
  registers_.emplace(name, dtype);
  declared_[dtype].push_back(name);
  return {dtype, name};
}

Words RegisterCode::declare(const std::vector<Number>& like, const std::string& stem) {
  Words words;
  for (const Number& number : like)
    words.emplace_back(declare(is_half(number.dtype) ? DType::UInt32 : number.dtype, stem)).dtype = number.dtype;
  return words;
}

void RegisterCode::reset(const Words& state, const std::vector<Number>& constants) {
  for (size_t i = 0; i < state.size(); ++i)
    body_.line("Reg::Duplicate({}, {});", state[i].name, constant_word(constants[i]).name);
}

Word RegisterCode::take_mask() {
  body_.lines("Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);");
  return {DType::Bool, "mask"};
}

Word RegisterCode::lane_numbers() {
  if (lanes_) return *lanes_;
  Word lanes = declare(DType::UInt32, "lane");
  lanes.is_invariant = true;
  setup_.line("kit::LaneNumbers({});", lanes.name);
  return lanes_.emplace(lanes);
}

RegisterCode::Known RegisterCode::prepare(const Function& function, const std::map<int64_t, Word>& arguments) {
  Known known;
  for (int at = 0; at < std::ssize(function.instructions); ++at) {
    const Instruction& instruction = function.instructions[at];
    Words operands;
    for (const int operand : instruction.operands()) {
      if (known.contains(operand)) operands.push_back(known[operand]);
    }
    if (instruction.op == Op::Param) {
      const auto given = arguments.find(static_cast<int64_t>(instruction.immediate));
      if (given != arguments.end()) known[at] = given->second;
    } else if (instruction.op == Op::Constant) {
      known[at] = constant_word({instruction.dtype, instruction.immediate});
    } else if (operands.size() == instruction.operands().size()) {
      known[at] = Step(*this, instruction, std::move(operands)).write();
    }
  }
  return known;
}

Words RegisterCode::call(const Function& function, const Words& arguments, const Known& known, const Words& targets) {
  const std::vector<Instruction>& all = function.instructions;
  const std::vector<int> last_use = last_uses_in(function);

  Words values;
  const auto target_for = [&](int at) -> std::optional<Word> {
    const auto last = std::span(function.results).last(targets.size());
    const auto found = std::ranges::find(last, at);
    if (found == last.end() || std::ranges::count(function.results, at) > 1) return std::nullopt;
    const Word& target = targets[found - last.begin()];
    for (int param = 0; param < std::ssize(all); ++param) {
      if (all[param].op == Op::Param && arguments[all[param].immediate].name == target.name && last_use[param] > at)
        return std::nullopt;
    }
    return registers_.at(target.name) == all[at].dtype ? std::optional(target) : std::nullopt;
  };
  for (int at = 0; at < std::ssize(all); ++at) {
    const Instruction& instruction = all[at];
    Words operands;
    for (const int operand : instruction.operands()) {
      Word& word = operands.emplace_back(values[operand]);
      word.is_spent = word.is_spent && last_use[operand] == at;
    }
    if (const auto ready = known.find(at); ready != known.end()) {
      values.push_back(ready->second);
    } else if (instruction.op == Op::Param) {
      values.push_back(arguments[instruction.immediate]);
    } else if (instruction.op == Op::Constant) {
      values.push_back(constant_word({instruction.dtype, instruction.immediate}));
    } else {
      Word& value = values.emplace_back(Step(*this, instruction, std::move(operands), target_for(at)).write());
      value.is_spent = !value.is_invariant;
    }
  }
  Words results;
  for (const int result : function.results) results.emplace_back(values[result]).is_spent = false;
  return results;
}

void RegisterCode::assign_where(const Word& condition, const Words& targets, const Words& values) {
  // One value may be another's target, which must not have changed by then.
  const auto is_target = [&](const Word& value) { return std::ranges::count(targets, value.name, &Word::name) > 0; };
  if (std::ranges::any_of(values, is_target)) return assign(targets, select(condition, values, targets));
  for (size_t i = 0; i < targets.size(); ++i) {
    const std::string source = view(values[i], registers_.at(targets[i].name));
    body_.line("Reg::Select({0}, {1}, {0}, {2});", targets[i].name, source, condition.name);
  }
}

Words RegisterCode::select(const Word& condition, const Words& if_set, const Words& if_clear) {
  Words chosen;
  for (size_t i = 0; i < if_set.size(); ++i) {
    // A half has a whole lane, which the mask must move as one.
    const DType dtype = is_half(if_set[i].dtype) ? DType::UInt32 : if_set[i].dtype;
    const std::string sources = fmt::format("{}, {}", view(if_set[i], dtype), view(if_clear[i], dtype));
    body_.line("Reg::Select({}, {}, {});", chosen.emplace_back(declare(dtype, "choice")).name, sources, condition.name);
    chosen.back().dtype = if_set[i].dtype;
  }
  return chosen;
}

Words RegisterCode::gather(const Words& words, const Word& lanes) {
  Words moved;
  for (const Word& word : words) {
    const DType dtype = is_half(word.dtype) ? DType::UInt32 : word.dtype;
    const std::string sources = fmt::format("{}, {}", view(word, dtype), view(lanes, DType::UInt32));
    body_.line("Reg::Gather({}, {});", moved.emplace_back(declare(dtype, "partner")).name, sources);
    moved.back().dtype = word.dtype;
  }
  return moved;
}

void RegisterCode::assign(const Words& targets, Words values) {
  const auto move = [&](const Word& to, const Word& from) {
    const std::string source = view(from, registers_.at(to.name));
    if (to.name != from.name) body_.line("Reg::Move({}, {});", to.name, source);
  };
  for (size_t i = 0; i < values.size(); ++i) {
    const auto overwritten = std::span(targets).first(i);
    if (std::ranges::count(overwritten, values[i].name, &Word::name) == 0) continue;
    const Word kept = declare(registers_.at(targets[i].name), "old");
    move(kept, std::exchange(values[i], kept));
  }
  for (size_t i = 0; i < values.size(); ++i) move(targets[i], values[i]);
}

std::string RegisterCode::view(const Word& word, DType dtype) {
  const std::string name = in_register(word).name;
  return registers_.at(name) == dtype ? name : fmt::format("(Reg::RegTensor<{}>&){}", device_type(dtype), name);
}

Word RegisterCode::in_register(const Word& word) {
  if (!word.is_scalar) return word;
  // An expression of a loop's counter has another value in the next loop.
  const auto [entry, is_new] = duplicates_.emplace(std::pair(word.dtype, word.name), word);
  if (!is_new && word.is_invariant) return entry->second;
  const std::string name =
      declare(is_half(word.dtype) ? DType::UInt32 : word.dtype, word.constant ? "constant" : "scalar").name;
  if (word.dtype == DType::Bool) {
    setup_.line("{} = Reg::CreateMask<uint32_t, Reg::MaskPattern::{}>();", name, word.name == "true" ? "ALL" : "ALLF");
  } else {
    (word.is_invariant ? setup_ : body_).line("Reg::Duplicate({}, {});", name, word.name);
  }
  return entry->second = {word.dtype, name, false, word.is_invariant};
}

std::string RegisterCode::all() {
  has_all_ = true;
  return "all";
}

}  // namespace tilefold::ascend
