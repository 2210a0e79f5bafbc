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
  Div,     ///< Integers round towards zero, and give 0 for a divisor of 0.
  Rem,     ///< The exact remainder of a division that rounds towards zero. Integers give 0 for a divisor of 0.
  Fma,     ///< a * b + c, rounded once.
  Max,     ///< A NaN in either operand gives NaN. If they compare equal, gives the second.
  Min,     ///< Likewise.
  MaxNum,  ///< Gives NaN only if both operands are NaN. If they compare equal, gives the first.
  MinNum,  ///< Likewise.
  Neg,
  Abs,
  Sqrt,
  Floor,
  Ceil,
  Trunc,
  Round,  ///< Ties go to even.
  And,
  Or,
  Xor,
  Not,
  ShiftLeft,   ///< By less than the dtype's width.
  ShiftRight,  ///< Likewise. It is an arithmetic shift for signed dtypes.
  Eq,
  Ne,
  Lt,
  Le,
  Select,
  // The maths functions, which maths.h expands into the operations above.
  Fmod,  ///< The same result as Rem, from an expansion that vectorises.
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Pow,
  Sin,
  Cos,
  Tanh,
  Erf,
  Sigmoid,
  ExpNonpositive,  ///< The same result as Exp in fewer instructions. The operand must not be positive.
  // Stored formats hold the numbers of those above, so new operations go here.
  Gcd,  ///< Of unsigned integers.
  /// Reads memory that the stage does not write. It takes an address and the first and last addresses of the array,
  /// and reads the first for any address outside those, so that no index and no spare lane can stray.
  Load,
};

constexpr bool is_maths(Op op) { return op >= Op::Fmod && op <= Op::ExpNonpositive; }

/// The dtypes that an operation computes on.
enum class Takes : uint8_t { Any, Numbers, Floats, Bits, Integers };

/// How operand dtypes decide the result's.
enum class TypeRule : uint8_t {
  Given,    ///< The instruction states the result's dtype.
  Same,     ///< Operands and result share a dtype.
  Compare,  ///< Operands share a dtype; the result is bool.
  Select,   ///< The first operand is a bool; the others and the result share a dtype.
};

struct OpInfo {
  std::string_view name;
  int arity;
  TypeRule rule;
  Takes takes;
  int64_t cost = 1;  ///< An estimate of its time, where an addition costs 1.
};

/// One row per Op, in its order.
inline constexpr std::array<OpInfo, 49> kOps = {{
    {"param", 0, TypeRule::Given, Takes::Any, 0},
    {"constant", 0, TypeRule::Given, Takes::Any, 0},
    {"cast", 1, TypeRule::Given, Takes::Any},
    {"bitcast", 1, TypeRule::Given, Takes::Any, 0},
    {"add", 2, TypeRule::Same, Takes::Numbers},
    {"sub", 2, TypeRule::Same, Takes::Numbers},
    {"mul", 2, TypeRule::Same, Takes::Numbers},
    {"div", 2, TypeRule::Same, Takes::Numbers, 12},
    {"rem", 2, TypeRule::Same, Takes::Numbers, 40},
    {"fma", 3, TypeRule::Same, Takes::Floats},
    {"max", 2, TypeRule::Same, Takes::Numbers, 2},
    {"min", 2, TypeRule::Same, Takes::Numbers, 2},
    {"maxnum", 2, TypeRule::Same, Takes::Floats, 2},
    {"minnum", 2, TypeRule::Same, Takes::Floats, 2},
    {"neg", 1, TypeRule::Same, Takes::Numbers},
    {"abs", 1, TypeRule::Same, Takes::Floats},
    {"sqrt", 1, TypeRule::Same, Takes::Floats, 16},
    {"floor", 1, TypeRule::Same, Takes::Floats},
    {"ceil", 1, TypeRule::Same, Takes::Floats},
    {"trunc", 1, TypeRule::Same, Takes::Floats},
    {"round", 1, TypeRule::Same, Takes::Floats},
    {"and", 2, TypeRule::Same, Takes::Bits},
    {"or", 2, TypeRule::Same, Takes::Bits},
    {"xor", 2, TypeRule::Same, Takes::Bits},
    {"not", 1, TypeRule::Same, Takes::Bits},
    {"shl", 2, TypeRule::Same, Takes::Integers},
    {"shr", 2, TypeRule::Same, Takes::Integers},
    {"eq", 2, TypeRule::Compare, Takes::Numbers},
    {"ne", 2, TypeRule::Compare, Takes::Numbers},
    {"lt", 2, TypeRule::Compare, Takes::Numbers},
    {"le", 2, TypeRule::Compare, Takes::Numbers},
    {"select", 3, TypeRule::Select, Takes::Any},
    {"fmod", 2, TypeRule::Same, Takes::Floats, 30},
    {"exp", 1, TypeRule::Same, Takes::Floats, 20},
    {"exp2", 1, TypeRule::Same, Takes::Floats, 20},
    {"expm1", 1, TypeRule::Same, Takes::Floats, 24},
    {"log", 1, TypeRule::Same, Takes::Floats, 40},
    {"log2", 1, TypeRule::Same, Takes::Floats, 44},
    {"log10", 1, TypeRule::Same, Takes::Floats, 48},
    {"log1p", 1, TypeRule::Same, Takes::Floats, 56},
    {"pow", 2, TypeRule::Same, Takes::Floats, 140},
    {"sin", 1, TypeRule::Same, Takes::Floats, 40},
    {"cos", 1, TypeRule::Same, Takes::Floats, 40},
    {"tanh", 1, TypeRule::Same, Takes::Floats, 36},
    {"erf", 1, TypeRule::Same, Takes::Floats, 44},
    {"sigmoid", 1, TypeRule::Same, Takes::Floats, 36},
    {"exp_nonpositive", 1, TypeRule::Same, Takes::Floats, 16},
    {"gcd", 2, TypeRule::Same, Takes::Integers, 200},
    {"load", 3, TypeRule::Given, Takes::Any, 10},
}};
static_assert(kOps.size() == static_cast<size_t>(Op::Load) + 1);

constexpr const OpInfo& info_of(Op op) { return kOps[static_cast<size_t>(op)]; }

/// The equivalent of `op` for this dtype: And or Or for bools, and Max or Min in place of MaxNum or MinNum for
/// integers.
Op op_for(Op op, DType dtype);

/// The dtype of the result; `given` is the one the instruction names. Throws if the operands break the rule.
DType result_dtype(Op op, std::span<const DType> operands, DType given);

}  // namespace tilefold
