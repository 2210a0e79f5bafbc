#include "algebra/monoid.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "scalar/float_pairs.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

Number identity_of(Op op, DType dtype) {
  // Negative zero, because adding it changes no value, not even a zero's sign.
  if (op == Op::Add) return Number::from_double(dtype, -0.0);
  if (op == Op::Mul) return Number::from_double(dtype, 1);
  if (op == Op::Max || op == Op::Or) return Number::lowest(dtype);
  if (op == Op::Min || op == Op::And) return Number::highest(dtype);
  if (op == Op::MaxNum || op == Op::MinNum) return Number::from_double(dtype, std::nan(""));
  fail<InternalError>("{} has no identity", info_of(op).name);
}

/// Max and Min test their first operand for NaN. If that is the later state, a minimum and a maximum of the same
/// elements share the test.
bool takes_later_first(Op op) { return op == Op::Max || op == Op::Min; }

/// Chan, Golub and LeVeque's merge. The mean is held in two parts, because for data far from zero the difference of two
/// rounded means would have few correct digits.
Values merge_moments(const Values& a, const Values& b) {
  const Value count = a[0] + b[0];
  const Value share = b[0] / at_least(count, 1);
  const Value origin = select(a[0] == count.like(0), b[1], a[1]);
  const Value gap = (b[1] - origin) + (b[2] - a[2]);
  const Value shift = gap * share;
  const Value mean = origin + shift;
  return {count, mean, ((origin - mean) + shift) + a[2], (a[3] + b[3]) + (shift * a[0]) * gap};
}

}  // namespace

std::optional<Op> single_op_of(const Function& combine) {
  constexpr std::array kMonoidOps = {Op::Add, Op::Mul, Op::Max, Op::Min, Op::MaxNum, Op::MinNum, Op::And, Op::Or};
  const size_t size = combine.results.size();
  if (size == 0) return std::nullopt;
  const Op op = combine.instructions[combine.results[0]].op;
  if (std::ranges::count(kMonoidOps, op) == 0) return std::nullopt;

  const auto is_param = [&](int operand, size_t index) {
    return combine.instructions[operand].op == Op::Param && combine.instructions[operand].immediate == index;
  };
  const size_t earlier = takes_later_first(op) ? 1 : 0;
  for (size_t i = 0; i < size; ++i) {
    const Instruction& merge = combine.instructions[combine.results[i]];
    if (merge.op != op || !is_param(merge.slots[earlier], i) || !is_param(merge.slots[1 - earlier], size + i))
      return std::nullopt;
  }
  return op;
}

void Monoid::verify() const {
  combine.verify();
  if (op != single_op_of(combine)) throw InternalError("combine has been changed since its monoid was constructed");
  const std::vector<DType> state = dtypes_of(identity);
  if (combine.params != concat(state, state) || dtypes() != state)
    fail<InternalError>("combine does not take two states of ({}) to one",
                        comma_separated(state, [](DType dtype) { return name_of(dtype); }));
}

std::string Monoid::to_string() const {
  return fmt::format("identity {}\ncombine {}{}", comma_separated(identity, std::mem_fn(&Number::to_string)),
                     is_commutative ? "" : "in order ", combine.to_string());
}

std::vector<DType> dtypes_of(const std::vector<Number>& numbers) {
  std::vector<DType> dtypes(numbers.size());
  std::ranges::transform(numbers, dtypes.begin(), &Number::dtype);
  return dtypes;
}

Function build_pairwise(const std::vector<DType>& first, const std::vector<DType>& second, const Pairwise& body) {
  return build_function(concat(first, second), [&](const Values& both) {
    return body(slice(both, 0, std::ssize(first)), slice(both, std::ssize(first), std::ssize(second)));
  });
}

Monoid make_monoid(std::vector<Number> identity, const Pairwise& combine) {
  const std::vector<DType> state = dtypes_of(identity);
  return {std::move(identity), build_pairwise(state, state, combine)};
}

Monoid side_by_side(const std::vector<Monoid>& monoids) {
  std::vector<Number> identity;
  for (const Monoid& monoid : monoids) identity = concat(identity, monoid.identity);
  Monoid all = make_monoid(identity, [&](const Values& a, const Values& b) {
    Values merged;
    for (const Monoid& monoid : monoids) {
      const int64_t first = std::ssize(merged);
      const int64_t size = std::ssize(monoid.identity);
      if (size == 0) continue;
      merged = concat(merged, a[0].builder->call(monoid.combine, concat(slice(a, first, size), slice(b, first, size))));
    }
    return merged;
  });
  all.is_commutative = std::ranges::all_of(monoids, &Monoid::is_commutative);
  return all;
}

Monoid op_monoid(Op op, DType dtype, size_t count) {
  return make_monoid(std::vector(count, identity_of(op, dtype)), [&](const Values& a, const Values& b) {
    Values merged;
    for (size_t i = 0; i < count; ++i)
      merged.push_back(takes_later_first(op) ? apply(op, {b[i], a[i]}) : apply(op, {a[i], b[i]}));
    return merged;
  });
}

Monoid larger_monoid(DType dtype) {
  return make_monoid({Number::lowest(dtype)},
                     [](const Values& a, const Values& b) { return Values{select(b[0] > a[0], b[0], a[0])}; });
}

Monoid best_value_monoid(Op op, DType dtype) {
  return make_monoid({identity_of(op, dtype), Number::highest(DType::Int64)}, [&](const Values& a, const Values& b) {
    const Value takes_b = (op == Op::Max ? b[0] > a[0] : b[0] < a[0]) | ((b[0] == a[0]) & (b[1] < a[1]));
    return Values{select(takes_b, b[0], a[0]), select(takes_b, b[1], a[1])};
  });
}

Monoid earliest_value_monoid(Number if_none) {
  return make_monoid({Number::highest(DType::Int64), if_none}, [](const Values& a, const Values& b) {
    return Values{select(b[0] < a[0], b[0], a[0]), select(b[0] < a[0], b[1], a[1])};
  });
}

Monoid log_sum_exp_monoid(DType dtype) {
  const auto merge = [](const Values& a, const Values& b) {
    const Value takes_b = b[0] > a[0];
    // Subtracting two equal infinities would give NaN.
    const Value ratio = select(a[0] == b[0], a[0].like(1), apply(Op::ExpNonpositive, {-abs(a[0] - b[0])}));
    return Values{select(takes_b, b[0], a[0]),
                  fma(select(takes_b, a[1], b[1]) + 1, ratio, select(takes_b, b[1], a[1]))};
  };
  return make_monoid({Number::lowest(dtype), Number::from_double(dtype, -1)}, merge);
}

Monoid compensated_sum_monoid(DType dtype) {
  return make_monoid(op_monoid(Op::Add, dtype, 2).identity, [](const Values& a, const Values& b) {
    const Value sum = a[0] + b[0];
    return Values{sum, (a[1] + b[1]) + sum_error(a[0], b[0], sum)};
  });
}

Monoid moments_monoid(DType dtype) { return make_monoid(std::vector(4, Number{dtype, 0}), merge_moments); }

}  // namespace tilefold
