#include "ops/statistics/quantiles.h"

#include <fmt/format.h>

#include "ops/table.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "scalar/sort_keys.h"
#include "support/fail.h"

namespace tilefold {
namespace {

struct MethodInfo {
  QuantileMethod key;
  std::string_view name;
};

constexpr auto kMethods = std::to_array<MethodInfo>({
    {QuantileMethod::Linear, "linear"},
    {QuantileMethod::InvertedCdf, "inverted_cdf"},
    {QuantileMethod::AveragedInvertedCdf, "averaged_inverted_cdf"},
    {QuantileMethod::ClosestObservation, "closest_observation"},
    {QuantileMethod::InterpolatedInvertedCdf, "interpolated_inverted_cdf"},
    {QuantileMethod::Hazen, "hazen"},
    {QuantileMethod::Weibull, "weibull"},
    {QuantileMethod::MedianUnbiased, "median_unbiased"},
    {QuantileMethod::NormalUnbiased, "normal_unbiased"},
    {QuantileMethod::Lower, "lower"},
    {QuantileMethod::Higher, "higher"},
    {QuantileMethod::Midpoint, "midpoint"},
    {QuantileMethod::Nearest, "nearest"},
});

/// A quantile lies `weight` of the way from the element of one rank to the next. Both are floats.
struct Place {
  Value rank;
  Value weight;
};

Value floor_of(Value x) { return apply(Op::Floor, {x}); }

/// The operations are NumPy's, in its order, since a different rounding could choose another element.
Place unbounded_place(QuantileMethod method, Value n, Value q) {
  using enum QuantileMethod;
  const auto between = [](Value index) { return Place{floor_of(index), index - floor_of(index)}; };
  const auto at = [](Value rank) { return Place{rank, rank.like(0)}; };
  const auto hyndman_fan = [&](double alpha, double beta) {
    return between(n * q + (q * (1 - alpha - beta) + alpha) - 1);
  };
  const Value index = (n - 1) * q;
  const Place inverted = between(n * q - 1);
  switch (method) {
    case Linear: return between(index);
    case InvertedCdf: return at(select(inverted.weight == 0, inverted.rank, inverted.rank + 1));
    case AveragedInvertedCdf: return {inverted.rank, select(inverted.weight == 0, q.like(0.5), q.like(1))};
    case ClosestObservation: {
      const auto [rank, weight] = between(n * q - 1 - 0.5);
      return at(select((weight == 0) & (floor_of(rank * 0.5) != rank * 0.5), rank, rank + 1));
    }
    case InterpolatedInvertedCdf: return hyndman_fan(0, 1);
    case Hazen: return hyndman_fan(0.5, 0.5);
    case Weibull: return hyndman_fan(0, 0);
    case MedianUnbiased: return hyndman_fan(1 / 3.0, 1 / 3.0);
    case NormalUnbiased: return hyndman_fan(3 / 8.0, 3 / 8.0);
    case Lower: return at(floor_of(index));
    case Higher: return at(apply(Op::Ceil, {index}));
    case Midpoint: return {floor_of(index), select(index == floor_of(index), q.like(0), q.like(0.5))};
    case Nearest: return at(apply(Op::Round, {index}));
  }
  unreachable();
}

Value weight_for(QuantileMethod method, Value count, Value q) {
  const Value n = cast(count, q.dtype);
  const auto [rank, weight] = unbounded_place(method, n, q);
  return select((rank < 0) | (rank >= n - 1), weight.like(0), weight);
}

Value rank_for(QuantileMethod method, Value count, Value q) {
  const Value rank = cast(unbounded_place(method, cast(count, q.dtype), q).rank, DType::Int64);
  return at_least(apply(Op::Min, {rank, count - 1}), 0);
}

/// The difference of two integers may not fit their dtype.
Value distance_between(Value lower_key, Value upper_key, DType elements) {
  if (is_float(elements)) return value_of_key(upper_key, elements) - value_of_key(lower_key, elements);
  return cast(upper_key - lower_key, integer_dtype(false, bytes_of(lower_key.dtype)));
}

Value interpolated(Value lower_key, Value upper_key, Value weight, DType elements, DType result) {
  const Value lower = cast(value_of_key(lower_key, elements), result);
  const Value upper = cast(value_of_key(upper_key, elements), result);
  const Value distance = cast(distance_between(lower_key, upper_key, elements), result);
  const Value share = cast(weight, result);
  const Value rest = cast(weight.like(1) - weight, result);
  Value inside = select(weight < 0.5, lower + distance * share, upper - distance * rest);
  // NumPy has NaN beside an infinity, and where the distance overflows.
  if (is_float(elements)) inside = select(distance < kInfinity, inside, lower * rest + upper * share);
  return select(weight == 0, lower, select(weight == 1, upper, inside));
}

/// NaN where there is no element, or where one is NaN.
Term where_defined(Graph& graph, const Neighbours& found, Term value) {
  const Term is_defined = graph.map({found.count, found.has_nan.value_or(graph.constant({DType::Bool, 0}))},
                                    [](const Values& v) { return (v[0] > 0) & ~v[1]; });
  if (is_float(value.dtype))
    return graph.map({is_defined, value}, [](const Values& v) { return select(v[0], v[1], v[1].like(kNaN)); });
  graph.require({is_defined, "no element is left, and an integer has no NaN"});
  return value;
}

Term part_of(Graph& graph, const Variables& given, const Neighbours& found, Term weight) {
  return where_defined(graph, found, graph.map({found.lower, found.upper, weight}, [&](const Values& v) {
    const DType result = compute_dtype(given.result);
    if (given.part == QuantilePart::Weight) return cast(v[2], result);
    // The element after the last is a gap, and has no weight.
    const Value key = given.part == QuantilePart::Lower ? v[0] : select(v[2] == 0, v[0], v[1]);
    return cast(value_of_key(key, compute_dtype(given.x.dtype)), result);
  }));
}

}  // namespace

QuantileMethod quantile_method_named(std::string_view name) { return row_named(kMethods, name, "method").key; }

bool is_discrete(QuantileMethod method) {
  using enum QuantileMethod;
  return method == InvertedCdf || method == ClosestObservation || method == Lower || method == Higher ||
         method == Nearest;
}

std::optional<double> rank_slope_offset(QuantileMethod method) {
  using enum QuantileMethod;
  switch (method) {
    case Linear: return -1;
    case InterpolatedInvertedCdf:
    case Hazen: return 0;
    case Weibull: return 1;
    case MedianUnbiased: return 1 / 3.0;
    case NormalUnbiased: return 1 / 4.0;
    default: return std::nullopt;
  }
}

Term median_over(Domain& over, const Variables& given) {
  Graph& graph = over.graph();
  const Function rank = build_function(std::array{DType::Int64, DType::Int64},
                                       [](const Values& v) { return Values{at_least(v[0] - 1, 0) >> 1}; });
  const Neighbours found = over.neighbours(given.x, rank, graph.constant({DType::Int64, 0}));
  const Term is_odd = graph.map({found.count}, [](const Values& v) { return (v[0] & 1) != 0; });
  if (given.part != QuantilePart::Whole) {
    return part_of(graph, given, found,
                   graph.map({is_odd}, [](const Values& v) { return cast(~v[0], DType::Float32) * 0.5; }));
  }
  return where_defined(graph, found, graph.map({found.lower, found.upper, is_odd}, [&](const Values& v) {
    const auto element = [&](Value key) {
      return cast(value_of_key(key, compute_dtype(given.x.dtype)), compute_dtype(given.result));
    };
    const Value lower = element(v[0]);
    const Value upper = element(v[1]);
    const Value mean = select(abs(lower + upper) < kInfinity, (lower + upper) * 0.5, lower * 0.5 + upper * 0.5);
    // NumPy takes a mean, which is never negative zero.
    return select(v[2], lower, mean) + 0;
  }));
}

Term quantile_over(Domain& over, const Variables& given, int whole) {
  Graph& graph = over.graph();
  const Term q = given.q.value_or(Term());
  const Term is_valid = graph.map({q}, [&](const Values& v) {
    const Value number = cast(v[0], DType::Float64);
    return (number >= number.like(0)) & (number <= number.like(whole));
  });
  graph.require(graph[q].is_host_scalar
                    ? Requirement{is_valid, fmt::format("is given as q; expected 0 to {}", whole), q}
                    : Requirement{is_valid, fmt::format("q has an element that is not between 0 and {}", whole)});
  const Term level = graph.inlined_map({q}, [&](const Values& v) {
    const Value number = cast(v[0], compute_dtype(mean_dtype(v[0].dtype)));
    return whole == 1 ? number : number / number.like(whole);
  });
  const Function rank = build_function(std::array{DType::Int64, level.dtype},
                                       [&](const Values& v) { return Values{rank_for(given.method, v[0], v[1])}; });
  const Neighbours found = over.neighbours(given.x, rank, level);

  const DType elements = compute_dtype(given.x.dtype);
  const DType result = compute_dtype(given.result);
  if (is_discrete(given.method) && given.part == QuantilePart::Whole) {
    return where_defined(graph, found, graph.map({found.lower}, [&](const Values& v) {
      return cast(value_of_key(v[0], elements), result);
    }));
  }
  Dims first_axis = {0};
  while (first_axis.size() < found.lower.rank) first_axis.push_back(IndexingMap::kNone);
  const Term weight = graph.inlined_map({found.count, level.rank == 0 ? level : graph.arrange(level, first_axis)},
                                        [&](const Values& v) { return weight_for(given.method, v[0], v[1]); });
  if (given.part != QuantilePart::Whole) return part_of(graph, given, found, weight);
  return where_defined(graph, found, graph.map({found.lower, found.upper, weight}, [&](const Values& v) {
    return interpolated(v[0], v[1], v[2], elements, result);
  }));
}

}  // namespace tilefold
