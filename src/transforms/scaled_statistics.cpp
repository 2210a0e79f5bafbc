#include "transforms/scaled_statistics.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "algebra/unbounded.h"
#include "support/sequence.h"

// A value's *degree* says how it grows with the elements: 0 for a count, 1 for a sum or a mean, 2 for squares.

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
    if (op == Op::Mul || op == Op::Div) degree = x[0].degree + (op == Op::Mul ? x[1].degree : -x[1].degree);
    Values operands;
    for (const Graded& operand : x)
      operands.push_back(op == Op::Mul || op == Op::Div ? operand.value : matched(operand, degree));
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
    const Value takes_down = ~is_finite(checked) & is_finite(v[count + last]);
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

  const RangeStep& step;
  std::vector<int> degrees;  ///< By operand.
  bool is_one_sum = false;
};

class Scaler {
 public:
  explicit Scaler(const Graph& graph) : old_(graph), new_(graph.name()) {}

  Graph copy() && {
    for (const Node& node : old_.nodes()) copies_.push_back(copy_of(node));
    for (Requirement requirement : old_.requirements()) {
      requirement.holds = at(requirement.holds);
      if (requirement.culprit) requirement.culprit = at(*requirement.culprit);
      new_.require(std::move(requirement));
    }
    for (const Term& output : old_.outputs()) new_.output(at(output));
    return std::move(new_);
  }

 private:
  Term at(Term old) const { return copies_[old.node][0]; }
  Terms operands_of(const Node& node) const {
    Terms operands;
    for (const Term& operand : node.operands) operands.push_back(at(operand));
    return operands;
  }
  static const RangeStep* step_of(const Node& node) {
    const auto* map = node.as<MapNode>();
    return map != nullptr && map->step ? &*map->step : nullptr;
  }

  Terms copy_of(const Node& node) {
    const Term& result = node.result;
    if (const auto* input = node.as<InputNode>()) return {new_.input(input->name, result.dtype, result.rank)};
    if (node.as<ScalarNode>() != nullptr) return {new_.scalar(result.dtype)};
    if (const auto* state = node.as<StateNode>()) return {copies_[node.operands[0].node][state->index]};
    if (const std::optional<Term> statistic = scaled_statistic(node)) {
      rewritten_.insert(result.node);
      return {*statistic};
    }
    Node copy = node;
    // What corrects for an exponent is no longer idle.
    auto* const map = std::get_if<MapNode>(&copy.kind);
    if (map != nullptr && map->neutral && !map->step && rewritten_.contains(node.operands[0].node))
      map->neutral.reset();
    return new_.adopt(std::move(copy), operands_of(node));
  }

  std::optional<Term> scaled_statistic(const Node& node) {
    const RangeStep* const step = step_of(node);
    if (step == nullptr || !step->ends_statistic() || (step->hazard != Hazard::Sum && step->hazard != Hazard::Squares))
      return std::nullopt;
    const DType dtype = step->function.result_dtypes()[0];
    ScaledStep scaled{*step};
    bool has_moments = false;
    for (const Term& operand : node.operands) {
      scaled.degrees.push_back(operand.dtype == dtype ? degree_of(old_[operand], step->hazard) : 0);
      has_moments = has_moments || (scaled.degrees.back() > 0 && is_moments(old_[old_[operand].operands[0]]));
    }
    const bool is_plain_sum = step->role == RangeStep::Role::Value && step->hazard == Hazard::Sum && !has_moments &&
                              !step->function.uses(Op::Div);
    if (std::ranges::max(scaled.degrees) == 0 || is_plain_sum) return std::nullopt;
    scaled.is_one_sum = has_moments || step->hazard == Hazard::Sum || node.operands.size() == 1;

    Terms operands = operands_of(node);
    for (const int shift : {-scaling_of(dtype).shift, scaling_of(dtype).shift}) {
      for (size_t i = 0; i < node.operands.size() && (shift < 0 || scaled.has_squares()); ++i)
        operands.push_back(scaled.degrees[i] > 0 ? scaled_state(old_[node.operands[i]], scaled.degrees[i], shift)
                                                 : operands[i]);
    }
    return new_.map(operands, scaled);
  }

  static bool is_moments(const Node& sweep) {
    const Monoid& monoid = sweep.as<ReduceNode>()->reducer.monoid;
    return is_float(monoid.dtypes()[0]) && monoid.combine == moments_monoid(monoid.dtypes()[0]).combine;
  }
  static int degree_among_moments(int64_t index) { return std::array{0, 1, 1, 2}.at(index); }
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
    const auto* reduce = sweep.as<ReduceNode>();
    if (reduce == nullptr || reduce->group_count) return 0;
    if (is_moments(sweep)) return degree_among_moments(state->index);
    if (reduce->reducer.monoid.op != Op::Add || reduce->reducer.elements != std::vector{node.result.dtype}) return 0;
    const Node& element = old_[sweep.operands[1]];
    const bool is_joined = step_of(element) != nullptr && step_of(element)->role == RangeStep::Role::Join;
    return is_square(element) || (is_joined && hazard == Hazard::Squares) ? 2 : 1;
  }

  /// The state that the sweep would have if the data were times 2^shift.
  Term scaled_state(const Node& state, int degree, int shift) {
    const Node& sweep = old_[state.operands[0]];
    // A sum loses nothing to underflow, so it can be scaled up afterwards.
    if (shift > 0 && degree == 1 && !is_moments(sweep)) return scaled_value(state.result, degree, shift);
    const int64_t elements = std::ssize(sweep.as<ReduceNode>()->reducer.elements);
    Terms operands = operands_of(sweep);
    for (int64_t i = 0; i < elements; ++i) {
      const int own = elements > 1 ? degree_among_moments(i) : 1;
      operands[1 + i] = scaled_element(sweep.operands[1 + i], is_moments(sweep) ? own : degree, shift);
    }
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

  const Graph& old_;
  Graph new_;
  std::vector<Terms> copies_;  ///< By old node: its result or, for a sweep, its states.
  std::set<int> rewritten_;
};

}  // namespace

Graph with_scaled_statistics(const Graph& graph) {
  const auto spans_the_range = [](const Term& x) { return is_float(x.dtype) && x.dtype != DType::Float16; };
  const auto is_wide_input = [&](const Node& node) {
    return node.as<InputNode>() != nullptr && spans_the_range(node.result);
  };
  const bool is_wide =
      std::ranges::any_of(graph.nodes(), is_wide_input) || std::ranges::any_of(graph.outputs(), spans_the_range);
  return is_wide ? Scaler(graph).copy() : graph;
}

}  // namespace tilefold
