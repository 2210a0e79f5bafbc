#include "graph/reductions.h"

#include <cmath>
#include <limits>

#include "scalar/promotion.h"
#include "scalar/reducers.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// Bools have no arithmetic, but logic does the same job.
Op op_for(Op op, DType dtype) {
  if (dtype != DType::Bool || op == Op::Or) return op;
  return op == Op::Add || op == Op::Max ? Op::Or : Op::And;
}

class ReductionWriter {
 public:
  explicit ReductionWriter(const Signature& signature)
      : signature_(signature),
        info_(info_of(signature.reduction)),
        axes_(signature.axes),
        graph_(std::string(info_.name)),
        x_(graph_.input("x", signature.input, signature.rank, signature.is_input_swapped)) {
    if (signature.where_rank != Signature::kAbsent) keep_only(graph_.input("where", DType::Bool, signature.where_rank));
    if (signature.unless_rank != Signature::kAbsent) {
      const Tensor unless = graph_.input("unless", DType::Bool, signature.unless_rank);
      keep_only(graph_.map({unless}, [](const Values& v) { return ~v[0]; }));
    }
    if (signature.has_initial) initial_ = widened(graph_.input("initial", signature.result, 0));
    if (signature.has_correction) correction_ = graph_.input("correction", DType::Float64, 0);
    if (signature.has_min_count) min_count_ = graph_.input("min_count", DType::Int64, 0);
    // MaxNum and MinNum skip NaN by themselves.
    if (skips_nan() && !info_.is_extreme()) keep_only(graph_.map({x_}, [](const Values& v) { return ~is_nan(v[0]); }));
  }

  Graph finish() && {
    const Tensor stored = graph_.cast(graph_.cast(statistic(), signature_.result), signature_.stored);
    graph_.output({stored, signature_.keepdims ? AxisSet() : axes_, signature_.is_output_swapped});
    return std::move(graph_);
  }

 private:
  Tensor statistic() {
    switch (info_.statistic) {
      case Statistic::Sum: return total(Op::Add);
      case Statistic::Product: return total(Op::Mul);
      case Statistic::Mean: return mean();
      case Statistic::Variance: return variance();
      case Statistic::Deviation: return square_root(variance());
      case Statistic::Min: return extreme(skips_nan() ? Op::MinNum : Op::Min, widened(x_));
      case Statistic::Max: return extreme(skips_nan() ? Op::MaxNum : Op::Max, widened(x_));
      case Statistic::ArgMin: return position_of(Op::Min);
      case Statistic::ArgMax: return position_of(Op::Max);
      case Statistic::Any: return fold(Op::Or, graph_.cast(x_, DType::Bool));
      case Statistic::All: return fold(Op::And, graph_.cast(x_, DType::Bool));
      case Statistic::Count: return count_nonzero();
      case Statistic::Norm: return norm();
    }
    unreachable();
  }

  Tensor total(Op op) {
    Tensor total = op == Op::Add ? sum() : fold(op, elements());
    if (initial_) {
      total = combined(op, *initial_, total);
    } else if (op == Op::Add && is_float(total.dtype)) {
      total = plus_zero(total);
    }
    if (!min_count_) return total;
    const Tensor has_enough = graph_.map({count(), *min_count_}, [](const Values& v) { return v[0] >= v[1]; });
    return defined_only_if(has_enough, total, "fewer than min_count elements are left, and an integer has no NaN");
  }

  Tensor mean() {
    const DType working = is_float(signature_.result) ? compute_dtype(signature_.result) : DType::Float64;
    const Tensor elements = count();
    const Tensor mean = graph_.map({plus_zero(graph_.cast(sum(), working)), graph_.cast(elements, working)},
                                   [](const Values& v) { return v[0] / v[1]; });
    if (!is_float(signature_.result)) {
      graph_.require(graph_.cast(elements, DType::Bool), "no element is left, and an integer has no NaN");
    }
    return mean;
  }

  Tensor variance() {
    const Tensor x = elements();
    const Tensors moments = graph_.reduce(moments_reducer(x.dtype), {x}, mask_, axes_);
    Tensors operands = {moments[0], moments[3]};
    if (correction_) operands.push_back(graph_.cast(*correction_, x.dtype));
    return graph_.map(operands, [&](const Values& v) {
      const Value zero = v[0].like(0);
      const Value freedom = correction_ ? v[0] - v[2] : v[0];
      // With no degree of freedom NumPy's var divides by zero, and its nanvar gives NaN.
      const Value is_defined = skips_nan() ? (v[0] > zero) & (freedom > zero) : v[0] > zero;
      return select(is_defined, (v[1] + zero) / at_least(freedom, 0), v[0].like(kNaN));
    });
  }

  Tensor extreme(Op op, Tensor x) {
    const Tensor extreme = fold(op, x);
    if (initial_) return combined(op, *initial_, extreme);
    if (!mask_ || skips_nan()) return extreme;
    const Tensor has_elements = graph_.cast(fold_flags(Op::Or, *mask_, {}), DType::Bool);
    return defined_only_if(has_elements, extreme, "the mask leaves an output with no element; give `initial`");
  }

  Tensor position_of(Op op) {
    const Tensor x = x_.dtype == DType::Bool ? graph_.cast(x_, DType::UInt8) : widened(x_);
    const Tensor position = graph_.reduce(arg_extreme_reducer(op, x.dtype), {x}, mask_, axes_)[1];
    if (!mask_) return position;
    const Tensor is_found = graph_.map(
        {position}, [](const Values& v) { return v[0] != v[0].builder->constant(Number::highest(DType::Int64)); });
    graph_.require(is_found,
                   skips_nan() ? "an output has only NaN or masked elements" : "an output has only masked elements");
    return position;
  }

  Tensor count_nonzero() { return fold_flags(Op::Add, graph_.cast(x_, DType::Bool), mask_); }

  Tensor norm() {
    const auto of_elements = [&](Value (*function)(Value)) {
      return graph_.map({elements()}, [&](const Values& v) { return function(v[0]); });
    };
    switch (signature_.norm) {
      case Norm::Zero: return count_nonzero();
      case Norm::One: return plus_zero(fold(Op::Add, of_elements(abs)));
      case Norm::Two: return square_root(plus_zero(fold(Op::Add, of_elements([](Value x) { return x * x; }))));
      case Norm::Largest:
        return graph_.map({fold(Op::Max, of_elements(abs))}, [](const Values& v) { return at_least(v[0], 0); });
      case Norm::Smallest: return extreme(Op::Min, of_elements(abs));
    }
    unreachable();
  }

  /// The elements' sum in the dtype that the result is computed in.
  Tensor sum() {
    const DType result = signature_.result;
    const bool adds_integers =
        !is_float(x_.dtype) && (is_integer(result) || (result == DType::Float64 && bytes_of(x_.dtype) < 8));
    if (!adds_integers) return fold(Op::Add, elements());
    // Wrapping a sum to a narrower integer gives what wrapping each element first would.
    return graph_.reduce(integer_sum_reducer(x_.dtype, result), {x_}, mask_, axes_)[0];
  }

  /// How many elements count.
  Tensor count() {
    if (!mask_) return graph_.count(x_, axes_);
    return fold_flags(Op::Add, *mask_, {});
  }

  Tensor defined_only_if(Tensor condition, Tensor value, std::string otherwise) {
    if (is_float(value.dtype)) {
      return graph_.map({condition, value}, [](const Values& v) { return select(v[0], v[1], v[1].like(kNaN)); });
    }
    graph_.require(condition, std::move(otherwise));
    return value;
  }

  void keep_only(Tensor kept) { mask_ = mask_ ? combined(Op::And, *mask_, kept) : kept; }
  bool skips_nan() const { return info_.skips_nan && is_float(x_.dtype); }
  Tensor widened(Tensor x) { return graph_.cast(x, compute_dtype(x.dtype)); }
  Tensor elements() { return widened(graph_.cast(x_, signature_.result)); }

  Tensor fold(Op op, Tensor x) {
    if (x.dtype == DType::Bool) return graph_.cast(fold_flags(op_for(op, x.dtype), x, mask_), DType::Bool);
    return graph_.reduce(op_reducer(op, x.dtype), {x}, mask_, axes_)[0];
  }

  Tensor fold_flags(Op op, Tensor flags, std::optional<Tensor> mask) {
    return graph_.reduce(flag_reducer(op, bytes_of(compute_dtype(x_.dtype))), {flags}, mask, axes_)[0];
  }

  Tensor combined(Op op, Tensor a, Tensor b) {
    return graph_.map({a, b}, [&](const Values& v) { return apply(op_for(op, a.dtype), {v[0], v[1]}); });
  }

  /// NumPy's sums start from positive zero, and ours from negative.
  Tensor plus_zero(Tensor sum) {
    return graph_.map({sum}, [](const Values& v) { return v[0] + v[0].like(0); });
  }

  Tensor square_root(Tensor x) {
    return graph_.map({x}, [](const Values& v) { return sqrt(v[0]); });
  }

  const Signature& signature_;
  const ReductionInfo& info_;
  AxisSet axes_;
  Graph graph_;
  Tensor x_;
  std::optional<Tensor> mask_;
  std::optional<Tensor> initial_;
  std::optional<Tensor> correction_;
  std::optional<Tensor> min_count_;
};

}  // namespace

Graph reduction_graph(const Signature& signature) { return ReductionWriter(signature).finish(); }

}  // namespace tilefold
