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
  if (operand.is_weak()) return exactly_as(operand, dtype);
  return Trace::current().graph().cast(Trace::current().term(operand), compute_dtype(dtype));
}

}  // namespace tilefold
