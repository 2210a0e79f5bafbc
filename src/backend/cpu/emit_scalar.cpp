#include "backend/cpu/emit_scalar.h"

#include <algorithm>

#include "scalar/half.h"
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

Reg intrinsic(std::string_view name, const Reg& x) {
  const std::string full_name = fmt::format("llvm.{}.{}", name, x.mangled_type());
  return x.writer->emit(x.dtype, x.width, "{}", x.writer->call(x.type(), full_name, {x.typed()}));
}

Reg convert_float16(const Reg& x, DType to) {
  IrWriter& out = *x.writer;
  const std::string half = x.width == 1 ? "half" : fmt::format("<{} x half>", x.width);
  const bool widens = to == DType::Float32;
  const std::string value = out.define(fmt::format("{} {} to {}", widens ? "bitcast" : "fptrunc", x.typed(), half));
  return out.emit(to, x.width, "{} {} {} to {}", widens ? "fpext" : "bitcast", half, value,
                  Reg{&out, to, x.width}.type());
}

Reg saturate(const Reg& x, DType to) {
  const Reg result{x.writer, to, x.width};
  const std::string name =
      fmt::format("llvm.fpto{}i.sat.{}.{}", is_signed(to) ? 's' : 'u', result.mangled_type(), x.mangled_type());
  return x.writer->emit(to, x.width, "{}", x.writer->call(result.type(), name, {x.typed()}));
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
    return is_float(to) ? emit_conversion(to == DType::Float64 ? "fpext" : "fptrunc", x, to) : saturate(x, to);
  if (is_float(to)) return emit_conversion(is_signed(from) ? "sitofp" : "uitofp", x, to);
  if (from == DType::Bool || bytes_of(to) > bytes_of(from))
    return emit_conversion(is_signed(from) ? "sext" : "zext", x, to);
  return emit_conversion(bytes_of(to) < bytes_of(from) ? "trunc" : "bitcast", x, to);
}

/// The operands have one width.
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
    case Op::Div: return binary("fdiv", v[0], v[1]);
    case Op::Max: return unless_nan(v[0], v[0], emit_select(less(v[1], v[0]), v[0], v[1]));
    case Op::Min: return unless_nan(v[0], v[0], emit_select(less(v[0], v[1]), v[0], v[1]));
    case Op::MaxNum: return unless_nan(v[0], v[1], emit_select(less(v[0], v[1]), v[1], v[0]));
    case Op::MinNum: return unless_nan(v[0], v[1], emit_select(less(v[1], v[0]), v[1], v[0]));
    case Op::Abs: return intrinsic("fabs", v[0]);
    case Op::Sqrt: return intrinsic("sqrt", v[0]);
    case Op::And: return binary("and", v[0], v[1]);
    case Op::Or: return binary("or", v[0], v[1]);
    case Op::Not: return binary("xor", v[0], out.splat({&out, dtype, 1, "-1"}, v[0].width));
    case Op::ShiftLeft: return binary("shl", v[0], v[1]);
    case Op::ShiftRight: return binary("lshr", v[0], v[1]);
    case Op::Eq: return compare({"oeq", "eq", "eq"}, v[0], v[1]);
    case Op::Ne: return differs(v[0], v[1]);
    case Op::Lt: return less(v[0], v[1]);
    case Op::Le: return compare({"ole", "sle", "ule"}, v[0], v[1]);
    case Op::Select: return emit_select(v[0], v[1], v[2]);
  }
  unreachable();
}

}  // namespace

Reg emit_select(const Reg& condition, const Reg& a, const Reg& b) {
  return a.writer->emit(a.dtype, a.width, "select {}, {}, {}", condition.typed(), a.typed(), b.typed());
}

Reg emit_conversion(std::string_view instruction, const Reg& x, DType to) {
  Reg result{x.writer, to, x.width, x.name};
  if (result.type() == x.type()) return result;
  return x.writer->emit(to, x.width, "{} {} to {}", instruction, x.typed(), result.type());
}

Regs emit_call(IrWriter& out, const Target& target, const Function& function, const Regs& arguments, int64_t width) {
  Regs values;
  for (const Instruction& instruction : function.instructions) {
    Regs operands;
    if (instruction.op == Op::Param) operands.push_back(arguments[instruction.immediate]);
    for (const int operand : instruction.operands()) operands.push_back(values[operand]);
    if (std::ranges::any_of(operands, [](const Reg& operand) { return operand.width > 1; })) {
      for (Reg& operand : operands) operand = out.splat(operand, width);
    }
    values.push_back(emit_instruction(out, target, instruction, operands));
  }
  Regs results;
  for (const int result : function.results) results.push_back(out.splat(values[result], width));
  return results;
}

}  // namespace tilefold::cpu
