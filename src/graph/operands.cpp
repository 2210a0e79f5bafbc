#include "graph/operands.h"

#include <fmt/core.h>

#include <algorithm>

#include "scalar/promotion.h"

namespace tilefold {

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

Term operand_as(const Tensor& operand, DType dtype) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const Term given = trace.term(operand);
  const Term converted = graph.cast(given, compute_dtype(dtype));
  if (operand.is_weak() && is_integer(given.dtype) && is_integer(dtype) && dtype != given.dtype) {
    const Term fits = graph.map({given, converted}, [](const Values& v) {
      return (cast(v[1], v[0].dtype) == v[0]) & ~((v[0] < 0) ^ (v[1] < 0));
    });
    graph.require({fits, fmt::format("is out of bounds for {}", name_of(dtype)), given});
  }
  return converted;
}

}  // namespace tilefold
