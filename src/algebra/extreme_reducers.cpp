#include <fmt/format.h>

#include <bit>

#include "algebra/passes.h"
#include "algebra/reducers.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"

namespace tilefold {
namespace {

/// Max or Min within a leaf. Its NaN has every bit set, so a processor without mask registers can merge it with an OR.
Monoid leaf_extreme_monoid(Op op, DType dtype) {
  if (!is_float(dtype)) return op_monoid(op, dtype);
  return make_monoid(op_monoid(op, dtype).identity, [&](const Values& a, const Values& b) {
    const Value better = select(op == Op::Max ? b[0] > a[0] : b[0] < a[0], b[0], a[0]);
    const Value nan_bits = -cast(is_nan(b[0]), bits_of(better).dtype);
    return Values{bitcast(bits_of(better) | nan_bits, dtype)};
  });
}

/// A threshold such that `x <= bar` is false exactly for the elements that equal `largest`, even if that is NaN, so one
/// comparison finds them. It is normally the next float down; if `largest` is minus infinity, it is a NaN.
Value bar_below(Value largest) {
  const Value bits =
      bitcast(select(largest == 0, largest.like(-0.0), largest), integer_dtype(true, bytes_of(largest.dtype)));
  const Value before = bitcast(select(largest > 0, bits - 1, bits + 1), largest.dtype);
  return select(is_nan(largest), largest.builder->constant(Number::highest(largest.dtype)), before);
}

constexpr uint64_t kStepBits = 0xFF;
static_assert(kMaxLeafSteps <= kStepBits);

/// An *earliness* encodes a step within a leaf so that a maximum finds the first match: it is largest for the earliest
/// step, and 0 for no match. It is as wide as the elements, so that the masks of their comparisons fit it. AVX2 has no
/// maximum of 8-byte integers, so at that width it is held as the bits of a float.
Monoid earliness_monoid(DType element) {
  if (bytes_of(element) < 8) return op_monoid(Op::Max, integer_dtype(false, bytes_of(element)));
  return {{{DType::Float64, 0}}, larger_monoid(DType::Float64).combine};
}

Value earliness(Value step, DType element) {
  if (bytes_of(element) < 8) return ~cast(step, integer_dtype(false, bytes_of(element)));
  const Value earliest = step.builder->constant({DType::UInt64, std::bit_cast<uint64_t>(2.0) | kStepBits});
  return bitcast(cast(step, DType::UInt64) ^ earliest, DType::Float64);
}

Value step_of(Value earliness) { return cast(~bits_of(earliness) & kStepBits, DType::Int64); }

/// The state is a value and its position. Of equal values, and of NaNs, the one with the lower position wins.
Monoid first_extreme_monoid(Op op, DType dtype, Number no_position) {
  return make_monoid({op_monoid(op, dtype).identity[0], no_position}, [&](const Values& a, const Values& b) {
    Value better = op == Op::Max ? b[0] > a[0] : b[0] < a[0];
    Value tied = a[0] == b[0];
    if (is_float(dtype)) {
      better = better | (is_nan(b[0]) & ~is_nan(a[0]));
      tied = tied | (is_nan(a[0]) & is_nan(b[0]));
    }
    const Value takes_b = better | (tied & (b[1] < a[1]));
    return Values{select(takes_b, b[0], a[0]), select(takes_b, b[1], a[1])};
  });
}

}  // namespace

Reducer extreme_reducer(Op op, DType dtype) {
  Reducer reducer{std::string(info_of(op).name), {dtype}, {}, op_monoid(op, dtype)};
  add_pass(reducer, leaf_extreme_monoid(op, dtype), element_itself, [&](const FinishParams& v) {
    return is_float(dtype) ? Values{select(is_nan(v.state[0]), v.state[0].like(kNaN), v.state[0])} : v.state;
  });
  set_single(reducer, [](Value x, Value) { return Values{x}; });
  return reducer;
}

void use_own_extremes(Reducer& reducer) {
  for (LeafPass& pass : reducer.passes) {
    const DType dtype = pass.monoid.identity[0].dtype;
    for (const Op op : {Op::Max, Op::Min}) {
      if (pass.monoid.combine == leaf_extreme_monoid(op, dtype).combine) pass.monoid = op_monoid(op, dtype);
    }
  }
}

Reducer arg_extreme_reducer(Op op, DType dtype) {
  const Number nowhere = Number::highest(DType::Int64);
  Reducer reducer{fmt::format("arg{}", info_of(op).name), {dtype}, {}, first_extreme_monoid(op, dtype, nowhere)};
  reducer.kind = op == Op::Max ? Reducer::Kind::ArgMax : Reducer::Kind::ArgMin;
  add_pass(reducer, leaf_extreme_monoid(op, dtype), element_itself, [&](const FinishParams& v) {
    if (!is_float(dtype)) return v.state;
    return Values{v.state[0], op == Op::Max ? bar_below(v.state[0]) : -bar_below(-v.state[0])};
  });
  add_pass(
      reducer, earliness_monoid(dtype),
      [&](const LiftParams& v) {
        const Value bar = v.carried.back();
        const Value own = earliness(v.step, dtype);
        if (!is_float(dtype)) return Values{select(v.x == bar, own, own.like(0))};
        return Values{select(op == Op::Max ? v.x <= bar : v.x >= bar, own.like(0), own)};
      },
      [&](const FinishParams& v) {
        const Value position = v.first + step_of(v.state[0]) * v.pitch;
        return Values{v.carried[0], select(v.state[0] == 0, v.first.builder->constant(nowhere), position)};
      });
  set_single(reducer, [](Value x, Value position) { return Values{x, position}; });
  return reducer;
}

Reducer one_pass_arg_extreme_reducer(Op op, DType dtype) {
  static_assert(kMaxLeafSteps <= 128, "a step fits in an int8");
  const DType bits = integer_dtype(true, bytes_of(dtype));
  Reducer reducer = arg_extreme_reducer(op, dtype);
  const Number nowhere = reducer.monoid.identity[1];
  reducer.passes.clear();
  // If no element beats the identity then all equal it, and step 0 is the first of them.
  add_pass(
      reducer, first_extreme_monoid(op, dtype, {bits, 0}),
      [&](const LiftParams& v) { return Values{v.x, cast(v.step, bits)}; },
      [&](const FinishParams& v) {
        const Value step = cast(bitcast(v.state[1], integer_dtype(false, bytes_of(bits))), DType::Int64);
        return Values{v.state[0], select(v.steps == 0, v.first.builder->constant(nowhere), v.first + step * v.pitch)};
      });
  // The bits of the best value change only at a better element, or at the first NaN.
  reducer.passes[0].fused_step = build_function(std::array{dtype, DType::Int32, dtype, bits}, [&](const Values& v) {
    const Value best = v[0].builder->call(leaf_extreme_monoid(op, dtype).combine, Values{v[2], v[0]})[0];
    return Values{best, select(bitcast(best, bits) == bitcast(v[2], bits), v[3], cast(v[1], bits))};
  });
  return reducer;
}

}  // namespace tilefold
