#include "ops/statistics/observations.h"

#include "scalar/float_pairs.h"
#include "scalar/promotion.h"
#include "scalar/sort_keys.h"

namespace tilefold {

Observations::Observations(Graph& graph, Term x, std::optional<Term> where, bool skips_nan)
    : graph_(graph),
      skips_nan_(skips_nan),
      x_(x),
      counts_(where ? graph.broadcast(*where, graph.extents(x), "where") : graph.constant({DType::Bool, 1})) {}

Value Observations::is_present(const Values& v, DType wanted) const {
  if (!skips_nan_) return v[1];
  return ~is_nan(cast(v[0], is_float(x_.dtype) && is_float(wanted) ? wanted : compute_dtype(x_.dtype))) & v[1];
}

Term Observations::ones(DType dtype) const {
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    const Value one = v[0].builder->constant(Number::from_double(dtype, 1));
    return select(is_present(v, dtype), one, one.like(0));
  });
}

Term Observations::values(Number otherwise) const {
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    return select(is_present(v, otherwise.dtype), cast(v[0], otherwise.dtype), v[0].builder->constant(otherwise));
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

Term Observations::positions(AxisSet axes, int64_t sign) const {
  Term position = graph_.constant({DType::Int64, 0});
  for (const int64_t axis : list_of(axes)) {
    position = graph_.inlined_map({position, graph_.extent(x_, axis), indices_along(graph_, x_, axis)},
                                  [](const Values& v) { return v[0] * v[1] + v[2]; });
  }
  return graph_.inlined_map({x_, counts_, position}, [&](const Values& v) {
    return select(is_present(v, DType::Int64), sign < 0 ? -v[2] : v[2],
                  v[2].builder->constant(Number::highest(DType::Int64)));
  });
}

Term Observations::keys(bool ties_zeros) const {
  const DType key = key_dtype(x_.dtype, true);
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    const Value x = cast(v[0], compute_dtype(x_.dtype));
    return select(v[1], key_of(ties_zeros && is_float(x.dtype) ? x + 0 : x, key), gap_key(*x.builder, key));
  });
}

Term Observations::labels(Term given) const {
  const DType key = key_dtype(x_.dtype, true);
  return graph_.inlined_map({x_, counts_, given}, [&](const Values& v) {
    const Value label = cast(v[2], key);
    return select(is_present(v, key), label, label.like(-1));
  });
}

std::optional<Term> Observations::gap_labels() const {
  return has_long_digits() ? std::optional(labels(graph_.constant({DType::Int64, 0}))) : std::nullopt;
}

Term indices_along(Graph& graph, Term x, int64_t axis) {
  Dims dimensions = {0};
  while (dimensions.size() < x.rank - axis) dimensions.push_back(IndexingMap::kNone);
  return graph.arrange(graph.range(graph.extent(x, axis)), dimensions);
}

}  // namespace tilefold
