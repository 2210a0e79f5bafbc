#include "scalar/builder.h"

#include <algorithm>

#include "scalar/evaluate.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

Value convert(Op op, Value x, DType to) { return x.dtype == to ? x : x.builder->apply(op, {&x, 1}, to); }

/// float64 to float32, setting the last bit of an inexact result. Rounding that again to a narrower float gives
/// what one rounding would have.
Value round_to_odd(Value x) {
  const Value nearest = convert(Op::Cast, x, DType::Float32);
  const Value back = convert(Op::Cast, nearest, DType::Float64);
  const Value truncated = bitcast(nearest, DType::UInt32) - cast(abs(back) > abs(x), DType::UInt32);
  return bitcast(truncated | cast(back != x, DType::UInt32), DType::Float32);
}

}  // namespace

Value Value::like(double constant) const { return builder->constant(Number::from_double(dtype, constant)); }

std::optional<Number> Value::constant() const {
  const Instruction& instruction = builder->function_.instructions[id];
  if (instruction.op != Op::Constant) return std::nullopt;
  return Number{dtype, instruction.immediate};
}

Value Builder::param(DType dtype) {
  function_.params.push_back(dtype);
  return add({.op = Op::Param, .dtype = dtype, .immediate = function_.params.size() - 1});
}

Values Builder::params(std::span<const DType> dtypes) {
  Values values;
  for (const DType dtype : dtypes) values.push_back(param(dtype));
  return values;
}

Value Builder::constant(Number number) {
  return add({.op = Op::Constant, .dtype = number.dtype, .immediate = number.bits});
}

Value Builder::apply(Op op, std::span<const Value> operands, DType given) {
  std::vector<DType> dtypes;
  for (const Value& operand : operands) dtypes.push_back(operand.dtype);
  Instruction instruction{.op = op, .dtype = result_dtype(op, dtypes, given)};
  std::ranges::transform(operands, instruction.slots.begin(), &Value::id);
  return add(instruction);
}

Values Builder::call(const Function& function, std::span<const Value> arguments) {
  return results_among(replay(function, arguments), function);
}

Values Builder::replay(const Function& function, std::span<const Value> arguments,
                       const std::map<int, Value>& replacements) {
  if (!std::ranges::equal(function.params, arguments, {}, {}, &Value::dtype)) {
    fail<InternalError>("arguments ({}) do not fit {}",
                        comma_separated(arguments, [](const Value& value) { return name_of(value.dtype); }),
                        function.to_string());
  }
  Values values;
  for (Instruction instruction : function.instructions) {
    for (int i = 0; i < info_of(instruction.op).arity; ++i) instruction.slots[i] = values[instruction.slots[i]].id;
    if (const auto replacement = replacements.find(static_cast<int>(values.size()));
        replacement != replacements.end()) {
      values.push_back(replacement->second);
    } else {
      values.push_back(instruction.op == Op::Param ? arguments[instruction.immediate] : add(instruction));
    }
  }
  return values;
}

Function rewritten(const Function& function, const Rewrite& rewrite) {
  Builder builder;
  const Values params = builder.params(function.params);
  Values values;
  for (const Instruction& instruction : function.instructions) {
    const auto& [op, dtype, slots, immediate] = instruction;
    Values operands;
    for (const int operand : instruction.operands()) operands.push_back(values[operand]);
    if (operands.empty()) {
      values.push_back(op == Op::Param ? params[immediate] : builder.constant({dtype, immediate}));
    } else {
      const std::optional<Value> changed = rewrite(values.size(), values);
      values.push_back(changed ? *changed : builder.apply(op, operands, dtype));
    }
  }
  return builder.finish(results_among(values, function));
}

std::vector<int> use_counts(const Function& function) {
  std::vector<int> uses(function.instructions.size());
  for (const int result : function.results) ++uses[result];
  for (const Instruction& instruction : function.instructions) {
    for (const int operand : instruction.operands()) ++uses[operand];
  }
  return uses;
}

Values results_among(const Values& values, const Function& function) {
  Values results;
  for (const int result : function.results) results.push_back(values[result]);
  return results;
}

Function Builder::finish(std::span<const Value> results) const {
  const std::vector<Instruction>& all = function_.instructions;
  std::vector<bool> live(all.size());
  for (const Value& result : results) live[result.id] = true;
  for (size_t at = all.size(); at-- > 0;) {
    if (!live[at]) continue;
    for (const int operand : all[at].operands()) live[operand] = true;
  }

  Function function{.params = function_.params, .instructions = {}, .results = {}};
  std::vector<int> renumbered(all.size());
  for (size_t at = 0; at < all.size(); ++at) {
    if (!live[at]) continue;
    renumbered[at] = static_cast<int>(function.instructions.size());
    Instruction& kept = function.instructions.emplace_back(all[at]);
    for (int i = 0; i < info_of(kept.op).arity; ++i) kept.slots[i] = renumbered[kept.slots[i]];
  }
  for (const Value& result : results) function.results.push_back(renumbered[result.id]);
  return function;
}

Value Builder::add(Instruction instruction) {
  std::array<Number, 3> known;
  size_t known_count = 0;
  for (const int operand : instruction.operands()) {
    const Instruction& source = function_.instructions[operand];
    if (source.op != Op::Constant) break;
    known[known_count++] = {source.dtype, source.immediate};
  }
  if (instruction.op == Op::Select && known_count > 0)
    return {this, instruction.slots[known[0].bits != 0 ? 1 : 2], instruction.dtype};
  // These two simplifications remove the scaling around a statistic wherever its exponent is known to be 0.
  if (instruction.op == Op::Select && instruction.slots[1] == instruction.slots[2])
    return {this, instruction.slots[1], instruction.dtype};
  if (instruction.op == Op::Mul &&
      Value{this, instruction.slots[1]}.constant() == Number::from_double(instruction.dtype, 1))
    return {this, instruction.slots[0], instruction.dtype};
  if (known_count > 0 && known_count == instruction.operands().size() && instruction.op != Op::Load) {
    instruction = {.dtype = instruction.dtype, .immediate = evaluate(instruction, known).bits};
  }
  const auto [entry, is_new] = ids_.emplace(instruction, static_cast<int>(function_.instructions.size()));
  if (is_new) function_.instructions.push_back(instruction);
  return {this, entry->second, instruction.dtype};
}

Function build_function(std::span<const DType> params, const std::function<Values(const Values&)>& body) {
  Builder builder;
  return builder.finish(body(builder.params(params)));
}

Value apply(Op op, std::initializer_list<Value> operands) { return operands.begin()->builder->apply(op, operands); }

Value cast(Value x, DType to) {
  if (x.dtype == to) return x;
  if (is_half(x.dtype)) x = convert(Op::Cast, x, DType::Float32);
  if (is_half(to) && x.dtype != DType::Float32) {
    // Going through float32 is exact for integers of up to 16 bits, and for any integer within float16's range.
    const bool is_exact = !is_float(x.dtype) && (bytes_of(x.dtype) <= 2 || to == DType::Float16);
    x = is_exact ? convert(Op::Cast, x, DType::Float32) : round_to_odd(convert(Op::Cast, x, DType::Float64));
  }
  return convert(Op::Cast, x, to);
}

Value bitcast(Value x, DType to) { return convert(Op::Bitcast, x, to); }

Value is_nan(Value x) {
  if (!is_float(x.dtype)) return x.builder->constant({DType::Bool, 0});
  const Value wide = cast(x, compute_dtype(x.dtype));
  return apply(Op::Ne, {wide, wide});
}

}  // namespace tilefold
