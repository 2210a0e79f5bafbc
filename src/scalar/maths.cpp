#include "scalar/maths.h"

#include <atomic>
#include <memory>

#include "scalar/exponentials.h"
#include "scalar/float_parts.h"
#include "scalar/trigonometry.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// Exact as long as the dtype can hold the integer quotient. Rounding can only make that quotient too large by one.
Values usual_fmod(Value x, Value y) {
  const Value a = abs(x);
  const Value b = abs(y);
  const Value quotient = apply(Op::Trunc, {a / b});
  const Value rest = fma(-quotient, b, a);
  const Value is_usual = (quotient < std::ldexp(1, fraction_bits(x.dtype))) & (b < kInfinity);
  return {copy_sign(select(rest < 0, rest + b, rest), x), ~is_usual & ~is_nan(x)};
}

/// Long division. Each step subtracts a multiple of the divisor, scaled to 21 bits below the current remainder.
Value fmod_in_32_bits(Value x, Value y) {
  constexpr int kSteps = 14;
  constexpr double kMinNormal = 0x1p-126;
  const Value b = abs(y);
  const Value fraction = bits_of(select(b < kMinNormal, b * 0x1p24, b)) & 0x007FFFFF;
  Value rest = abs(x);
  for (int step = 0; step < kSteps; ++step) {
    const Value scaled = bitcast((bits_of(rest) & 0x7F800000) | fraction, x.dtype) * 0x1p-21;
    rest = usual_fmod(rest, select((scaled > b) & (rest >= x.like(kMinNormal)) & (b > 0), scaled, b))[0];
  }
  return select((b == kInfinity) & (abs(x) < kInfinity), x, copy_sign(rest, x));
}

Expansion expand(Op op, DType dtype) {
  const std::vector<DType> params(info_of(op).arity, dtype);
  const auto of_one = [&](Value (*function)(Value)) {
    return Expansion{build_function(params, [&](const Values& v) { return Values{function(v[0])}; })};
  };
  if (op == Op::Fmod) {
    return {build_function(params, [](const Values& v) { return usual_fmod(v[0], v[1]); }),
            build_function(params, [](const Values& v) { return Values{apply(Op::Rem, {v[0], v[1]})}; })};
  }
  if (op == Op::Sin || op == Op::Cos) {
    const int quarters = op == Op::Cos ? 1 : 0;
    return {build_function(params, [&](const Values& v) { return maths::sin_of_moderate(v[0], quarters); }),
            build_function(params, [&](const Values& v) { return Values{maths::sin_of_huge(v[0], quarters)}; })};
  }
  if (op == Op::Pow) return {build_function(params, [](const Values& v) { return Values{maths::pow(v[0], v[1])}; })};
  for (const auto& [known, function] : {std::pair(Op::Exp, &maths::exp),
                                        {Op::ExpNonpositive, maths::exp_nonpositive},
                                        {Op::Exp2, maths::exp2},
                                        {Op::Expm1, maths::expm1},
                                        {Op::Log, maths::log},
                                        {Op::Log2, maths::log2},
                                        {Op::Log10, maths::log10},
                                        {Op::Log1p, maths::log1p},
                                        {Op::Tanh, maths::tanh},
                                        {Op::Erf, maths::erf},
                                        {Op::Sigmoid, maths::sigmoid}}) {
    if (op == known) return of_one(function);
  }
  fail<InternalError>("{} is no maths function", info_of(op).name);
}

}  // namespace

Function expansion_in_32_bits(Op op) {
  return build_function(std::vector(info_of(op).arity, DType::Float32), [&](const Values& v) -> Values {
    if (op == Op::Fmod) return {fmod_in_32_bits(v[0], v[1])};
    if (op == Op::Pow) return {maths::pow_in_own_dtype(v[0], v[1])};
    if (op == Op::Tanh) return {maths::tanh_by_exp_instruction(v[0])};
    if (op == Op::Erf) return {maths::erf_by_exp_instruction(v[0])};
    if (op == Op::Sigmoid) return {maths::sigmoid_by_exp_instruction(v[0])};
    Values usual = v[0].builder->call(expansion_of(op, DType::Float32).usual, v);
    if (op != Op::Sin && op != Op::Cos) return usual;
    return {select(usual[1], maths::sin_of_huge_in_32_bits(v[0], op == Op::Cos ? 1 : 0), usual[0])};
  });
}

const Expansion& expansion_of(Op op, DType dtype) {
  // The cache is lock-free, because a child process could inherit a lock that was held during `fork`.
  static constinit std::array<std::atomic<const Expansion*>, 2 * kOps.size()> known = {};
  std::atomic<const Expansion*>& slot = known[2 * static_cast<size_t>(op) + (dtype == DType::Float64 ? 1 : 0)];
  const Expansion* found = slot;
  if (found != nullptr) return *found;
  auto made = std::make_unique<const Expansion>(expand(op, dtype));
  return slot.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
}

}  // namespace tilefold
