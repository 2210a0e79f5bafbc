#include "ops/statistics/observations.h"

#include "ops/numbers.h"
#include "ops/statistics/statistics.h"
#include "scalar/float_pairs.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// A float is tested in the dtype that it is wanted in, so that the mask has lanes of the right size.
Value is_present(Value x, DType wanted) {
  return ~is_nan(cast(x, is_float(x.dtype) && is_float(wanted) ? wanted : compute_dtype(x.dtype)));
}

}  // namespace

std::string_view name_of(Summary summary) { return info_of(summary).name; }

Summary summary_named(std::string_view name) { return row_named(kSummaries, name, "summary").key; }

Observations::Observations(Graph& graph, Term x, std::optional<Term> where)
    : graph_(graph),
      x_(x),
      counts_(where ? graph.broadcast(*where, graph.extents(x), "where") : graph.constant({DType::Bool, 1})) {}

Term Observations::ones(DType dtype) const {
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    const Value one = v[0].builder->constant(Number::from_double(dtype, 1));
    return select(is_present(v[0], dtype) & v[1], one, one.like(0));
  });
}

Term Observations::values(Number otherwise) const {
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    return select(is_present(v[0], otherwise.dtype) & v[1], cast(v[0], otherwise.dtype),
                  v[0].builder->constant(otherwise));
  });
}

bool Observations::has_long_digits() const { return is_integer(x_.dtype) && bytes_of(x_.dtype) == 8; }

Term Observations::rests() const {
  const Number nothing = Number::from_double(kWide, -0.0);
  if (!has_long_digits()) return graph_.constant(nothing);
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    return select(v[1], nearest_and_rest(split_integer(v[0])).low, v[0].builder->constant(nothing));
  });
}

void check_ddof(Summary summary, const std::optional<Tensor>& ddof) {
  if (ddof && !info_of(summary).takes_correction()) fail<TypeError>("a {} takes no ddof", name_of(summary));
  check_is_number(ddof, "ddof");
}

Term lowered_ddof(const Lowering& to, const std::optional<Tensor>& ddof) {
  return ddof ? to.graph().cast(to[*ddof], DType::Float64) : to.graph().constant({DType::Float64, 0});
}

}  // namespace tilefold
