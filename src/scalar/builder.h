#pragma once

#include <functional>
#include <initializer_list>
#include <map>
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

  Builder* builder = nullptr;
  int id = 0;
  DType dtype = DType::Bool;
};
using Values = std::vector<Value>;

/// Builds a Function, checking types and sharing equal instructions as it goes.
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
  /// `given` is the target of a Cast or Bitcast.
  Value apply(Op op, std::span<const Value> operands, DType given = DType::Bool);
  /// Inlines a function.
  Values call(const Function& function, std::span<const Value> arguments);

  /// The function that computes `results`, without the instructions that they do not need.
  Function finish(std::span<const Value> results) const;

 private:
  Value add(const Instruction& instruction);

  Function function_;
  std::map<Instruction, int> ids_;
};

/// The function that `body` computes from parameters of these dtypes.
Function build_function(std::span<const DType> params, const std::function<Values(const Values&)>& body);

Value apply(Op op, std::initializer_list<Value> operands);
/// Any dtype to any other, with a single rounding.
Value cast(Value x, DType to);
Value bitcast(Value x, DType to);
/// Constant false for dtypes that have no NaN.
Value is_nan(Value x);

inline Value operator+(Value a, Value b) { return apply(Op::Add, {a, b}); }
inline Value operator-(Value a, Value b) { return apply(Op::Sub, {a, b}); }
inline Value operator*(Value a, Value b) { return apply(Op::Mul, {a, b}); }
inline Value operator/(Value a, Value b) { return apply(Op::Div, {a, b}); }
inline Value operator&(Value a, Value b) { return apply(Op::And, {a, b}); }
inline Value operator|(Value a, Value b) { return apply(Op::Or, {a, b}); }
inline Value operator~(Value x) { return apply(Op::Not, {x}); }
inline Value operator<<(Value x, int bits) { return apply(Op::ShiftLeft, {x, x.like(bits)}); }
inline Value operator>>(Value x, int bits) { return apply(Op::ShiftRight, {x, x.like(bits)}); }
inline Value operator==(Value a, Value b) { return apply(Op::Eq, {a, b}); }
inline Value operator!=(Value a, Value b) { return apply(Op::Ne, {a, b}); }
inline Value operator<(Value a, Value b) { return apply(Op::Lt, {a, b}); }
inline Value operator<=(Value a, Value b) { return apply(Op::Le, {a, b}); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
inline Value abs(Value x) { return apply(Op::Abs, {x}); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
inline Value select(Value condition, Value a, Value b) { return apply(Op::Select, {condition, a, b}); }
/// `x`, or `floor` where that is larger. A NaN stays.
inline Value at_least(Value x, double floor) { return select(x.like(floor) > x, x.like(floor), x); }

}  // namespace tilefold
