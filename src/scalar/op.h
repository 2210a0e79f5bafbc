#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "tilefold/dtype.h"

namespace tilefold {

/// The scalar operations. Integer arithmetic wraps; float arithmetic is IEEE's, never reassociated or contracted.
enum class Op : uint8_t {
  Param,
  Constant,
  Cast,     ///< As Number::cast.
  Bitcast,  ///< Between dtypes of one size.
  Add,
  Sub,
  Mul,
  Div,
  Max,     ///< A NaN in either operand gives NaN. Of two equals, the second.
  Min,     ///< Likewise.
  MaxNum,  ///< Gives NaN only if both operands are NaN. Of two equals, the first.
  MinNum,  ///< Likewise.
  Abs,
  Sqrt,
  And,
  Or,
  Not,
  ShiftLeft,   ///< By less than the dtype's width.
  ShiftRight,  ///< Likewise.
  Eq,
  Ne,
  Lt,
  Le,
  Select,
};

/// The dtypes that an operation computes on.
enum class Takes : uint8_t { Any, Numbers, Floats, Bits, Unsigned };

/// How operand dtypes decide the result's.
enum class TypeRule : uint8_t {
  Given,    ///< The instruction names it.
  Same,     ///< Operands and result share a dtype.
  Compare,  ///< Operands share a dtype; the result is bool.
  Select,   ///< A bool, then as Same.
};

struct OpInfo {
  std::string_view name;
  int arity;
  TypeRule rule;
  Takes takes;
};

/// One row per Op, in its order.
inline constexpr std::array<OpInfo, 24> kOps = {{
    {"param", 0, TypeRule::Given, Takes::Any},    {"constant", 0, TypeRule::Given, Takes::Any},
    {"cast", 1, TypeRule::Given, Takes::Any},     {"bitcast", 1, TypeRule::Given, Takes::Any},
    {"add", 2, TypeRule::Same, Takes::Numbers},   {"sub", 2, TypeRule::Same, Takes::Numbers},
    {"mul", 2, TypeRule::Same, Takes::Numbers},   {"div", 2, TypeRule::Same, Takes::Floats},
    {"max", 2, TypeRule::Same, Takes::Numbers},   {"min", 2, TypeRule::Same, Takes::Numbers},
    {"maxnum", 2, TypeRule::Same, Takes::Floats}, {"minnum", 2, TypeRule::Same, Takes::Floats},
    {"abs", 1, TypeRule::Same, Takes::Floats},    {"sqrt", 1, TypeRule::Same, Takes::Floats},
    {"and", 2, TypeRule::Same, Takes::Bits},      {"or", 2, TypeRule::Same, Takes::Bits},
    {"not", 1, TypeRule::Same, Takes::Bits},      {"shl", 2, TypeRule::Same, Takes::Unsigned},
    {"shr", 2, TypeRule::Same, Takes::Unsigned},  {"eq", 2, TypeRule::Compare, Takes::Numbers},
    {"ne", 2, TypeRule::Compare, Takes::Numbers}, {"lt", 2, TypeRule::Compare, Takes::Numbers},
    {"le", 2, TypeRule::Compare, Takes::Numbers}, {"select", 3, TypeRule::Select, Takes::Any},
}};
static_assert(kOps.size() == static_cast<size_t>(Op::Select) + 1);

constexpr const OpInfo& info_of(Op op) { return kOps[static_cast<size_t>(op)]; }

/// The dtype of the result; `given` is the one the instruction names. Throws if the operands break the rule.
DType result_dtype(Op op, std::span<const DType> operands, DType given);

}  // namespace tilefold
