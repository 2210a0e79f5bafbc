#include "algebra/reducers.h"

#include <utility>

#include "algebra/passes.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

using DTypes = std::vector<DType>;

/// One pass that folds in `leaf`, under a tree that folds in `total`.
Reducer widening_reducer(Op op, DType element, DType leaf, DType total) {
  Reducer reducer{std::string(info_of(op).name), {element}, {}, op_monoid(op, total)};
  add_pass(
      reducer, op_monoid(op, leaf), [&](const LiftParams& v) { return Values{cast(v.x, leaf)}; },
      [&](const FinishParams& v) { return Values{cast(v.state[0], total)}; });
  set_single(reducer, [&](Value x, Value) { return Values{cast(x, total)}; });
  if (op == Op::Add) reducer.kind = Reducer::Kind::Sum;
  return reducer;
}

}  // namespace

Reducer op_reducer(Op op, DType dtype) {
  return op == Op::Max || op == Op::Min ? extreme_reducer(op, dtype) : widening_reducer(op, dtype, dtype, dtype);
}

Reducer product_sum_reducer(DType dtype) {
  Reducer reducer{"add products", {dtype, dtype}, {}, op_monoid(Op::Add, dtype)};
  add_pass(
      reducer, reducer.monoid, [](const LiftParams& v) { return Values{v.x * v.further[0]}; },
      [](const FinishParams& v) { return v.state; });
  reducer.passes[0].fused_step = build_function(DTypes{dtype, dtype, DType::Int32, dtype},
                                                [](const Values& v) { return Values{fma(v[0], v[1], v[3])}; });
  reducer.single =
      build_function(DTypes{dtype, dtype, DType::Int64}, [](const Values& v) { return Values{v[0] * v[1]}; });
  return reducer;
}

Reducer byte_product_sum_reducer(DType total) {
  static_assert(kMaxLeafSteps * 255 * 255 < 1 << 24, "a leaf's sum is exact in float32");
  const auto as_total = [&](Value sum) { return Values{cast(cast(sum, DType::Int32), total)}; };
  const Reducer floats = product_sum_reducer(DType::Float32);
  Reducer reducer{"add products of bytes", floats.elements, {}, op_monoid(Op::Add, total)};
  add_pass(
      reducer, floats.monoid, [](const LiftParams& v) { return Values{v.x * v.further[0]}; },
      [&](const FinishParams& v) { return as_total(v.state[0]); });
  reducer.passes[0].fused_step = floats.passes[0].fused_step;
  reducer.single = build_function(floats.single.params, [&](const Values& v) { return as_total(v[0] * v[1]); });
  return reducer;
}

Reducer common_bits_reducer(DType element) {
  const DType bits = integer_dtype(false, bytes_of(element));
  Reducer reducer{
      std::string(kCommonBitsName), {element}, {}, side_by_side({op_monoid(Op::And, bits), op_monoid(Op::Or, bits)})};
  add_pass(
      reducer, reducer.monoid, [&](const LiftParams& v) { return Values(2, bitcast(v.x, bits)); },
      [](const FinishParams& v) { return v.state; });
  set_single(reducer, [&](Value x, Value) { return Values(2, bitcast(x, bits)); });
  reducer.needs_chains = false;
  return reducer;
}

Reducer integer_sum_reducer(DType element, DType total) {
  static_assert(kMaxLeafSteps < 256, "a leaf's sum takes at most one more byte than its elements");
  const int64_t leaf_bytes = element == DType::Bool ? 1 : std::min(2 * bytes_of(element), bytes_of(total));
  return widening_reducer(Op::Add, element, integer_dtype(is_signed(element), leaf_bytes), total);
}

Reducer flag_reducer(Op op, int64_t lane_bytes) {
  static_assert(kMaxLeafSteps < 256, "a leaf's count fits in a byte");
  return widening_reducer(op, DType::Bool, integer_dtype(false, lane_bytes),
                          op == Op::Add ? DType::Int64 : DType::UInt8);
}

Reducer log_sum_exp_reducer(DType dtype) {
  Reducer reducer{"logsumexp", {dtype}, {}, log_sum_exp_monoid(dtype)};
  add_pass(reducer, larger_monoid(dtype), element_itself, [](const FinishParams& v) { return v.state; });
  // Terms that equal 1 are counted separately, or small terms would be lost to rounding beside them.
  const DType count = integer_dtype(true, bytes_of(dtype));
  add_pass(
      reducer, side_by_side({op_monoid(Op::Add, dtype), op_monoid(Op::Add, count)}),
      [&](const LiftParams& v) {
        const Value is_largest = v.x == v.carried[0];
        return Values{select(is_largest, v.x.like(0), apply(Op::ExpNonpositive, {v.x - v.carried[0]})),
                      cast(is_largest, count)};
      },
      [&](const FinishParams& v) {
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
  // This pass ignores a NaN, which reaches the result through the sum in the next.
  add_pass(
      reducer,
      make_monoid({lowest, lowest},
                  [&](const Values& a, const Values& b) { return Values{larger(a[0], b[0]), larger(a[1], b[1])}; }),
      [](const LiftParams& v) { return Values{v.x, v.further[0]}; }, [](const FinishParams& v) { return v.state; });
  add_pass(
      reducer, op_monoid(Op::Add, kWide),
      [&](const LiftParams& v) { return Values{term(v.x, v.carried[0], v.further[0])}; },
      [](const FinishParams& v) { return Values{v.carried[0], v.state[0], v.carried[1]}; });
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

}  // namespace tilefold
