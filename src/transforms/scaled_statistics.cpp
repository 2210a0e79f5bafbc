#include "transforms/scaled_statistics.h"

#include <algorithm>
#include <cmath>

#include "algebra/unbounded.h"
#include "support/sequence.h"
#include "transforms/degrees.h"
#include "transforms/graph_copy.h"
#include "transforms/unbounded_steps.h"

namespace tilefold {
namespace {

struct Scaling {
  /// Scaled down by 2 to this power, 2^40 squares of the largest float have a finite sum. Scaled up, the smallest has a
  /// normal square.
  int shift = 0;
  /// Below this a sum of squares may have lost digits to underflow, and the scaled-up one cannot overflow.
  double tiny_squares = 0;
  double smallest_normal = 0;
};

Scaling scaling_of(DType dtype) {
  return dtype == DType::Float64 ? Scaling{568, 0x1p-900, 0x1p-1022} : Scaling{88, 0x1p-90, 0x1p-126};
}

Value is_finite(Value x) { return abs(x) < x.like(HUGE_VAL); }

Value times_power(Value x, Value factor, int degree) {
  for (; degree > 0; --degree) x = x * factor;
  return x;
}

/// Calls a function on arguments that have been multiplied by `scale` as often as their degrees say. What it adds to
/// those or compares them with, such as a norm's `eps`, is scaled to match.
class ScaledCall {
 public:
  ScaledCall(const Function& function, const Values& arguments, const std::vector<int>& degrees, Value scale)
      : scale_(scale) {
    for (const Instruction& instruction : function.instructions) {
      if (instruction.op == Op::Param) {
        values_.push_back({arguments[instruction.immediate], degrees[instruction.immediate]});
      } else if (instruction.op == Op::Constant) {
        values_.push_back({scale.builder->constant({instruction.dtype, instruction.immediate}), 0});
      } else {
        values_.push_back(applied(instruction));
      }
    }
    result_ = values_[function.results[0]];
  }

  Value result() const { return result_.value; }
  int degree() const { return result_.degree; }

 private:
  struct Graded {
    Value value;
    int degree = 0;
  };

  Graded applied(const Instruction& instruction) const {
    std::vector<Graded> x;
    for (const int operand : instruction.operands()) x.push_back(values_[operand]);
    int degree = std::ranges::max(x, {}, &Graded::degree).degree;
    const Op op = instruction.op;
    const bool has_factors = op == Op::Mul || op == Op::Div || op == Op::Fma;
    if (has_factors) degree = x[0].degree + (op == Op::Div ? -x[1].degree : x[1].degree);
    Values operands;
    operands.reserve(x.size());
    for (const Graded& operand : x)
      operands.push_back(has_factors && operands.size() < 2 ? operand.value : matched(operand, degree));
    if (op == Op::Sqrt) degree /= 2;
    return {scale_.builder->apply(op, operands, instruction.dtype), instruction.dtype == DType::Bool ? 0 : degree};
  }

  Value matched(const Graded& x, int degree) const {
    const std::optional<Number> constant = x.value.constant();
    if (x.degree == degree || x.value.dtype != scale_.dtype || (constant && !std::isnormal(constant->as_double())))
      return x.value;
    // A positive `eps` must not vanish, or a row of equal elements would be divided by zero.
    const Value product = times_power(x.value, scale_, degree - x.degree);
    return select((x.value > 0) & (product == 0), product.like(scaling_of(product.dtype).smallest_normal), product);
  }

  Value scale_;
  std::vector<Graded> values_;
  Graded result_;
};

/// The last step of a statistic, on the states of all its scales.
struct ScaledStep {
  /// `v` has the step's operands, then the same from the scaled-down sums, and then from the scaled-up ones.
  Value operator()(const Values& v) const {
    const int64_t count = std::ssize(degrees);
    const int64_t last = std::ranges::max_element(degrees) - degrees.begin();
    // With one sum and nothing else of its kind, that sum tells. Otherwise the plain result does.
    const Value checked = is_one_sum ? v[last] : v[0].builder->call(step.function, slice(v, 0, count)).back();
    const Scaling scaling = scaling_of(checked.dtype);
    const Value takes_down = is_too_large(checked, v[count + last]);
    const Value takes_up = has_squares() ? (abs(checked) < scaling.tiny_squares) & (v[2 * count + last] > 0) &
                                               is_finite(v[2 * count + last])
                                         : takes_down;
    const auto chosen = [&](Value plain, Value down, Value up) {
      return select(takes_down, down, has_squares() ? select(takes_up, up, plain) : plain);
    };
    const auto power = [&](int shift) {
      return chosen(checked.like(1), checked.like(std::ldexp(1, -shift)), checked.like(std::ldexp(1, shift)));
    };
    Values arguments = slice(v, 0, count);
    for (int64_t i = 0; i < count; ++i) {
      if (degrees[i] > 0) arguments[i] = chosen(v[i], v[count + i], v[has_squares() ? 2 * count + i : i]);
    }
    const ScaledCall call(step.function, arguments, degrees, power(scaling.shift));
    if (step.role == RangeStep::Role::Value) return times_power(call.result(), power(-scaling.shift), call.degree());
    if (step.role == RangeStep::Role::Significand) return call.result();
    const auto exponent = [&](int shift) {
      return checked.builder->constant(Number::from_signed(DType::Int32, int64_t{shift} * call.degree()));
    };
    return chosen(exponent(0), exponent(scaling.shift), exponent(-scaling.shift));
  }

  bool has_squares() const { return std::ranges::max(degrees) == 2; }

  Value is_too_large(Value checked, Value scaled_down) const {
    if (!is_total) return ~is_finite(checked) & is_finite(scaled_down);
    // An infinity in the data must not cancel with a sum that has overflowed, so the scaled sum need not be finite.
    if (!has_squares()) return ~is_finite(checked);
    // A window's variance is a difference that is kept from going below 0, which would hide an infinite term.
    const Scaling scaling = scaling_of(checked.dtype);
    return is_finite(scaled_down) & (scaled_down > std::ldexp(1 / scaling.tiny_squares, -2 * scaling.shift));
  }

  const RangeStep& step;
  std::vector<int> degrees;  ///< By operand.
  bool is_one_sum = false;
  bool is_total = false;  ///< It is none of the means, variances and norms over axes.
};

class Scaler : public GraphCopy {
 public:
  Scaler(const Graph& graph, ScaledScope scope) : GraphCopy(graph), scope_(scope) {}

  std::optional<Term> statistic(const Node& node, const RangeStep& step) {
    if (step.hazard == Hazard::Product) return std::nullopt;
    const DType dtype = step.function.result_dtypes()[0];
    ScaledStep scaled{step};
    bool has_moments = false;
    bool may_cancel = false;
    for (const Term& operand : node.operands) {
      scaled.degrees.push_back(operand.dtype == dtype ? degree_of(old_[operand], step.hazard) : 0);
      if (scaled.degrees.back() == 0) continue;
      const Node& sweep = old_[old_[operand].operands[0]];
      has_moments = has_moments || is_moments(sweep);
      may_cancel = may_cancel || step.hazard != Hazard::Sum || !is_never_negative(old_, sweep.operands[1]);
      scaled.is_total = scaled.is_total || sweep.is_series() || sweep.as<ScanNode>() != nullptr;
    }
    const bool is_plain_sum = step.role == RangeStep::Role::Value && step.hazard == Hazard::Sum && !has_moments &&
                              !step.function.uses(Op::Div);
    scaled.is_total = scaled.is_total || is_plain_sum;
    if (std::ranges::max(scaled.degrees) == 0 || (scaled.is_total && scope_ != ScaledScope::All) ||
        (is_plain_sum && !may_cancel && node.operands.size() == 1))
      return std::nullopt;
    scaled.is_one_sum = !scaled.is_total && (has_moments || step.hazard == Hazard::Sum || node.operands.size() == 1);

    Terms operands = operands_of(node);
    for (const int shift : {-scaling_of(dtype).shift, scaling_of(dtype).shift}) {
      for (size_t i = 0; i < node.operands.size() && (shift < 0 || scaled.has_squares()); ++i)
        operands.push_back(scaled.degrees[i] > 0 ? scaled_state(old_[node.operands[i]], scaled.degrees[i], shift)
                                                 : operands[i]);
    }
    return new_.map(operands, scaled);
  }

 private:
  static bool is_moments(const Node& sweep) {
    const std::optional<SweepDegrees> degrees = degrees_of(sweep);
    return degrees && std::ranges::max(degrees->states) == 2;
  }
  static bool is_square(const Node& node) {
    const RangeStep* const step = step_of(node);
    return step != nullptr && step->role == RangeStep::Role::Inner && node.operands.size() == 1 &&
           step->function.uses(Op::Mul);
  }

  /// 0 for anything but a state of a sum or of moments.
  int degree_of(const Node& node, Hazard hazard) const {
    const auto* state = node.as<StateNode>();
    if (state == nullptr || !is_float(node.result.dtype)) return 0;
    const Node& sweep = old_[node.operands[0]];
    const std::optional<SweepDegrees> degrees = degrees_of(sweep);
    if (!degrees) return 0;
    if (is_moments(sweep) || sweep.is_series() || sweep.as<ScanNode>() != nullptr) return degrees->states[state->index];
    const Node& element = old_[sweep.operands[1]];
    const bool is_joined = step_of(element) != nullptr && step_of(element)->role == RangeStep::Role::Join;
    return is_square(element) || (is_joined && hazard == Hazard::Squares) ? 2 : 1;
  }

  /// The state that the sweep would have if the data were times 2^shift.
  Term scaled_state(const Node& state, int degree, int shift) {
    const Node& sweep = old_[state.operands[0]];
    // A sum loses nothing to underflow, so it can be scaled up afterwards.
    if (shift > 0 && degree == 1 && !is_moments(sweep)) return scaled_value(state.result, degree, shift);
    const std::vector<int> degrees = degrees_of(sweep).value_or(SweepDegrees()).operands;
    Terms operands = operands_of(sweep);
    for (size_t i = 0; i < degrees.size(); ++i)
      operands[i] = scaled_element(sweep.operands[i], degrees[i] * (is_moments(sweep) ? 1 : degree), shift);
    return new_.adopt(sweep, std::move(operands))[state.as<StateNode>()->index];
  }

  Term scaled_value(Term old, int degree, int shift) {
    return new_.inlined_map(
        {at(old)}, [&](const Values& v) { return times_power(v[0], v[0].like(std::ldexp(1, shift)), degree); });
  }

  /// The scale goes in before those of the statistic's own steps that may leave the range.
  Term scaled_element(Term old, int degree, int shift) {
    const Node& node = old_[old];
    const RangeStep* const step = step_of(node);
    if (degree == 0) return at(old);
    if (step != nullptr && step->role == RangeStep::Role::Join) {
      return new_.inlined_map(operands_of(node), [&](const Values& v) { return scaled(v[0], v[1] + degree * shift); });
    }
    if (step == nullptr || step->ends_statistic() || (shift > 0 && !is_square(node)))
      return scaled_value(old, degree, shift);
    Terms operands;
    for (const Term& operand : node.operands)
      operands.push_back(scaled_element(operand, is_square(node) ? 1 : degree, shift));
    return new_.adopt(node, std::move(operands))[0];
  }

  ScaledScope scope_;
};

}  // namespace

Graph with_scaled_statistics(const Graph& graph, ScaledScope scope) {
  const auto spans_the_range = [](const Term& x) { return is_float(x.dtype) && x.dtype != DType::Float16; };
  const auto is_wide_input = [&](const Node& node) {
    return node.as<InputNode>() != nullptr && spans_the_range(node.result);
  };
  const bool is_wide =
      std::ranges::any_of(graph.nodes(), is_wide_input) || std::ranges::any_of(graph.outputs(), spans_the_range);
  if (!is_wide && scope == ScaledScope::Moments) return graph;
  const Graph rest = scope == ScaledScope::All ? with_unbounded_steps(graph) : graph;
  Scaler copy(rest, scope);
  return copy.with([&](const Node& node, const RangeStep& step) { return copy.statistic(node, step); });
}

}  // namespace tilefold
