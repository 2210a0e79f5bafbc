#include "backend/cpu/codegen/ir/scalar.h"

#include <algorithm>

#include "backend/cpu/codegen/ir/memory.h"
#include "scalar/builder.h"
#include "scalar/half.h"
#include "scalar/maths.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold::cpu {
namespace {

/// One instruction or predicate, as LLVM spells it for each kind of dtype.
struct Spelling {
  std::string_view of(DType dtype) const {
    if (is_float(dtype)) return for_floats;
    return is_signed(dtype) ? for_signed : for_unsigned;
  }

  std::string_view for_floats;
  std::string_view for_signed;
  std::string_view for_unsigned;
};

Reg binary(std::string_view instruction, const Reg& a, const Reg& b) {
  return a.writer->emit(a.dtype, a.width, "{} {}, {}", instruction, a.typed(), b.name);
}

Reg compare(Spelling predicate, const Reg& a, const Reg& b) {
  return a.writer->emit(DType::Bool, a.width, "{}cmp {} {}, {}", is_float(a.dtype) ? 'f' : 'i', predicate.of(a.dtype),
                        a.typed(), b.name);
}

Reg less(const Reg& a, const Reg& b) { return compare({"olt", "slt", "ult"}, a, b); }
Reg differs(const Reg& a, const Reg& b) { return compare({"une", "ne", "ne"}, a, b); }

/// `if_nan` where `a` is NaN, and otherwise `value`. Kept apart from the comparison that chose `value`, so that
/// x86's max and min instructions match it.
Reg unless_nan(const Reg& a, const Reg& if_nan, const Reg& value) {
  return is_float(a.dtype) ? emit_select(compare({"uno", "", ""}, a, a), if_nan, value) : value;
}

Reg intrinsic(std::string_view name, const Regs& operands) {
  const Reg& x = operands[0];
  std::vector<std::string> arguments;
  for (const Reg& operand : operands) arguments.push_back(operand.typed());
  const std::string full_name = fmt::format("llvm.{}.{}", name, x.mangled_type());
  return x.writer->emit(x.dtype, x.width, "{}", x.writer->call(x.type(), full_name, arguments));
}

/// Of two equal operands, which may be zeros of either sign, it gives the second.
Reg extreme(const Target& target, bool is_max, const Reg& a, const Reg& b) {
  if (is_float(a.dtype) && target.extremes_keep_nan)
    return emit_select(compare({"oeq", "", ""}, a, b), b, intrinsic(is_max ? "maximum" : "minimum", {a, b}));
  return unless_nan(a, a, emit_select(is_max ? less(b, a) : less(a, b), a, b));
}

Regs call_on(const Target& target, const Regs& operands, const std::function<Value(const Values&)>& body) {
  std::vector<DType> dtypes;
  for (const Reg& operand : operands) dtypes.push_back(operand.dtype);
  const Function function = build_function(dtypes, [&](const Values& v) { return Values{body(v)}; });
  return emit_call(*operands[0].writer, target, function, operands, operands[0].width);
}

/// Divisors that would trap are replaced by 1. The only signed quotient that overflows is then the right one.
Reg divide(const Target& target, Op op, const Reg& a, const Reg& b) {
  const Spelling instruction = op == Op::Div ? Spelling{"fdiv", "sdiv", "udiv"} : Spelling{"frem", "srem", "urem"};
  if (is_float(a.dtype)) return binary(instruction.of(a.dtype), a, b);
  const Reg divisor = call_on(target, {b}, [](const Values& v) {
    return select(is_signed(v[0].dtype) ? (v[0] == 0) | (v[0] == -1) : v[0] == 0, v[0].like(1), v[0]);
  })[0];
  const auto through_floats = [&] {
    // x86 and NEON cannot divide vectors of integers. With 8 more bits than they have, a float's quotient is never
    // rounded up to a whole number.
    const DType real = bytes_of(a.dtype) <= 2 ? DType::Float32 : DType::Float64;
    const auto as_real = [&](const Reg& x) {
      return emit_conversion(is_signed(x.dtype) ? "sitofp" : "uitofp", x, real);
    };
    const Reg ratio = binary("fdiv", as_real(a), as_real(divisor));
    const Reg whole = emit_conversion(is_signed(a.dtype) ? "fptosi" : "fptoui", ratio, a.dtype);
    return op == Op::Div ? whole : binary("sub", a, binary("mul", whole, divisor));
  };
  // LLVM turns a division by a constant into a multiplication.
  const bool is_variable_vector = a.width > 1 && b.name.starts_with('%');
  Reg result =
      is_variable_vector && bytes_of(a.dtype) <= 4 ? through_floats() : binary(instruction.of(a.dtype), a, divisor);
  if (op == Op::Rem) return result;
  return call_on(target, {result, b}, [](const Values& v) {
    return select(v[1] == 0, v[1], is_signed(v[1].dtype) ? select(v[1] == -1, -v[0], v[0]) : v[0]);
  })[0];
}

/// The slow path for rare arguments is written once, for one lane, and run on each lane in turn.
Reg expand(const Target& target, const Expansion& expansion, const Regs& operands) {
  IrWriter& out = *operands[0].writer;
  const int64_t width = operands[0].width;
  const Regs usual = emit_call(out, target, expansion.usual, operands, width);
  if (!expansion.rare) return usual[0];
  const auto rare = [&](const Regs& scalars) { return emit_call(out, target, *expansion.rare, scalars, 1); };
  if (width == 1) return out.choose(usual[1], [&] { return rare(operands); }, [&] { return Regs{usual[0]}; })[0];

  const auto redo_lane = [&](const Reg& lane, const Regs& result) {
    const auto pick = [&](const Reg& v) {
      return out.emit(v.dtype, 1, "extractelement {}, {}", v.typed(), lane.typed());
    };
    Regs scalars;
    for (const Reg& operand : operands) scalars.push_back(pick(operand));
    const Reg is_rare = pick(emit_conversion("zext", usual[1], DType::UInt32));
    const Reg value = emit_select(emit_conversion("trunc", is_rare, DType::Bool), rare(scalars)[0], pick(result[0]));
    return Regs{
        out.emit(value.dtype, width, "insertelement {}, {}, {}", result[0].typed(), value.typed(), lane.typed())};
  };
  const Reg lanes = rolled(out.integer(width));
  return out.choose(
      emit_any(usual[1]), [&] { return out.repeat(lanes, {usual[0]}, redo_lane); }, [&] { return Regs{usual[0]}; })[0];
}

Reg convert_float16(const Reg& x, DType to) {
  IrWriter& out = *x.writer;
  const std::string half = x.width == 1 ? "half" : fmt::format("<{} x half>", x.width);
  const bool widens = to == DType::Float32;
  const std::string value = out.define(fmt::format("{} {} to {}", widens ? "bitcast" : "fptrunc", x.typed(), half));
  return out.emit(to, x.width, "{} {} {} to {}", widens ? "fpext" : "bitcast", half, value,
                  Reg{&out, to, x.width}.type());
}

/// LLVM's own saturating conversions go lane by lane. Lanes that are out of range give poison here, and are not chosen.
Reg saturate(const Target& target, const Reg& x, DType to) {
  const Reg converted = emit_conversion(is_signed(to) ? "fptosi" : "fptoui", x, to);
  return call_on(target, {x, converted}, [&](const Values& v) {
    Builder& builder = *v[0].builder;
    const Number lowest = Number::lowest(to);
    const Number highest = Number::highest(to);
    const Value below = select(is_nan(v[0]), v[1].like(0), builder.constant(lowest));
    return select(v[0] > lowest.as_double(), select(v[0] < highest.as_double(), v[1], builder.constant(highest)),
                  below);
  })[0];
}

Reg cast(const Target& target, const Reg& x, DType to) {
  IrWriter& out = *x.writer;
  const DType from = x.dtype;
  if (is_half(from) || is_half(to)) {
    if (target.converts_float16 && (from == DType::Float16 || to == DType::Float16)) return convert_float16(x, to);
    return emit_call(out, target, expand_half_cast(from, to), {x}, x.width)[0];
  }
  if (to == DType::Bool) return differs(x, out.splat(out.constant({from, 0}), x.width));
  if (is_float(from))
    return is_float(to) ? emit_conversion(to == DType::Float64 ? "fpext" : "fptrunc", x, to) : saturate(target, x, to);
  if (is_float(to)) return emit_conversion(is_signed(from) ? "sitofp" : "uitofp", x, to);
  if (from == DType::Bool || bytes_of(to) > bytes_of(from))
    return emit_conversion(is_signed(from) ? "sext" : "zext", x, to);
  return emit_conversion(bytes_of(to) < bytes_of(from) ? "trunc" : "bitcast", x, to);
}

/// Euclid's algorithm, in all lanes at once, until the last has finished.
Reg common_divisor(const Target& target, const Regs& operands) {
  return operands[0].writer->repeat_while(operands, [&](const Regs& pair) {
    const Reg rest = divide(target, Op::Rem, pair[0], pair[1]);
    const Reg divisor = call_on(target, pair, [](const Values& v) { return select(v[1] == 0, v[0], v[1]); })[0];
    return Regs{divisor, rest, emit_any(cast(target, rest, DType::Bool))};
  })[0];
}

/// The operands have one width, except for the bounds of a Load.
Reg emit_instruction(IrWriter& out, const Target& target, const Instruction& instruction, const Regs& v) {
  const DType dtype = instruction.dtype;
  switch (instruction.op) {
    case Op::Param: return v[0];
    case Op::Constant: return out.constant({dtype, instruction.immediate});
    case Op::Cast: return cast(target, v[0], dtype);
    case Op::Bitcast: return emit_conversion("bitcast", v[0], dtype);
    case Op::Add: return binary(is_float(dtype) ? "fadd" : "add", v[0], v[1]);
    case Op::Sub: return binary(is_float(dtype) ? "fsub" : "sub", v[0], v[1]);
    case Op::Mul: return binary(is_float(dtype) ? "fmul" : "mul", v[0], v[1]);
    case Op::Div:
    case Op::Rem: return divide(target, instruction.op, v[0], v[1]);
    case Op::Fma: return intrinsic("fma", v);
    case Op::Max:
    case Op::Min: return extreme(target, instruction.op == Op::Max, v[0], v[1]);
    case Op::MaxNum: return unless_nan(v[0], v[1], emit_select(less(v[0], v[1]), v[1], v[0]));
    case Op::MinNum: return unless_nan(v[0], v[1], emit_select(less(v[1], v[0]), v[1], v[0]));
    case Op::Neg:
      return out.emit(dtype, v[0].width, "{} {} {}{}", is_float(dtype) ? "fneg" : "sub", v[0].type(),
                      is_float(dtype) ? "" : "zeroinitializer, ", v[0].name);
    case Op::Abs: return intrinsic("fabs", v);
    case Op::Sqrt: return intrinsic("sqrt", v);
    case Op::Floor: return intrinsic("floor", v);
    case Op::Ceil: return intrinsic("ceil", v);
    case Op::Trunc: return intrinsic("trunc", v);
    case Op::Round: return intrinsic("nearbyint", v);
    case Op::And: return binary("and", v[0], v[1]);
    case Op::Or: return binary("or", v[0], v[1]);
    case Op::Xor: return binary("xor", v[0], v[1]);
    case Op::Not: return binary("xor", v[0], out.splat({&out, dtype, 1, "-1"}, v[0].width));
    case Op::ShiftLeft: return binary("shl", v[0], v[1]);
    case Op::ShiftRight: return binary(is_signed(dtype) ? "ashr" : "lshr", v[0], v[1]);
    case Op::Eq: return compare({"oeq", "eq", "eq"}, v[0], v[1]);
    case Op::Ne: return differs(v[0], v[1]);
    case Op::Lt: return less(v[0], v[1]);
    case Op::Le: return compare({"ole", "sle", "ule"}, v[0], v[1]);
    case Op::Select: return emit_select(v[0], v[1], v[2]);
    case Op::Fmod:
    case Op::Exp:
    case Op::Exp2:
    case Op::Expm1:
    case Op::Log:
    case Op::Log2:
    case Op::Log10:
    case Op::Log1p:
    case Op::Pow:
    case Op::Sin:
    case Op::Cos:
    case Op::Tanh:
    case Op::Erf:
    case Op::Sigmoid:
    case Op::ExpNonpositive: return expand(target, expansion_of(instruction.op, dtype), v);
    case Op::Gcd: return common_divisor(target, v);
    case Op::Load: return emit_clamped_load(v[0], v[1], v[2], dtype);
  }
  unreachable();
}

/// By instruction: whether it is a Load, or an address is computed from it.
std::vector<bool> address_arithmetic(const Function& function) {
  std::vector<bool> found(function.instructions.size());
  for (size_t at = found.size(); at-- > 0;) {
    found[at] = found[at] || function.instructions[at].op == Op::Load;
    for (const int operand : function.instructions[at].operands()) found[operand] = found[operand] || found[at];
  }
  return found;
}

/// Keeps track of addresses that are equal or evenly spaced in all lanes, which need no gather.
std::optional<Reg> simpler_address(const Instruction& instruction, Regs& operands, int64_t width) {
  for (Reg& operand : operands) {
    if (operand.progression && !operand.progression->step) operand = Reg(operand.progression->first);
  }
  if (instruction.op != Op::Add || instruction.dtype != DType::Int64) return std::nullopt;
  const auto& spaced = operands[0].progression;
  const std::optional<Reg> step = spaced ? spaced->step : std::nullopt;
  if (!step || operands[1].width > 1) return std::nullopt;
  return operands[0].writer->progression(spaced->first + operands[1], *step, width);
}

}  // namespace

Reg emit_select(const Reg& condition, const Reg& a, const Reg& b) {
  return a.writer->emit(a.dtype, a.width, "select {}, {}, {}", condition.typed(), a.typed(), b.typed());
}

Reg emit_any(const Reg& flags) {
  if (flags.width == 1) return flags;
  const std::string call = flags.writer->call("i1", "llvm.vector.reduce.or." + flags.mangled_type(), {flags.typed()});
  return flags.writer->emit(DType::Bool, 1, "{}", call);
}

Reg emit_conversion(std::string_view instruction, const Reg& x, DType to) {
  Reg result{x.writer, to, x.width, x.name};
  if (result.type() == x.type()) return result;
  return x.writer->emit(to, x.width, "{} {} to {}", instruction, x.typed(), result.type());
}

Regs emit_call(IrWriter& out, const Target& target, const Function& function, const Regs& arguments, int64_t width) {
  const std::vector<bool> is_address = address_arithmetic(function);
  Regs values;
  for (const Instruction& instruction : function.instructions) {
    Regs operands;
    if (instruction.op == Op::Param) operands.push_back(arguments[instruction.immediate]);
    for (const int operand : instruction.operands()) operands.push_back(values[operand]);
    if (const auto address = is_address[values.size()] ? simpler_address(instruction, operands, width) : std::nullopt) {
      values.push_back(*address);
      continue;
    }
    const bool is_vector = std::ranges::any_of(operands, [](const Reg& operand) { return operand.width > 1; });
    if (is_vector && instruction.op != Op::Load) {
      for (Reg& operand : operands) operand = out.splat(operand, width);
    }
    values.push_back(emit_instruction(out, target, instruction, operands));
  }
  Regs results;
  for (const int result : function.results) results.push_back(out.splat(values[result], width));
  return results;
}

}  // namespace tilefold::cpu
