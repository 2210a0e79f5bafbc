#include "backend/source/c_printer.h"

#include <cmath>

#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold {
namespace {

using Texts = std::vector<std::string>;

std::string float_literal(double value, bool is_double) {
  const std::string_view suffix = is_double ? "" : "f";
  if (std::isnan(value)) return fmt::format("__builtin_nan{}(\"\")", suffix);
  if (std::isinf(value)) return fmt::format("{}__builtin_inf{}()", value < 0 ? "-" : "", suffix);
  const std::string digits = is_double ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
  return fmt::format("{}{}{}", digits, digits.find_first_of(".e") == std::string::npos ? ".0" : "", suffix);
}

std::string c_cast(const std::string& x, DType from, DType to, Dialect dialect) {
  const std::string_view half = from == DType::BFloat16 || to == DType::BFloat16 ? "BFloat16" : "Float16";
  if (dialect == Dialect::Cuda && is_half(from)) return fmt::format("op::From{}({})", half, x);
  if (dialect == Dialect::Cuda && is_half(to)) return fmt::format("op::{}Bits({})", half, x);
  if (is_half(to)) return fmt::format("op::To{}({})", half, x);
  if (is_float(from) && is_integer(to)) return fmt::format("op::Saturate<{}>({})", c_type(to), x);
  return fmt::format("static_cast<{}>({})", c_type(to), x);
}

std::string c_expression(const Instruction& instruction, DType from, const Texts& x, Dialect dialect) {
  const DType dtype = instruction.dtype;
  const auto infix = [&](std::string_view sign) { return fmt::format("{} {} {}", x[0], sign, x[1]); };
  const auto call = [&](std::string_view name) {
    return fmt::format("{}({})", name, comma_separated(x, std::identity()));
  };
  const auto helper = [&](std::string_view name) {
    return call(fmt::format("op::{}<{}>", name, c_type(dtype, dialect)));
  };
  if (dialect == Dialect::Cuda && is_maths(instruction.op)) return call(maths_name(instruction.op, dtype));
  switch (instruction.op) {
    case Op::Param:
    case Op::Constant: break;
    case Op::Load:
      return dtype == DType::Bool ? call("load_clamped<uint8_t>") + " != 0"
                                  : call(fmt::format("load_clamped<{}>", c_type(dtype, dialect)));
    case Op::Gcd: return helper("Gcd");
    case Op::Cast: return c_cast(x[0], from, dtype, dialect);
    case Op::Bitcast: return helper("Bitcast");
    case Op::Add: return is_float(dtype) ? infix("+") : helper("Add");
    case Op::Sub: return is_float(dtype) ? infix("-") : helper("Sub");
    case Op::Mul: return is_float(dtype) ? infix("*") : helper("Mul");
    case Op::Div: return is_float(dtype) ? infix("/") : helper("Div");
    case Op::Rem: return is_float(dtype) ? call("fmod") : helper("Rem");
    case Op::Max: return helper("Max");
    case Op::Min: return helper("Min");
    case Op::MaxNum: return helper("MaxNum");
    case Op::MinNum: return helper("MinNum");
    case Op::Neg: return is_float(dtype) ? "-" + x[0] : fmt::format("op::Sub<{}>(0, {})", c_type(dtype), x[0]);
    case Op::Abs: return call("fabs");
    case Op::Round: return call("nearbyint");
    case Op::And: return infix("&");
    case Op::Or: return infix("|");
    case Op::Xor: return infix("^");
    case Op::Not: return (dtype == DType::Bool ? "!" : "~") + x[0];
    case Op::ShiftLeft: return fmt::format("static_cast<uint64_t>({}) << {}", x[0], x[1]);
    case Op::ShiftRight: return infix(">>");
    case Op::Eq: return infix("==");
    case Op::Ne: return infix("!=");
    case Op::Lt: return infix("<");
    case Op::Le: return infix("<=");
    case Op::Select: return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    case Op::Sigmoid: return fmt::format("1 / (1 + exp(-{}))", x[0]);
    case Op::ExpNonpositive: return call("exp");
    case Op::Fma:
    case Op::Sqrt:
    case Op::Floor:
    case Op::Ceil:
    case Op::Trunc:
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
    case Op::Erf: return call(info_of(instruction.op).name);
  }
  unreachable();
}

}  // namespace

std::string_view c_type(DType dtype, Dialect dialect) {
  switch (dtype) {
    case DType::Bool: return "bool";
    case DType::Int8: return "int8_t";
    case DType::Int16: return "int16_t";
    case DType::Int32: return "int32_t";
    case DType::Int64: return "int64_t";
    case DType::UInt8: return "uint8_t";
    case DType::UInt16: return "uint16_t";
    case DType::UInt32: return "uint32_t";
    case DType::UInt64: return "uint64_t";
    case DType::Float16:
    case DType::BFloat16: return dialect == Dialect::Cuda ? "uint16_t" : "float";
    case DType::Float32: return "float";
    case DType::Float64: return "double";
  }
  unreachable();
}

std::string c_literal(Number number, Dialect dialect) {
  const DType dtype = number.dtype;
  if (dialect == Dialect::Cuda && is_half(dtype)) return fmt::format("uint16_t{{0x{:X}}}", number.bits);
  if (dtype == DType::Bool) return number.bits != 0 ? "true" : "false";
  // NVRTC lacks the compilers' built-in names for these.
  if (dialect == Dialect::Cuda && is_float(dtype) && !std::isfinite(number.as_double())) {
    const double value = number.as_double();
    return fmt::format("{}op::{}<{}>()", value < 0 ? "-" : "", std::isnan(value) ? "NaN" : "Infinity", c_type(dtype));
  }
  if (is_float(dtype)) return float_literal(number.as_double(), dtype == DType::Float64);
  // A literal has no sign, and the lowest number's magnitude is beyond the type.
  if (is_signed(dtype) && number == Number::lowest(dtype)) return fmt::format("INT{}_MIN", 8 * bytes_of(dtype));
  const std::string magnitude =
      number.bits > 0xFFFF ? fmt::format("0x{:X}U", number.bits) : fmt::format("{}U", number.bits);
  const std::string digits = is_signed(dtype) ? fmt::format("{}", number.as_signed()) : magnitude;
  return bytes_of(dtype) == 8 ? fmt::format("{}{{{}}}", c_type(dtype), digits) : digits;
}

std::string maths_name(Op op, DType dtype) { return fmt::format("{}_f{}", info_of(op).name, 8 * bytes_of(dtype)); }

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::vector<std::string> print_c(const Function& function, const std::vector<std::string>& arguments, TextWriter& out,
                                 Dialect dialect, Substitute substitute) {
  Texts values;
  int64_t named = 0;
  for (const Instruction& instruction : function.instructions) {
    if (instruction.operands().empty()) {
      values.push_back(instruction.op == Op::Param ? arguments[instruction.immediate]
                                                   : c_literal({instruction.dtype, instruction.immediate}, dialect));
      continue;
    }
    Texts operands;
    for (const int operand : instruction.operands()) operands.push_back(values[operand]);
    const std::string_view callee = substitute != nullptr ? substitute(instruction) : "";
    const DType from = function.instructions[instruction.slots[0]].dtype;
    out.line("const {} {} = {};", c_type(instruction.dtype, dialect), values.emplace_back(fmt::format("v{}", named++)),
             callee.empty() ? c_expression(instruction, from, operands, dialect)
                            : fmt::format("{}({})", callee, comma_separated(operands, std::identity())));
  }
  Texts results;
  for (const int result : function.results) results.push_back(values[result]);
  return results;
}

}  // namespace tilefold
