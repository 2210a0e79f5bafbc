#include "ops/elementwise.h"

#include <algorithm>

#include "ops/derivatives.h"
#include "ops/elementwise_table.h"
#include "ops/lowering.h"
#include "ops/pullback.h"
#include "scalar/arithmetic.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

DType floating_dtype(const Tensors& operands, DType common) {
  if (is_float(common)) return common;
  DType dtype = DType::Float16;
  for (const Tensor& operand : operands) dtype = promote(dtype, operand.is_weak() ? common : operand.dtype());
  return dtype;
}

/// As in NumPy, a weak integer takes the narrowest float beside an array of exponents.
DType scaled_dtype(const Tensor& x, const Tensor& exponent) {
  if (is_float(exponent.dtype()) || (exponent.dtype() == DType::UInt64 && !exponent.is_weak()))
    fail<TypeError>("ldexp does not take an exponent of {}; expected an integer that int64 holds",
                    name_of(exponent.dtype()));
  if (x.is_weak() && !is_float(x.dtype()) && !exponent.is_weak()) return DType::Float16;
  return floating_dtype({x}, x.dtype());
}

DType working_dtype(const ElementwiseRow& row, const Tensors& operands) {
  const DType common = common_dtype(operands);
  const bool wants_bits = row.rule == Rule::NoFloat || row.rule == Rule::Integer || row.rule == Rule::Shift;
  if (((row.rule == Rule::NoBool || row.rule == Rule::Integer) && common == DType::Bool) ||
      (wants_bits && is_float(common))) {
    fail<TypeError>("{} does not take {}", row.name,
                    comma_separated(operands, [](const Tensor& t) { return name_of(t.dtype()); }));
  }
  switch (row.rule) {
    case Rule::Same:
    case Rule::NoBool:
    case Rule::NoFloat:
    case Rule::Integer:
    case Rule::Compare: return common;
    case Rule::BoolAsInt8:
    case Rule::Shift: return common == DType::Bool ? DType::Int8 : common;
    case Rule::Floating:
    case Rule::Stored: return floating_dtype(operands, common);
    case Rule::Scaling: return scaled_dtype(operands[0], operands[1]);
    case Rule::Double: return DType::Float64;
    case Rule::Quotient: return mean_dtype(common);
    case Rule::Logic: return DType::Bool;
  }
  unreachable();
}

bool are_weak(const Tensors& operands) { return std::ranges::all_of(operands, &Tensor::is_weak); }

struct Ufunc {
  static constexpr std::string_view kName = "elementwise";
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  const ElementwiseRow& row() const { return row_of(function); }

  TensorType infer() const {
    if (std::ssize(operands) != row().arity)
      fail<TypeError>("{} takes {} operands, not {}", row().name, row().arity, operands.size());
    const DType dtype = working_dtype(row(), operands);
    return {row().rule == Rule::Compare ? DType::Bool : row().result.value_or(dtype), common_shape(operands),
            are_weak(operands)};
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const DType dtype = working_dtype(row(), operands);
    Terms terms;
    for (size_t i = 0; i < operands.size(); ++i) terms.push_back(lowered_operand(to, i, dtype));
    if (function == Elementwise::Power && is_signed(dtype)) {
      graph.require({graph.map({terms[1]}, [](const Values& v) { return ~(v[0] < 0); }),
                     "an integer is raised to a negative power"});
    }
    if (const std::optional<Term> squares = squared_length(to, terms, dtype)) return *squares;
    const Term result = graph.map(terms, row().body);
    return is_product(graph[terms.back()]) ? graph.declare_product(result, dtype) : result;
  }

  Term lowered_operand(Lowering& to, size_t index, DType dtype) const {
    const Tensor& operand = operands[index];
    if (row().rule == Rule::Compare) return compared(to, operand, dtype);
    if (row().rule == Rule::Stored) return to.graph().cast(to[operand], dtype);
    // A float holds every exponent that does not overflow or underflow anyway.
    if (row().rule == Rule::Scaling && index == 1) return to.graph().cast(to[operand], compute_dtype(dtype));
    return to.promoted(operand, dtype);
  }

  /// The square of a `hypot` needs no root and no scaling. That is how users write a complex number's power.
  std::optional<Term> squared_length(Lowering& to, const Terms& terms, DType dtype) const {
    const auto* exponent = to.graph()[terms.back()].as<ConstantNode>();
    const bool is_two = function == Elementwise::Power && exponent != nullptr && exponent->value.as_double() == 2;
    const auto* base = dynamic_cast<const OperationOf<Ufunc>*>(Operation::of(operands[0]).get());
    if ((!is_two && function != Elementwise::Square) || base == nullptr || operands[0].is_known() ||
        operands[0].dtype() != dtype || base->definition().function != Elementwise::Hypot)
      return std::nullopt;
    const Tensors& sides = base->definition().operands;
    return to.graph().map({to.promoted(sides[0], dtype), to.promoted(sides[1], dtype)}, [](const Values& v) {
      return select((abs(v[0]) == kInfinity) | (abs(v[1]) == kInfinity), v[0].like(kInfinity),
                    v[0] * v[0] + v[1] * v[1]);
    });
  }

  bool is_product(const Node& last_operand) const {
    if (function != Elementwise::Power) return function == Elementwise::Multiply || function == Elementwise::Square;
    const auto* exponent = last_operand.as<ConstantNode>();
    return exponent != nullptr && numpy::is_multiplied_out(exponent->value.as_double());
  }

  /// Integers are compared as they are. Only a constant that fits is narrowed, which saves widening the array.
  Term compared(Lowering& to, const Tensor& operand, DType common) const {
    if (std::ranges::any_of(operands, is_float, &Tensor::dtype)) return to.promoted(operand, common);
    const Term given = to[operand];
    const auto* fixed = to.graph()[given].as<ConstantNode>();
    const bool fits =
        fixed != nullptr && is_integer(common) && fixed->value.cast(common).to_string() == fixed->value.to_string();
    return fits ? to.graph().cast(given, common) : given;
  }

  void pull_back(Pullback& back) const {
    Tensors values;
    for (const Tensor& operand : operands) values.push_back(back.working(operand));
    const bool broadcasts = std::ranges::count_if(operands, [](const Tensor& x) { return x.rank() > 0; }) > 1;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!back.wants(operands[i])) continue;
      const std::optional<Tensor> gradient =
          chained_derivative({function, values, back.result(), back.cotangent(), is_clipping}, i);
      if (!gradient) continue;
      broadcasts || operands[i].rank() == 0 ? back.add_summed(operands[i], *gradient)
                                            : back.add(operands[i], *gradient);
    }
  }

  Elementwise function = {};
  Tensors operands;
  bool is_clipping = false;  ///< For a maximum or a minimum: at a tie, all of the gradient goes to the first operand.
};

struct Convert {
  static constexpr std::string_view kName = "astype";
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  TensorType infer() const { return {dtype, shape_of(x)}; }
  Term lower(Lowering& to) const { return to.graph().cast(to[x], rounds_halves ? dtype : compute_dtype(dtype)); }
  void pull_back(Pullback& back) const { back.add(x, back.cotangent()); }

  Tensor x;
  DType dtype = DType::Bool;
  bool rounds_halves = true;
};

struct Where {
  static constexpr std::string_view kName = "where";
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  TensorType infer() const {
    const Tensors all = {condition, a, b};
    return {common_dtype({a, b}), common_shape(all), are_weak(all)};
  }
  Term lower(Lowering& to) const {
    const DType dtype = common_dtype({a, b});
    return to.graph().map({to.promoted(condition, DType::Bool), to.promoted(a, dtype), to.promoted(b, dtype)},
                          [](const Values& v) { return select(v[0], v[1], v[2]); });
  }
  void pull_back(Pullback& back) const {
    if (back.wants(a)) back.add_summed(a, where(condition, back.cotangent(), 0));
    if (back.wants(b)) back.add_summed(b, where(condition, 0, back.cotangent()));
  }

  Tensor condition;
  Tensor a;
  Tensor b;
};

/// A weak bound of `clip`, moved into the range of an integer dtype. Beyond that range it would bound nothing.
struct BoundInRange {
  static constexpr std::string_view kName = "bound";
  static constexpr bool kHasNoGradient = true;
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  TensorType infer() const { return {bound.dtype(), shape_of(bound), true}; }
  Term lower(Lowering& to) const {
    const Term end = to.graph().constant(is_lower ? Number::lowest(dtype) : Number::highest(dtype));
    return to.graph().map({to[bound], end}, [&](const Values& v) {
      const Value is_beyond = is_lower ? numpy::compare(Op::Lt, v[0], v[1]) : numpy::compare(Op::Lt, v[1], v[0]);
      return select(is_beyond, cast(v[1], v[0].dtype), v[0]);
    });
  }

  Tensor bound;
  DType dtype = DType::Bool;
  bool is_lower = false;
};

struct ExpOfNonpositive {
  static constexpr std::string_view kName = "exp of nonpositive";

  TensorType infer() const { return {x.dtype(), shape_of(x)}; }
  Term lower(Lowering& to) const {
    return to.graph().map({to.promoted(x, x.dtype())},
                          [](const Values& v) { return apply(Op::ExpNonpositive, {v[0]}); });
  }
  void pull_back(Pullback& back) const { back.add(x, back.cotangent() * back.result()); }

  Tensor x;
};

Tensor within_range(const Tensor& bound, DType dtype, bool is_lower) {
  if (!bound.is_weak() || !is_integer(bound.dtype()) || !is_integer(dtype)) return bound;
  return record(BoundInRange{bound, dtype, is_lower});
}

}  // namespace

DType common_dtype(const Tensors& operands) {
  DType strong = DType::Bool;
  DType weak = DType::Bool;
  for (const Tensor& operand : operands) {
    DType& common = operand.is_weak() ? weak : strong;
    common = promote(common, operand.dtype());
  }
  const bool has_weak_float =
      std::ranges::any_of(operands, [](const Tensor& t) { return t.is_weak() && is_float(t.dtype()); });
  if (is_float(strong) || (is_integer(strong) && !has_weak_float)) return strong;
  return promote(strong, weak);
}

int64_t common_rank(const Tensors& operands) { return std::ranges::max(operands, {}, &Tensor::rank).rank(); }

Dims common_shape(const Tensors& operands) {
  Dims shape;
  for (const Tensor& operand : operands) shape = broadcast_shapes(shape, shape_of(operand));
  return shape;
}

Tensor apply(Elementwise function, const Tensors& operands) { return record(Ufunc{function, operands}); }

Tensor astype(const Tensor& x, DType dtype) { return record(Convert{x, dtype}); }

Tensor unrounded_as(const Tensor& x, DType dtype) { return record(Convert{x, dtype, false}); }

Tensor exp_of_nonpositive(const Tensor& x) { return record(ExpOfNonpositive{x}); }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) { return record(Where{condition, a, b}); }

Tensor clip(const Tensor& x, const std::optional<Tensor>& least, const std::optional<Tensor>& most) {
  const Tensor raised =
      least ? record(Ufunc{Elementwise::Maximum, {x, within_range(*least, x.dtype(), true)}, true}) : x;
  return most ? record(Ufunc{Elementwise::Minimum, {raised, within_range(*most, raised.dtype(), false)}, true})
              : raised;
}

}  // namespace tilefold
