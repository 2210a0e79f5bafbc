#include "ops/operands.h"

#include <fmt/core.h>

#include <algorithm>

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

DType common_dtype(const Tensors& operands) {
  DType strong = DType::Bool;
  DType weak = DType::Bool;
  for (const Tensor& operand : operands) {
    DType& common = operand.is_weak() ? weak : strong;
    common = promote(common, operand.dtype());
  }
  const bool has_weak_float =
      std::ranges::any_of(operands, [](const Tensor& t) { return t.is_weak() && is_float(t.dtype()); });
  if (is_float(strong) || (is_integer(strong) && !has_weak_float)) return strong;
  return promote(strong, weak);
}

Term exactly_as(const Tensor& operand, DType dtype) {
  Graph& graph = Trace::current().graph();
  const Term given = Trace::current().term(operand);
  const Term converted = graph.cast(given, compute_dtype(dtype));
  if (is_integer(given.dtype) && is_integer(dtype) && promote(given.dtype, dtype) != dtype) {
    const Term fits = graph.map({given, converted}, [](const Values& v) {
      return (cast(v[1], v[0].dtype) == v[0]) & ~((v[0] < 0) ^ (v[1] < 0));
    });
    const std::string message = fmt::format("is out of bounds for {}", name_of(dtype));
    graph.require(operand.is_known() ? Requirement{fits, message, given} : Requirement{fits, "an element " + message});
  }
  return converted;
}

Term operand_as(const Tensor& operand, DType dtype) {
  Graph& graph = Trace::current().graph();
  const Term given = Trace::current().term(operand);
  if (!operand.is_weak()) return graph.cast(given, compute_dtype(dtype));
  if (is_half(dtype)) return graph.map({given}, [&](const Values& v) { return beside_halves(v[0], dtype); });
  return exactly_as(operand, dtype);
}

Tensor unrounded_as(const Tensor& x, DType dtype) {
  Trace& trace = Trace::current();
  return trace.result(trace.graph().cast(trace.term(x), compute_dtype(dtype)), dtype);
}

}  // namespace tilefold
