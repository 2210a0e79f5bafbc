#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "scalar/function.h"
#include "scalar/number.h"

namespace tilefold {

class Builder;

/// A scalar under construction. Operators on it add instructions to its Builder.
struct Value {
  /// A constant of this value's dtype.
  Value like(double constant) const;
  /// The value as a number, if it is a constant.
  std::optional<Number> constant() const;

  Builder* builder = nullptr;
  int id = 0;
  DType dtype = DType::Bool;
};
using Values = std::vector<Value>;

/// Builds a Function. It checks types, shares common subexpressions and folds constants as instructions are added, and
/// `finish` removes dead code. For example, with a float32 `x`, `(x + 2) * (x + 2)` becomes
///
///     %0: float32 = param 0
///     %1: float32 = constant 2
///     %2: float32 = add %0, %1
///     %3: float32 = mul %2, %2
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() = default;

  /// Appends parameters.
  Value param(DType dtype);
  Values params(std::span<const DType> dtypes);

  Value constant(Number number);
  /// `given` is the result of a Cast, a Bitcast or a Load.
  Value apply(Op op, std::span<const Value> operands, DType given = DType::Bool);
  /// Inlines a function.
  Values call(const Function& function, std::span<const Value> arguments);
  /// Inlines a function, and returns the value of each of its instructions. An instruction whose index is in
  /// `replacements` is not inlined, and has that value instead.
  Values replay(const Function& function, std::span<const Value> arguments,
                const std::map<int, Value>& replacements = {});

  /// The function that computes `results`, without the instructions that they do not need.
  Function finish(std::span<const Value> results) const;

 private:
  friend struct Value;

  Value add(Instruction instruction);

  Function function_;
  std::map<Instruction, int> ids_;
};

/// The function that `body` computes from parameters of these dtypes.
Function build_function(std::span<const DType> params, const std::function<Values(const Values&)>& body);

/// Takes the index of an instruction that has operands, and the new values of all earlier ones. Gives its new value, or
/// nothing to keep it as it is.
using Rewrite = std::function<std::optional<Value>(size_t at, const Values& values)>;
Function rewritten(const Function& function, const Rewrite& rewrite);

/// How often each instruction is an operand or a result.
std::vector<int> use_counts(const Function& function);

/// Picks the function's results out of the values that `Builder::replay` returned.
Values results_among(const Values& values, const Function& function);

Value apply(Op op, std::initializer_list<Value> operands);
/// Converts between any two dtypes, rounding only once.
Value cast(Value x, DType to);
Value bitcast(Value x, DType to);
/// Constant false for dtypes that have no NaN.
Value is_nan(Value x);

inline Value operator+(Value a, Value b) { return apply(Op::Add, {a, b}); }
inline Value operator-(Value a, Value b) { return apply(Op::Sub, {a, b}); }
inline Value operator*(Value a, Value b) { return apply(Op::Mul, {a, b}); }
inline Value operator/(Value a, Value b) { return apply(Op::Div, {a, b}); }
inline Value operator-(Value x) { return apply(Op::Neg, {x}); }
inline Value operator&(Value a, Value b) { return apply(Op::And, {a, b}); }
inline Value operator|(Value a, Value b) { return apply(Op::Or, {a, b}); }
inline Value operator^(Value a, Value b) { return apply(Op::Xor, {a, b}); }
inline Value operator~(Value x) { return apply(Op::Not, {x}); }
inline Value operator<<(Value x, int bits) { return apply(Op::ShiftLeft, {x, x.like(bits)}); }
inline Value operator>>(Value x, int bits) { return apply(Op::ShiftRight, {x, x.like(bits)}); }
inline Value operator==(Value a, Value b) { return apply(Op::Eq, {a, b}); }
inline Value operator!=(Value a, Value b) { return apply(Op::Ne, {a, b}); }
inline Value operator<(Value a, Value b) { return apply(Op::Lt, {a, b}); }
inline Value operator<=(Value a, Value b) { return apply(Op::Le, {a, b}); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }

// A number on the right takes the dtype of the value on the left.
inline Value operator+(Value a, double b) { return a + a.like(b); }
inline Value operator-(Value a, double b) { return a - a.like(b); }
inline Value operator*(Value a, double b) { return a * a.like(b); }
inline Value operator&(Value a, double b) { return a & a.like(b); }
inline Value operator==(Value a, double b) { return a == a.like(b); }
inline Value operator!=(Value a, double b) { return a != a.like(b); }
inline Value operator<(Value a, double b) { return a < a.like(b); }
inline Value operator>(Value a, double b) { return a > a.like(b); }

inline Value abs(Value x) { return apply(Op::Abs, {x}); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
inline Value fma(Value a, Value b, Value c) { return apply(Op::Fma, {a, b, c}); }
inline Value select(Value condition, Value a, Value b) { return apply(Op::Select, {condition, a, b}); }
/// These clamp `x` on one side. A NaN is passed through.
inline Value at_least(Value x, double floor) { return select(x < floor, x.like(floor), x); }
inline Value at_most(Value x, double ceiling) { return select(x > ceiling, x.like(ceiling), x); }

}  // namespace tilefold
