#include "scalar/op.h"

#include <algorithm>

#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

bool accepts(Takes takes, DType dtype) {
  switch (takes) {
    case Takes::Any: return true;
    case Takes::Numbers: return dtype != DType::Bool && !is_half(dtype);
    case Takes::Floats: return is_float(dtype) && !is_half(dtype);
    case Takes::Bits: return !is_float(dtype);
    case Takes::Integers: return is_integer(dtype);
  }
  unreachable();
}

bool converts(Op op, DType from, DType to) {
  if (op == Op::Bitcast) return bytes_of(from) == bytes_of(to) && from != DType::Bool && to != DType::Bool;
  if (is_half(from) || is_half(to)) return from == DType::Float32 || to == DType::Float32;
  return from != to;
}

bool is_well_typed(Op op, std::span<const DType> operands, DType given) {
  const OpInfo& info = info_of(op);
  if (std::ssize(operands) != info.arity) return false;
  if (op == Op::Load) return std::ranges::count(operands, DType::Int64) == info.arity;
  if (info.rule == TypeRule::Given) return operands.empty() || converts(op, operands[0], given);
  if (info.rule == TypeRule::Select) {
    if (operands[0] != DType::Bool) return false;
    operands = operands.subspan(1);
  }
  return accepts(info.takes, operands[0]) && std::ranges::count(operands, operands[0]) == std::ssize(operands);
}

}  // namespace

Op op_for(Op op, DType dtype) {
  if (is_float(dtype)) return op;
  if (op == Op::MaxNum) op = Op::Max;
  if (op == Op::MinNum) op = Op::Min;
  if (dtype != DType::Bool || op == Op::Or) return op;
  return op == Op::Add || op == Op::Max ? Op::Or : Op::And;
}

DType result_dtype(Op op, std::span<const DType> operands, DType given) {
  const OpInfo& info = info_of(op);
  if (!is_well_typed(op, operands, given)) {
    fail<InternalError>("{} does not take ({})", info.name, comma_separated(operands, name_of));
  }
  if (info.rule == TypeRule::Given) return given;
  return info.rule == TypeRule::Compare ? DType::Bool : operands.back();
}

}  // namespace tilefold
