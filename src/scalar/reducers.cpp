#include "scalar/reducers.h"

#include <cmath>
#include <functional>
#include <utility>

#include "scalar/builder.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

using DTypes = std::vector<DType>;

struct Visit {
  Value x;
  Values further;  ///< The other scalars of the element.
  Value step;
  Values carried;
};

struct Visited {
  Value first;
  Value pitch;
  Value steps;
  Values carried;
  Values state;
};

void add_pass(Reducer& reducer, Monoid monoid, const std::function<Values(const Visit&)>& lift,
              const std::function<Values(const Visited&)>& finish) {
  const DTypes carried = reducer.passes.empty() ? DTypes() : reducer.passes.back().finish.result_dtypes();
  Builder lifting;
  const Visit visit{lifting.param(reducer.elements[0]), lifting.params(std::span(reducer.elements).subspan(1)),
                    lifting.param(DType::Int32), lifting.params(carried)};
  Builder finishing;
  const Visited visited{finishing.param(DType::Int64), finishing.param(DType::Int64), finishing.param(DType::Int32),
                        finishing.params(carried), finishing.params(monoid.dtypes())};
  reducer.passes.push_back({lifting.finish(lift(visit)), std::move(monoid), finishing.finish(finish(visited))});
}

void set_single(Reducer& reducer, const std::function<Values(Value x, Value position)>& state) {
  reducer.single =
      build_function(DTypes{reducer.elements[0], DType::Int64}, [&](const Values& v) { return state(v[0], v[1]); });
}

/// One pass that folds in `leaf`, under a tree that folds in `total`.
Reducer widening_reducer(Op op, DType element, DType leaf, DType total) {
  Reducer reducer{std::string(info_of(op).name), {element}, {}, op_monoid(op, total)};
  add_pass(
      reducer, op_monoid(op, leaf), [&](const Visit& v) { return Values{cast(v.x, leaf)}; },
      [&](const Visited& v) { return Values{cast(v.state[0], total)}; });
  set_single(reducer, [&](Value x, Value) { return Values{cast(x, total)}; });
  return reducer;
}

Values element_itself(const Visit& v) { return {v.x}; }

/// Max or Min within a leaf. Its NaN has every bit set, so a processor without masks takes it with an OR.
Monoid leaf_extreme_monoid(Op op, DType dtype) {
  if (!is_float(dtype)) return op_monoid(op, dtype);
  return make_monoid(op_monoid(op, dtype).identity, [&](const Values& a, const Values& b) {
    const Value better = select(op == Op::Max ? b[0] > a[0] : b[0] < a[0], b[0], a[0]);
    return Values{
        bitcast(bits_of(better) | (bits_of(better).like(0) - cast(is_nan(b[0]), bits_of(better).dtype)), dtype)};
  });
}

/// (count, mean, error of that mean, squared deviations), from sums of the deviations from a rough mean.
Values corrected_moments(Value count, Value rough_mean, Value deviations, Value squares) {
  // A true division, unlike a reciprocal, is exact for equal elements, whose variance must be 0.
  const Value error = deviations / at_least(count, 1);
  return {count, rough_mean, error, at_least(squares - error * deviations, 0)};
}

/// Most leaves have one count for all their lanes, which then share the division.
Value rough_mean(Value sum, Value count) { return sum * (count.like(1) / at_least(count, 1)); }

/// An infinity has no deviation from itself.
Values moments_of_one(Value x) { return {x.like(1), x, x.like(0), x - x}; }

/// Of some floats, `x <= bar` fails just for those that are the `largest`, NaN or not. So one comparison finds them.
/// Below minus infinity comes a NaN.
Value bar_below(Value largest) {
  const Value bits =
      bitcast(select(largest == 0, largest.like(-0.0), largest), integer_dtype(true, bytes_of(largest.dtype)));
  const Value before = bitcast(select(largest > 0, bits - 1, bits + 1), largest.dtype);
  return select(is_nan(largest), largest.builder->constant(Number::highest(largest.dtype)), before);
}

/// An *earliness* is as wide as the elements, so that the masks of their comparisons fit it. It is largest for the
/// earliest step, and 0 for none. AVX2 has no maximum of 8-byte integers, so those are the bits of floats.
Monoid earliness_monoid(DType element) {
  if (bytes_of(element) < 8) return op_monoid(Op::Max, integer_dtype(false, bytes_of(element)));
  return {{{DType::Float64, 0}}, larger_monoid(DType::Float64).combine};
}

Value earliness(Value step, DType element) {
  if (bytes_of(element) < 8) return ~cast(step, integer_dtype(false, bytes_of(element)));
  return bitcast(cast(step, DType::UInt64) ^ step.builder->constant({DType::UInt64, 0x40000000000000FF}),
                 DType::Float64);
}

Value step_of(Value earliness) { return cast(~bits_of(earliness) & 0xFF, DType::Int64); }

}  // namespace

Reducer op_reducer(Op op, DType dtype) {
  Reducer reducer = widening_reducer(op, dtype, dtype, dtype);
  if (!is_float(dtype) || (op != Op::Max && op != Op::Min)) return reducer;
  reducer.passes.clear();
  add_pass(reducer, leaf_extreme_monoid(op, dtype), element_itself,
           [](const Visited& v) { return Values{select(is_nan(v.state[0]), v.state[0].like(kNaN), v.state[0])}; });
  return reducer;
}

Reducer integer_sum_reducer(DType element, DType total) {
  static_assert(kMaxLeafSteps < 256, "a leaf's sum takes at most one more byte than its elements");
  const int64_t leaf_bytes = element == DType::Bool ? 1 : std::min<int64_t>(2 * bytes_of(element), 8);
  return widening_reducer(Op::Add, element, integer_dtype(is_signed(element), leaf_bytes), total);
}

Reducer flag_reducer(Op op, int64_t lane_bytes) {
  static_assert(kMaxLeafSteps < 256, "a leaf's count fits in a byte");
  return widening_reducer(op, DType::Bool, integer_dtype(false, lane_bytes),
                          op == Op::Add ? DType::Int64 : DType::UInt8);
}

Reducer moments_reducer(DType dtype, bool is_masked) {
  Reducer reducer{"moments", {dtype}, {}, moments_monoid(dtype)};
  add_pass(
      reducer, op_monoid(Op::Add, dtype, is_masked ? 2 : 1),
      [&](const Visit& v) { return is_masked ? Values{v.x, v.x.like(1)} : Values{v.x}; },
      [&](const Visited& v) {
        const Value count = is_masked ? v.state[1] : cast(v.steps, dtype);
        return Values{count, is_masked ? v.state[0] / at_least(count, 1) : rough_mean(v.state[0], count)};
      });
  // Deviations from the rough mean sum to its error, which corrects both the mean and the squares.
  add_pass(
      reducer, op_monoid(Op::Add, dtype, 2),
      [](const Visit& v) {
        const Value deviation = v.x - v.carried[1];
        return Values{deviation, deviation * deviation};
      },
      [](const Visited& v) { return corrected_moments(v.carried[0], v.carried[1], v.state[0], v.state[1]); });
  set_single(reducer, [](Value x, Value) { return moments_of_one(x); });
  return reducer;
}

Reducer integer_moments_reducer(DType element, bool is_masked) {
  static_assert(kMaxLeafSteps <= 1 << 15, "a leaf's squares of bytes fit in an int32");
  constexpr DType kWide = DType::Float64;
  const DType exact = bytes_of(element) == 1 ? DType::Int32 : kWide;
  Reducer reducer{"integer moments", {element}, {}, moments_monoid(kWide)};
  add_pass(
      reducer, op_monoid(Op::Add, exact, is_masked ? 3 : 2),
      [&](const Visit& v) {
        const Value x = cast(v.x, exact);
        return is_masked ? Values{x, x * x, x.like(1)} : Values{x, x * x};
      },
      [&](const Visited& v) {
        const Value count = cast(is_masked ? v.state[2] : v.steps, kWide);
        const Value sum = cast(v.state[0], kWide);
        // About a whole number, the deviations are exact too.
        const Value mean = apply(Op::Round, {rough_mean(sum, count)});
        const Value deviations = sum - mean * count;
        return corrected_moments(count, mean, deviations, cast(v.state[1], kWide) - mean * (sum + deviations));
      });
  set_single(reducer, [&](Value x, Value) { return moments_of_one(cast(x, kWide)); });
  return reducer;
}

Reducer log_sum_exp_reducer(DType dtype) {
  Reducer reducer{"logsumexp", {dtype}, {}, log_sum_exp_monoid(dtype)};
  add_pass(reducer, larger_monoid(dtype), element_itself, [](const Visited& v) { return v.state; });
  // Terms of 1 are counted apart, or they would swallow the small ones.
  const DType count = integer_dtype(true, bytes_of(dtype));
  add_pass(
      reducer, side_by_side({op_monoid(Op::Add, dtype), op_monoid(Op::Add, count)}),
      [&](const Visit& v) {
        const Value is_largest = v.x == v.carried[0];
        return Values{select(is_largest, v.x.like(0), apply(Op::ExpNonpositive, {v.x - v.carried[0]})),
                      cast(is_largest, count)};
      },
      [&](const Visited& v) {
        return Values{v.carried[0], v.state[0] + cast(cast(v.state[1], DType::Int32) - 1, dtype)};
      });
  set_single(reducer, [](Value x, Value) { return Values{x, select(is_nan(x), x, x.like(0))}; });
  return reducer;
}

Reducer power_sum_reducer() {
  constexpr DType kWide = DType::Float64;
  const auto larger = [](Value a, Value b) { return select(b > a, b, a); };
  const auto term = [](Value key, Value largest, Value p) {
    return select(key == largest, key.like(1), apply(Op::Pow, {key / largest, p}));
  };
  const auto merge = [&](const Values& a, const Values& b) {
    const Value largest = larger(a[0], b[0]);
    const Value p = larger(a[2], b[2]);
    const Value lesser_sum = select(b[0] > a[0], a[1], b[1]);
    const Value lesser =
        select(lesser_sum > 0, lesser_sum * term(select(b[0] > a[0], a[0], b[0]), largest, p), lesser_sum);
    return Values{largest, select(b[0] > a[0], b[1], a[1]) + lesser, p};
  };
  const Number lowest = Number::lowest(kWide);
  Reducer reducer{"power sum", {kWide, kWide}, {}, make_monoid({lowest, {kWide, 0}, lowest}, merge)};
  // A NaN is passed over here, and spoils the sum.
  add_pass(
      reducer,
      make_monoid({lowest, lowest},
                  [&](const Values& a, const Values& b) { return Values{larger(a[0], b[0]), larger(a[1], b[1])}; }),
      [](const Visit& v) { return Values{v.x, v.further[0]}; }, [](const Visited& v) { return v.state; });
  add_pass(
      reducer, op_monoid(Op::Add, kWide), [&](const Visit& v) { return Values{term(v.x, v.carried[0], v.further[0])}; },
      [](const Visited& v) { return Values{v.carried[0], v.state[0], v.carried[1]}; });
  reducer.single = build_function(DTypes{kWide, kWide, DType::Int64}, [](const Values& v) {
    return Values{v[0], select(is_nan(v[0]), v[0], v[0].like(1)), v[1]};
  });
  return reducer;
}

Reducer monoid_reducer(std::string name, const Monoid& monoid) {
  const DTypes state = monoid.dtypes();
  const int64_t size = std::ssize(state);
  const LeafPass pass{
      build_function(concat(state, DTypes{DType::Int32}), [&](const Values& v) { return slice(v, 0, size); }), monoid,
      build_function(concat(LeafPass::place_dtypes(), state),
                     [&](const Values& v) { return slice(v, std::ssize(v) - size, size); })};
  const Function single =
      build_function(concat(state, DTypes{DType::Int64}), [&](const Values& v) { return slice(v, 0, size); });
  return {std::move(name), state, {pass}, monoid, single};
}

Reducer arg_extreme_reducer(Op op, DType dtype) {
  const Number nowhere = Number::highest(DType::Int64);
  const auto merge = [&](const Values& a, const Values& b) {
    Value better = op == Op::Max ? b[0] > a[0] : b[0] < a[0];
    Value tied = a[0] == b[0];
    if (is_float(dtype)) {
      better = better | (is_nan(b[0]) & ~is_nan(a[0]));
      tied = tied | (is_nan(a[0]) & is_nan(b[0]));
    }
    const Value takes_b = better | (tied & (b[1] < a[1]));
    return Values{select(takes_b, b[0], a[0]), select(takes_b, b[1], a[1])};
  };
  Reducer reducer{fmt::format("arg{}", info_of(op).name),
                  {dtype},
                  {},
                  make_monoid({op_monoid(op, dtype).identity[0], nowhere}, merge)};
  add_pass(reducer, leaf_extreme_monoid(op, dtype), element_itself, [&](const Visited& v) {
    if (!is_float(dtype)) return v.state;
    return Values{v.state[0], op == Op::Max ? bar_below(v.state[0]) : -bar_below(-v.state[0])};
  });
  add_pass(
      reducer, earliness_monoid(dtype),
      [&](const Visit& v) {
        const Value bar = v.carried.back();
        const Value own = earliness(v.step, dtype);
        if (!is_float(dtype)) return Values{select(v.x == bar, own, own.like(0))};
        return Values{select(op == Op::Max ? v.x <= bar : v.x >= bar, own.like(0), own)};
      },
      [&](const Visited& v) {
        const Value position = v.first + step_of(v.state[0]) * v.pitch;
        return Values{v.carried[0], select(v.state[0] == 0, v.first.builder->constant(nowhere), position)};
      });
  set_single(reducer, [](Value x, Value position) { return Values{x, position}; });
  return reducer;
}

}  // namespace tilefold
