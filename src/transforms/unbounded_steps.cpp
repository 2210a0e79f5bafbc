#include "transforms/unbounded_steps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "algebra/unbounded.h"
#include "graph/exponents.h"
#include "support/sequence.h"
#include "transforms/graph_copy.h"

namespace tilefold {
namespace {

using Role = RangeStep::Role;

/// What the last step of a statistic gives of its value. The exponent is 0 wherever an ordinary float will do.
Value part_of(const Unbounded& value, const RangeStep& step) {
  const Value plain = rounded(value);
  if (step.role == Role::Value) return plain;
  const Values parts = unpacked({&value, 1});
  const double least = plain.dtype == DType::Float64 ? std::numeric_limits<double>::min() : 0x1p-126;
  const Value is_normal = (abs(plain) > least) & (abs(plain) < HUGE_VAL);
  const Value is_plain = is_normal | (parts[0] == 0) | ~(abs(parts[0]) < HUGE_VAL);
  if (step.role == Role::Significand) return select(is_plain, plain, parts[0]);
  return cast(select(is_plain, parts[1].like(0), parts[1]), exponent_dtype(step.hazard));
}

class Unbounder : public GraphCopy {
 public:
  using GraphCopy::GraphCopy;

  std::optional<Term> statistic(const Node& node, const RangeStep& step) {
    hazard_ = step.hazard;
    const auto has_exponent = [&](Term x) { return is_inner(x) || is_unbounded_state(x); };
    if (std::ranges::none_of(node.operands, has_exponent)) return std::nullopt;
    return new_.map(parts_of(node.operands), [&](const Values& v) { return part_of(result_of(step, v), step); });
  }

 private:
  bool is_inner(Term old) const { return step_of(old_[old]) != nullptr && !step_of(old_[old])->ends_statistic(); }

  bool is_unbounded_state(Term old) const {
    if (old_[old].as<StateNode>() == nullptr) return false;
    const Node& sweep = old_[old_[old].operands[0]];
    const bool is_fold = sweep.as<ReduceNode>() != nullptr;
    // A fold of a recurrence, which totals one piece of an array, multiplies its gains.
    if (hazard_ == Hazard::Product || hazard_ == Hazard::Recurrence) return is_fold;
    return start_of_power_sums(sweep).has_value();
  }

  static Unbounded result_of(const RangeStep& step, const Values& parts) {
    return call_unbounded(*parts[0].builder, step.function, packed(parts, step.function.params))[0];
  }

  /// The values in the copy, laid out as by `unpacked`.
  Terms parts_of(const Terms& old) {
    Terms parts;
    for (const Term& x : old) parts = concat(parts, has_unbounded_form(x.dtype) ? float_parts_of(x) : Terms{at(x)});
    return parts;
  }

  Terms float_parts_of(Term old) {
    const Node& node = old_[old];
    if (is_unbounded_state(old)) return swept_parts(old_[node.operands[0]], node.as<StateNode>()->index);
    const RangeStep* const step = is_inner(old) ? step_of(node) : nullptr;
    if (step != nullptr && step->role == Role::Inner)
      return split(parts_of(node.operands), [&](const Values& v) { return result_of(*step, v); });
    const Terms joined = step != nullptr ? operands_of(node) : Terms{at(old), new_.constant({DType::Int64, 0})};
    return split(joined, [](const Values& v) { return unbounded(v[0], v[1]); });
  }

  Terms swept_parts(Node sweep, int64_t state) {
    const int64_t first = std::ssize(unpacked_dtypes(slice(sweep.state_dtypes(), 0, state)));
    // A scan's operands are all elements and carries, but a fold's mask and labels stay as they are.
    int64_t count = std::ssize(sweep.operands) - 1;
    if (auto* const fold = std::get_if<ReduceNode>(&sweep.kind)) {
      count = std::ssize(fold->reducer.elements);
      fold->reducer = unbounded(fold->reducer);
    } else {
      Scanner& scanner = std::get<ScanNode>(sweep.kind).scanner;
      scanner = unbounded(scanner);
    }
    const Terms plain = operands_of(sweep);
    const Terms operands = concat(Terms{plain[0]}, parts_of(slice(sweep.operands, 1, count)),
                                  slice(plain, 1 + count, std::ssize(plain) - 1 - count));
    return slice(new_.adopt(std::move(sweep), operands), first, 2);
  }

  Terms split(const Terms& operands, const std::function<Unbounded(const Values&)>& body) {
    const auto part = [&](int index) {
      return new_.inlined_map(operands, [&](const Values& v) { return unpacked(std::array{body(v)})[index]; });
    };
    return {part(0), part(1)};
  }

  Hazard hazard_ = Hazard::Sum;  ///< Of the statistic at hand.
};

}  // namespace

Graph with_unbounded_steps(const Graph& graph) {
  Unbounder copy(graph);
  return copy.with([&](const Node& node, const RangeStep& step) { return copy.statistic(node, step); });
}

}  // namespace tilefold
