#include "ops/lowering.h"

#include <fmt/format.h>

#include "scalar/float_parts.h"
#include "scalar/promotion.h"

namespace tilefold {
namespace {

/// A number beside halves, as a float32. NumPy rounds it to the half, so that `float16(0.1) - 0.1` is 0. We do too,
/// unless that would make it infinite or zero, as it would the size in `x.sum() / x.size` or an epsilon of 1e-12.
Value beside_halves(Value number, DType half) {
  const Value rounded = cast(cast(number, half), DType::Float32);
  return select((rounded == 0) | (abs(rounded) == kInfinity), cast(number, DType::Float32), rounded);
}

}  // namespace

void Lowering::add(const Operation& operation) { terms_[&operation] = operation.lower(*this); }

void Lowering::define(const Tensor& x, Term term) {
  Terms& terms = terms_[Operation::of(x).get()];
  terms.resize(Operation::of(x)->types().size());
  terms[Operation::index_of(x)] = term;
}

Term Lowering::operator[](const Tensor& x) const { return terms_.at(Operation::of(x).get())[Operation::index_of(x)]; }

std::optional<Term> Lowering::operator[](const std::optional<Tensor>& x) const {
  return x ? std::optional((*this)[*x]) : std::nullopt;
}

Term Lowering::exactly_as(const Tensor& x, DType dtype) const {
  const Term given = (*this)[x];
  const Term converted = graph_.cast(given, compute_dtype(dtype));
  if (is_integer(given.dtype) && is_integer(dtype) && promote(given.dtype, dtype) != dtype) {
    const Term fits = graph_.map({given, converted}, [](const Values& v) {
      return (cast(v[1], v[0].dtype) == v[0]) & ~((v[0] < 0) ^ (v[1] < 0));
    });
    const std::string message = fmt::format("is out of bounds for {}", name_of(dtype));
    graph_.require(x.is_known() ? Requirement{fits, message, given} : Requirement{fits, "an element " + message});
  }
  return converted;
}

Term Lowering::promoted(const Tensor& x, DType dtype) const {
  const Term given = (*this)[x];
  if (!x.is_weak()) return graph_.cast(given, compute_dtype(dtype));
  if (is_half(dtype)) return graph_.map({given}, [&](const Values& v) { return beside_halves(v[0], dtype); });
  return exactly_as(x, dtype);
}

Term Lowering::integer(const Tensor& x) const {
  return graph_.map({(*this)[x]}, [](const Values& v) {
    return cast(v[0].dtype == DType::UInt64 ? at_most(v[0], kLargestIndex) : v[0], DType::Int64);
  });
}

std::optional<Term> Lowering::integer(const std::optional<Tensor>& x) const {
  return x ? std::optional(integer(*x)) : std::nullopt;
}

Term Lowering::bounded(const Tensor& x, std::string_view name, Term min, Term max, std::string_view expected) const {
  const Term value = integer(x);
  graph_.require({graph_.map({min, value, max}, [](const Values& v) { return (v[0] <= v[1]) & (v[1] <= v[2]); }),
                  fmt::format("is given as {}; expected {}", name, expected), value});
  return value;
}

}  // namespace tilefold
